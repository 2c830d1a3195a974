"""OpenTofu and Terraform roots."""
