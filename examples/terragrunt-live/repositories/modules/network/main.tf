variable "name" {}
variable "inventory" {}
variable "cidr" {}

module "subnets" {
  source = "git::https://git.example.org/platform/subnets.git?ref=v1"
  cidr   = var.cidr
  zones  = local.zones
}

resource "local_file" "network" {
  filename = "${var.inventory}/network-${cidrhost(var.cidr, 0)}.json"
  content  = jsonencode({ name = var.name, subnets = module.subnets.ranges })
}

output "subnets" {
  value = module.subnets.ranges
}
