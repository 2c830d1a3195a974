terraform {
  required_providers {
    local = {
      source  = "hashicorp/local"
      version = "2.9.0"
    }
  }
}

variable "greeting" {
  type = string
}

resource "local_file" "page" {
  filename = "${path.module}/index.html"
  content  = "<h1>${var.greeting}</h1>\n"
}

output "page" {
  value = abspath(local_file.page.filename)
}
