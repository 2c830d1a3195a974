"""Reading a values file as Helm does.

An unquoted number or boolean keeps its text, until `value_types` knows which type is wanted.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from dunnage.definition.document import Document
from dunnage.definition.scalars import read_unquoted
from dunnage.definition.yaml_reader import KeyPath, YamlReader
from dunnage.errors import Location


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
