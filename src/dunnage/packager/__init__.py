"""The commands that work on a package, one module each, and the code that they share."""
