"""The client for OCI registries."""
