"""Values: structured settings, layered from files."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dunnage import disk, limits
from dunnage.definition.document import Document, KeyPath
from dunnage.definition.scalars import read_unquoted
from dunnage.definition.yaml_reader import YamlReader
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


# An unquoted number or boolean keeps its text, until `value_types` knows which type is wanted.
@dataclass(frozen=True)
class Unquoted:
    text: str = field(repr=False)
    """As it was typed. It may be a secret."""
    location: Location | None = field(default=None, compare=False)
    otherwise: Any = field(default=None, repr=False)
    """For a flag, the value that it has where nothing declares a type."""


def parse_values(text: str, name: str) -> list[Document]:
    """The documents that are not empty. No error shows a line, since it may hold a password."""
    reader = _ValuesReader(text, name)
    return [Document(name, data, reader.locations) for data in reader.documents()]


class _ValuesReader(YamlReader):
    own_keys_win = False

    def unquoted(self, text: str, path: KeyPath, line: int) -> Any:
        value = read_unquoted(text)
        return value if isinstance(value, str | None) else Unquoted(text, self.locate(line))
