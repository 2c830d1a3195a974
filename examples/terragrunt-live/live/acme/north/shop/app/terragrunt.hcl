include "root" {
  path = find_in_parent_folders("root.hcl")
}

dependency "database" {
  config_path  = "../data/database"
  mock_outputs = { address = "mock", id = "mock" }
}

inputs = {
  database    = dependency.database.outputs.address
  database_id = dependency.database.outputs.id
}
