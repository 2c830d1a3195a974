"""What `dunnage init` installs: `zarf-state`, the registry, the git server and the webhook."""
