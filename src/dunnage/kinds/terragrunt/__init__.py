"""The `terragrunt` kind: one unit or a tree of them, run by the real Terragrunt."""
