"""Which store keeps a deployment's records, and moving them between stores."""
