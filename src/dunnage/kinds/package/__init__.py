"""A whole package, bundled inside another."""
