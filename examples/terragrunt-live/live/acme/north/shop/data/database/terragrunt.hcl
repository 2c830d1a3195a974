include "root" {
  path = find_in_parent_folders("root.hcl")
}

terraform {
  source = "${get_parent_terragrunt_dir()}/../modules//database"
}

dependency "network" {
  config_path = "../../network"
}

dependency "backup" {
  config_path  = "../../backup-network"
  mock_outputs = { subnets = ["192.0.2.0/24"] }
}

inputs = {
  subnet        = dependency.network.outputs.subnets[0]
  backup_subnet = dependency.backup.outputs.subnets[0]
}
