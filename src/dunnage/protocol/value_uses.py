"""A place where a part reads or sets one of the package's values."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

Use = Literal["needs", "mentions", "on-failure", "sets"]
"""It is sure to fail without the value, or may do without it, or reads it only once something has
failed, or sets it."""


@dataclass(frozen=True)
class ValueUse:
    path: tuple[str, ...]
    use: Use
    where: str
    """The file or action, for a message."""
