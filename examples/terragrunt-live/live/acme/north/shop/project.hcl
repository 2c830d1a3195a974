locals {
  project = "shop"
}
