locals {
  zones = 1
}
