"""Writing the value of a `###ZARF_…###` token into a file, so that it arrives whole."""
