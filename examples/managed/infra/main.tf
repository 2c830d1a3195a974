terraform {
  required_providers {
    random = { source = "hashicorp/random", version = "~> 3.9" }
  }
}

resource "random_id" "site" {
  byte_length = 8
}

output "site" {
  value = random_id.site.hex
}
