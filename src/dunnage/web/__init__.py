"""Status, drift and plans as a page: served on loopback, or written as one file."""
