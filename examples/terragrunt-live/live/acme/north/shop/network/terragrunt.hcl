include "root" {
  path   = find_in_parent_folders("root.hcl")
  expose = true
}

terraform {
  source = "${include.root.locals.modules}//network?ref=v2"
}

inputs = {
  cidr = "10.1.0.0/16"
}
