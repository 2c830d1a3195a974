"""Root modules that need no provider, so that a test pays only for the engine."""

ECHO = """
variable "value" { default = null }
resource "terraform_data" "this" { input = var.value }
output "value" { value = var.value }
output "id" { value = terraform_data.this.id }
"""

FILE = """
variable "path" { type = string }
variable "text" { type = string }
resource "local_file" "this" {
  filename = var.path
  content  = var.text
}
output "id" { value = local_file.this.id }
"""


def noting(log, label, variable="value"):
    """A root that appends to `log` when its resource is created and when it is destroyed."""
    return f"""
    variable "{variable}" {{ default = "" }}
    resource "terraform_data" "this" {{
      input = var.{variable}
      provisioner "local-exec" {{ command = "echo create {label} ${{self.input}} >> {log}" }}
      provisioner "local-exec" {{
        when    = destroy
        command = "echo destroy {label} ${{self.input}} >> {log}"
      }}
    }}
    output "id" {{ value = terraform_data.this.id }}
    """


def gated(folder):
    """Makes `first`, then waits in `second` for the file `open`, then makes `third`."""
    return f"""
    resource "terraform_data" "first" {{
      provisioner "local-exec" {{ command = "echo first >> {folder}/made" }}
    }}
    resource "terraform_data" "second" {{
      depends_on = [terraform_data.first]
      provisioner "local-exec" {{
        command = <<-SH
          echo $PPID $$ > {folder}/pids && mv {folder}/pids {folder}/waiting
          while [ -d {folder} ] && [ ! -e {folder}/open ]; do sleep 0.05; done
        SH
      }}
    }}
    resource "terraform_data" "third" {{
      depends_on = [terraform_data.second]
      provisioner "local-exec" {{ command = "echo third >> {folder}/made" }}
    }}
    """


def lines(path):
    return [" ".join(each.split()) for each in path.read_text().splitlines()]


def addresses(cli, name, node):
    nodes = {each["node"]: each for each in cli.json("status", name)["nodes"]}
    return [each["address"] for each in nodes[node]["resources"]]
