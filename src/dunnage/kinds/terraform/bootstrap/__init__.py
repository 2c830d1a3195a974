"""Bootstrapping a backend: the root module is applied with local state, which then moves there."""
