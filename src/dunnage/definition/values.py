"""Values: structured settings, layered from files."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from dunnage import disk, limits
from dunnage.definition.document import Document, KeyPath
from dunnage.definition.values_file import parse_values
from dunnage.errors import DunnageError, Location, Problem


def merge_values(base: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    """Mappings merge key by key. Anything else, lists included, is replaced."""
    merged = dict(base)
    for key, value in over.items():
        below = merged.get(key)
        both_mappings = isinstance(below, dict) and isinstance(value, dict)
        merged[key] = merge_values(merged[key], value) if both_mappings else value
    return merged


def values_in(document: Document) -> dict[str, Any]:
    if not isinstance(document.data, dict | None):
        raise DunnageError(
            "a values file must be a mapping of keys to values",
            remedy="Write lines such as 'region: eu-north-1'.",
            location=document.locate(),
        )
    return document.data or {}


def read_values_file(file: Path, shown_as: str | None = None) -> Document:
    """Its documents merged, as Helm merges them. `value_types.typed` makes plain data of it."""
    name = shown_as or str(file)
    values, locations = dict[str, Any](), dict[KeyPath, Location]()
    for each in parse_values(disk.read_text(file, shown_as=name, most=limits.MAX_SOURCE), name):
        values = merge_values(values, values_in(each))
        locations |= each.locations
    return Document(name, values, locations)


def kept_as_text(path: KeyPath, otherwise: str, place: Location) -> Problem:
    """It shows neither the value nor its line, since either may be a password."""
    key = ".".join(map(str, path)) or "the value"
    return Problem(
        f"{key} is kept as the text that was typed, and Zarf or Helm would read {otherwise}",
        remedy="Quote it if it is text. Otherwise write it plainly, as in 1.5, 493 or false.",
        location=Location(place.file, place.line),
        severity="warning",
    )
