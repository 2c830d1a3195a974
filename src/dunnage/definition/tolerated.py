"""Mistakes that Zarf lets pass."""

from __future__ import annotations

from dunnage.errors import Problem


class ToleratedByZarf(Problem):
    """A warning for a plain Zarf package under Zarf's spelling of a command, else an error."""
