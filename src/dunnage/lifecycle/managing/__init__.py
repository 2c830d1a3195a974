"""The verbs for people who work with the controller. `reconciling` has those of its pods."""
