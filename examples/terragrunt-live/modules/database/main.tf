variable "name" {}
variable "inventory" {}
variable "subnet" {}
variable "backup_subnet" {}

locals {
  address = cidrhost(var.subnet, 10)
}

resource "terraform_data" "server" {}

resource "local_file" "database" {
  filename = "${var.inventory}/database.json"
  content  = jsonencode({ name = var.name, address = local.address, backup = var.backup_subnet })
}

output "address" {
  value = local.address
}

output "id" {
  value = terraform_data.server.id
}
