"""The package file: its format, and the content that it carries."""
