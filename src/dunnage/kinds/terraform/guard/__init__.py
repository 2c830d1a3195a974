"""Where a root module's providers will act, and the guard that keeps them there."""
