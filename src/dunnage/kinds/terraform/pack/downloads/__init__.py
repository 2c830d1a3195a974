"""Finding what a root module downloads while it runs, and recording it for the package."""
