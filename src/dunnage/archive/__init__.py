"""The package file: its format, and the content store that holds its entries."""
