"""Which names users may choose. They cost no import."""

NAME_PATTERN = r"[a-z0-9][a-z0-9-]*"
SYSTEM_NAMESPACE = "dunnage-system"
"""Of the webhook and the controller alone, since whoever writes Secrets there gets their tokens."""
