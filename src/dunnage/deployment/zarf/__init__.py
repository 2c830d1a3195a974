"""Following the cluster, which is the truth for a plain Zarf package."""
