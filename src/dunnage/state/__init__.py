"""Records, stores and locks."""
