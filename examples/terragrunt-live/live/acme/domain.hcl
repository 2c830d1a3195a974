locals {
  domain = "acme"
}
