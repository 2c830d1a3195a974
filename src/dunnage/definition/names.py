"""The pattern for names, and the reserved namespace. This module imports nothing."""

NAME_PATTERN = r"[a-z0-9][a-z0-9-]*"
SYSTEM_NAMESPACE = "dunnage-system"
"""Of the webhook and the controller alone, since whoever writes Secrets there gets their tokens."""
