"""Fetching programs and files into the content store."""
