terraform {
  required_providers {
    random = { source = "hashicorp/random", version = "~> 3.9" }
    tls    = { source = "hashicorp/tls", version = "~> 4.3" }
  }
}

variable "domain" {
  type = string
}

resource "random_pet" "host" {}

locals {
  hosts = ["${random_pet.host.id}.${var.domain}", "www.${var.domain}"]
}

resource "tls_private_key" "site" {
  algorithm   = "ECDSA"
  ecdsa_curve = "P256"
}

resource "tls_self_signed_cert" "site" {
  private_key_pem       = tls_private_key.site.private_key_pem
  dns_names             = local.hosts
  validity_period_hours = 24 * 365
  allowed_uses          = ["server_auth"]
}

output "hosts" {
  value = local.hosts
}

output "certificate" {
  value = tls_self_signed_cert.site.cert_pem
}

output "private_key" {
  value     = tls_private_key.site.private_key_pem
  sensitive = true
}
