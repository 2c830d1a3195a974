"""The `state` commands and `exec`: working on records and state by hand."""
