include "root" {
  path   = find_in_parent_folders("root.hcl")
  expose = true
}

terraform {
  source = "${include.root.locals.modules}//network?ref=v1"
}

inputs = {
  cidr = "10.2.0.0/16"
}
