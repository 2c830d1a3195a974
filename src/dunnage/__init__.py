"""Ship infrastructure code as one file, and deploy it with or without a network."""
