variable "cidr" {}
variable "zones" {}

output "ranges" {
  value = [for zone in range(var.zones) : cidrsubnet(var.cidr, 8, zone)]
}
