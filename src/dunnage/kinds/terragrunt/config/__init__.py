"""Working out what Terragrunt's files say, without running anything."""
