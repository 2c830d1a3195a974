"""Values that are never stored: finding them, concealing them, and getting them back."""
