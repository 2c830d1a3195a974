terraform {
  required_providers {
    random = { source = "hashicorp/random", version = "~> 3.9" }
  }
}

variable "zones" {
  type = number
}

resource "random_password" "shop" {
  length  = 24
  special = false
}

output "subnets" {
  value = [for zone in range(var.zones) : cidrsubnet("10.20.0.0/16", 8, zone)]
}

output "password" {
  value     = random_password.shop.result
  sensitive = true
}
