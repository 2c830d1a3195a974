"""Planning and applying a packed root with its carried engine."""
