locals {
  modules = "git::https://git.example.org/platform/modules.git"
  owner   = "platform"
}
