"""Reaching a Kubernetes cluster, and what Zarf keeps in one."""
