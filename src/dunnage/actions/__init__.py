"""Running one action or wait. Nothing here knows of components or steps."""
