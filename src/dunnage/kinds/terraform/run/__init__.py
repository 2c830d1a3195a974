"""Planning and applying a packed root module with its bundled engine."""
