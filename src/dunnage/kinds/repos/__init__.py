"""The kind `repos`."""
