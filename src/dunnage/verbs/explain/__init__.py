"""`explain`: where each setting comes from."""
