# Stands in for a module that makes EKS, AKS or RKE2. All that matters is the output.

variable "folder" {
  description = "Where the cluster keeps its files"
  type        = string
}

resource "terraform_data" "cluster" {
  input            = var.folder
  triggers_replace = var.folder

  # A failed start taints this resource, and a tainted one is not taken down: so `down` comes first.
  provisioner "local-exec" {
    command     = "./cluster.sh down && ./cluster.sh up"
    environment = { STATE = self.input, NETWORK = "caller", NO_REGISTRY = "1" }
  }

  provisioner "local-exec" {
    when        = destroy
    command     = "./cluster.sh down"
    environment = { STATE = self.input }
  }
}

output "kubeconfig" {
  value     = try(file("${terraform_data.cluster.output}/kubeconfig"), null)
  sensitive = true
}
