"""A whole package, carried inside another."""
