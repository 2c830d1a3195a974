"""Rego policies: reading them, and running conftest on a plan."""
