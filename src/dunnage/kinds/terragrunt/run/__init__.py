"""Running one unit: Terragrunt prepares each command, and dunnage runs the engine."""
