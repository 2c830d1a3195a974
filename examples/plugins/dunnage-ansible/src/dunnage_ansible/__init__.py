"""Ansible playbooks as a kind of dunnage component."""
