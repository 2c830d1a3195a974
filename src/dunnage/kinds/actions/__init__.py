"""The kinds `actions` and `preflight`."""
