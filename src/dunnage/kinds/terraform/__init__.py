"""The `terraform` kind: an OpenTofu or Terraform root module."""
