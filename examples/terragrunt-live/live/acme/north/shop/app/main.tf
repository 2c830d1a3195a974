variable "name" {}
variable "inventory" {}
variable "database" {}
variable "database_id" {}

variable "replicas" {
  type = number
}

resource "local_file" "app" {
  filename = "${var.inventory}/app.json"
  content = jsonencode({
    name        = var.name
    replicas    = var.replicas
    database    = var.database
    database_id = var.database_id
  })
}
