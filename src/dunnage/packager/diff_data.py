"""The values in which two documents differ. Items that have names are compared by name."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

ABSENT = object()
ORDER = "(order)"
_NAMING = ("name", "address")

DataPath = tuple[str, ...]


def differing_values(
    old: Any, new: Any, path: DataPath = ()
) -> Iterator[tuple[DataPath, Any, Any]]:
    """Yield each path with its two values, of which one may be `ABSENT`."""
    if isinstance(old, list) or isinstance(new, list):
        before, after = _by_name(old), _by_name(new)
        if before is not None and after is not None and (before or after):
            orders = [
                [name for name in one if name in other]
                for one, other in ((before, after), (after, before))
            ]
            yield from differing_values(before, after, path)
            if orders[0] != orders[1]:
                yield (*path, ORDER), list(before), list(after)
            return
        if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
            old, new = dict(enumerate(old)), dict(enumerate(new))
    if isinstance(old, dict) and isinstance(new, dict):
        for key in {**old, **new}:
            yield from differing_values(
                old.get(key, ABSENT), new.get(key, ABSENT), (*path, str(key))
            )
    elif repr(old) != repr(new):  # `==` takes 1 for true
        yield path, old, new


def _by_name(items: Any) -> dict[str, Any] | None:
    if not isinstance(items := [] if items is ABSENT else items, list):
        return None
    for key in _NAMING:
        names = [each.get(key) if isinstance(each, dict) else None for each in items]
        if all(isinstance(each, str) for each in names) and len(set(names)) == len(names):
            return dict(zip(map(str, names), items, strict=True))
    return None
