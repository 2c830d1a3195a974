"""Preparing a cluster: its `zarf-state`, registry, git server and webhook."""
