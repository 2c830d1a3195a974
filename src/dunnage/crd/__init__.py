"""The Package resource, and what passes between its controller and its pods."""
