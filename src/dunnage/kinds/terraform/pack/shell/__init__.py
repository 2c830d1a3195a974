"""Reading shell scripts without running them, to learn which commands they would start."""
