"""The record of an output that a node consumed, by which a later change is noticed."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from dunnage.definition.placeholders import as_placeholder
from dunnage.frozen import Frozen


class ConsumedOutput(Frozen):
    input: str = ""
    """Where the reference stands in its component, such as `inputs.region`."""
    reference: str
    deployment: str = ""
    """The producer's deployment, if the reference is to `packages`."""
    node: str
    slot: str
    """The producer's slot, which a rename does not change."""
    path: tuple[str | int, ...]
    """The output's name, and the path inside it."""
    digest: str
    """A digest of the value, since the value may be a secret."""
    origin: Literal["output", "variable", "values", "file"] = "output"
    """Other than an output: what the node's actions set, or the file that `path` names."""


def part_at(value: Any, path: Sequence[str | int], default: Any) -> Any:
    """The part that a reference's path leads to."""
    for part in path:
        is_index = isinstance(value, list) and str(part).isdecimal()
        value = part_of(value, int(part) if is_index else str(part), default)
    return value


def part_of(value: Any, part: str | int, default: Any) -> Any:
    if placeholder := as_placeholder(value):
        return str(placeholder.part((part,)))
    if isinstance(value, list) and isinstance(part, int):
        return value[part] if part < len(value) else default
    return value.get(part, default) if isinstance(value, Mapping) else default
