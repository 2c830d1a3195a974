"""Reading and writing HCL, with no knowledge of what its blocks mean."""
