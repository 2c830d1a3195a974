"""A definition or config file in YAML: reading it with the line of each key, and writing it."""

from __future__ import annotations

import io
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dunnage import disk, limits
from dunnage.definition.scalars import is_number, read_unquoted
from dunnage.definition.yaml_reader import TAG, YamlReader
from dunnage.definition.yaml_reader import KeyPath as KeyPath
from dunnage.errors import DunnageError, Location
from dunnage.process.redaction import without_url_secrets

_LONGEST_SHOWN_LINE = 1000


@dataclass(frozen=True)
class Document:
    name: str
    data: Any
    locations: Mapping[KeyPath, Location]
    numbers_as_text: frozenset[KeyPath] = frozenset()
    """The unquoted values, such as `1.10`, that stay text though other readers see a number."""
    templated: frozenset[KeyPath] = frozenset()
    """The places where a package template put in a value that was given from outside."""

    def locate(self, *path: str | int) -> Location:
        """Where `path` stands, or else the nearest key above it."""
        for length in range(len(path), 0, -1):
            if location := self.locations.get(path[:length]):
                return location
        return Location(self.name)


def read_document(path: Path, *, shown_as: str | None = None) -> Document:
    name = shown_as or str(path)
    return parse_document(disk.read_text(path, shown_as=name, most=limits.MAX_SOURCE), name)


def parse_document(text: str, name: str) -> Document:
    documents = parse_documents(text, name)
    if len(documents) > 1:
        raise DunnageError(
            f"the file holds {len(documents)} YAML documents, and one is expected",
            remedy="Remove the '---' between them, or move the others to files of their own.",
            location=next(iter(documents[1].locations.values()), Location(name)),
        )
    return documents[0] if documents else Document(name, None, {})


def parse_documents(text: str, name: str) -> list[Document]:
    """Every document in `text` that is not empty."""
    reader = _DocumentReader(text, name)
    return [
        Document(name, data, reader.locations, frozenset(reader.numbers_as_text))
        for data in reader.documents()
    ]


class _DocumentReader(YamlReader):
    def __init__(self, text: str, name: str) -> None:
        super().__init__(text, name)
        self._lines = re.split(r"\r\n|\r|\n", text)
        self._located: dict[int, Location] = {}  # one long line may hold every value
        self.numbers_as_text: list[KeyPath] = []

    def unquoted(self, text: str, path: KeyPath, line: int) -> Any:
        """A number only if it prints back the same: `1.10`, `0755` and `no` stay as typed."""
        value = read_unquoted(text)
        if value is None or (isinstance(value, bool) and text.lower() in ("true", "false")):
            return value
        if is_number(value):
            for parse in (int, float):
                with suppress(ValueError):
                    if str(number := parse(text)) == text:
                        return number
            self.numbers_as_text.append(path)
        return text

    def locate(self, line: int) -> Location:
        if line not in self._located:
            text = "".join(self._lines[line - 1 : line])
            text = without_url_secrets(text.strip()) if len(text) <= _LONGEST_SHOWN_LINE else ""
            is_shown = text and not re.search(r"\bdefault\b", text)  # a default may be a secret
            self._located[line] = Location(self.name, line, text if is_shown else None)
        return self._located[line]


def dump_yaml(data: Any) -> str:
    """YAML that reads back as `data` under versions 1.1 and 1.2 alike."""
    from ruamel.yaml import YAML

    writer = YAML(typ="safe", pure=True)
    writer.default_flow_style = False
    writer.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    writer.width = 1 << 20
    writer.Representer = _representer()
    stream = io.StringIO()
    writer.dump(data, stream)
    return stream.getvalue()


def _representer() -> Any:
    from ruamel.yaml.representer import SafeRepresenter

    class Representer(SafeRepresenter):
        def ignore_aliases(self, data: Any) -> bool:
            return True

    def text(representer: Any, value: str) -> Any:
        ambiguous = re.fullmatch(r"(?i)y|n|yes|no|on|off|=|<<|[-+.]?\d[\d_:.]*", value)
        style = '"' if ambiguous or not value.replace("\n", "").isprintable() else None
        if style is None and "\n" in value:
            style = "|" if not value.startswith((" ", "\n")) else '"'
        return representer.represent_scalar(f"{TAG}str", value, style=style)

    Representer.add_representer(str, text)
    return Representer
