"""Names that users may not choose. They cost no import."""

SYSTEM_NAMESPACE = "dunnage-system"
"""Of the webhook and the controller alone, since whoever writes Secrets there gets their tokens."""
