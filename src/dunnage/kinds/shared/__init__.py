"""Code that several built-in kinds use."""
