"""`healthChecks`: objects that must be ready before a component counts as deployed."""
