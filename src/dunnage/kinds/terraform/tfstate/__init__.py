"""A root module's state: storing, moving, importing and recovering it."""
