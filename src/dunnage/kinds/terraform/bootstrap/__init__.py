"""A root that makes its own backend: applied from the store, and then moved there."""
