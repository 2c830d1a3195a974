"""The kinds `charts` and `manifests`. Each entry becomes one Helm release."""
