terraform {
  required_providers {
    local = { source = "hashicorp/local", version = "~> 2.9" }
  }
}

variable "hosts" {
  type = list(string)
}

variable "certificate" {
  type = string
}

variable "private_key" {
  type      = string
  sensitive = true
}

resource "local_sensitive_file" "key" {
  filename        = "${path.module}/out/site.pem"
  content         = "${var.certificate}${var.private_key}"
  file_permission = "0600"
}

resource "local_file" "config" {
  filename        = "${path.module}/out/site.conf"
  file_permission = "0644"
  content         = <<-EOT
    server_name ${join(" ", var.hosts)};
    ssl_certificate site.pem;
  EOT
}

output "url" {
  value = "https://${var.hosts[0]}"
}

output "config_file" {
  value = abspath(local_file.config.filename)
}
