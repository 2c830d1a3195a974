locals {
  common  = read_terragrunt_config(find_in_parent_folders("common.hcl")).locals
  domain  = read_terragrunt_config(find_in_parent_folders("domain.hcl")).locals.domain
  region  = read_terragrunt_config(find_in_parent_folders("region.hcl")).locals.region
  project = read_terragrunt_config(find_in_parent_folders("project.hcl")).locals.project

  modules = local.common.modules
  site    = run_cmd("--terragrunt-quiet", "${get_parent_terragrunt_dir()}/scripts/site-code.sh", local.region)
}

generate "provider" {
  path      = "provider.tf"
  if_exists = "overwrite_terragrunt"
  contents  = <<-EOF
    # For ${local.project} in ${local.domain}, kept by ${local.common.owner}.
    terraform {
      required_providers {
        local = { source = "hashicorp/local", version = "~> 2.9" }
      }
    }

    provider "local" {}
  EOF
}

inputs = {
  name      = "${local.domain}-${local.site}-${local.project}"
  inventory = get_env("INVENTORY_DIR")
}
