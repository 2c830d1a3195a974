"""The commands that work with the controller: `deploy --managed`, `approve` and `install`."""
