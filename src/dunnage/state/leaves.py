"""Taking nested values apart into their leaves, and putting leaves together again."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any


def leaves_of(
    values: Mapping[str, Any], path: tuple[str, ...] = ()
) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Each value that is not a mapping, with its keys. A list counts as one value."""
    for key, value in values.items():
        if isinstance(value, dict):
            yield from leaves_of(value, (*path, key))
        else:
            yield (*path, key), value


def from_leaves(leaves: Iterable[tuple[Sequence[str | int], Any]]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for path, leaf in leaves:
        holder = values
        for key in path[:-1]:
            holder = holder.setdefault(str(key), {})
        holder[str(path[-1])] = leaf
    return values


def only_leaves(
    values: Mapping[str, Any], keep: Callable[[tuple[str, ...]], bool], above: tuple[str, ...] = ()
) -> dict[str, Any]:
    """Copy the leaves whose paths `keep` accepts. A list counts as one leaf."""
    kept = {}
    for key, value in values.items():
        if isinstance(value, dict) and value:
            if inner := only_leaves(value, keep, (*above, key)):
                kept[key] = inner
        elif keep((*above, key)):
            kept[key] = value
    return kept
