"""Reading nested fields of objects that are plain dicts, where any field may be missing."""

from __future__ import annotations

from typing import Any


def dig(value: Any, *path: str) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def mapping_at(value: dict[str, Any], *path: str) -> dict[str, Any]:
    """Return the mapping at `path`, creating it if it is missing."""
    for key in path:
        if not isinstance(value.get(key), dict):
            value[key] = {}
        value = value[key]
    return value


def list_at(value: Any, *path: str) -> list[Any]:
    found = dig(value, *path)
    return found if isinstance(found, list) else []
