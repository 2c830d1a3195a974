"""After a deploy: `status`, `drift` and its fix, and `rollback`."""
