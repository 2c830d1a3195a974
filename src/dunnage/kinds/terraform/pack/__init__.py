"""Checking a root module, and packing it with all that it needs."""
