"""YAML as people write it, read into plain data that remembers its lines."""

from __future__ import annotations

import io
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode
from ruamel.yaml.reader import Reader

from dunnage import disk, limits
from dunnage.definition.syntax_hints import slip_near
from dunnage.errors import DunnageError, Location
from dunnage.process.redaction import without_url_secrets

KeyPath = tuple[str | int, ...]

_LONGEST_SHOWN_LINE = 1000
_TAG = "tag:yaml.org,2002:"
_SWITCH = re.compile(r"[yYnN]|[yY]es|YES|[nN]o|NO|[oO]n|ON|[oO]ff|OFF")
# Each line from its first word on, and a line of tabs alone or before a comment.
_PAST_INDENTATION = re.compile(r"(?m)\S.*|^\t[ \t]*(?=#|\r?$)")


@dataclass(frozen=True)
class Document:
    name: str
    data: Any
    locations: Mapping[KeyPath, Location]
    ambiguous: tuple[tuple[KeyPath, str], ...] = ()
    """Unquoted values that were kept as text, each with what other readers take it for."""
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
    limits.check_size(len(text), limits.MAX_SOURCE, name)
    lines = re.split(r"\r\n|\r|\n", text)
    documents = []
    try:
        for node in _parser(name).compose_all(text):
            reader = _Reader(name, lines)
            if (data := reader.read(node, ())) is not None:
                documents.append(Document(name, data, reader.locations, (*reader.ambiguous,)))
    except YAMLError as error:
        raise _syntax_error(error, name, text, lines) from error
    except (ValueError, OverflowError, AssertionError) as error:  # the parser's own slips
        raise DunnageError(
            "this is not valid YAML",
            remedy="Check its escapes, and its %YAML line if it has one.",
            location=Location(name),
        ) from error
    return documents


class _TabsAsSpaces(Reader):
    """YAML allows a tab between words, and ruamel's scanner looks only for a space there.

    The scanner decides by `peek` and copies by `prefix`, so a tab within a value stays one.
    """

    _spaced = ""

    def peek(self, index: int = 0) -> str:
        self._spaced = self._spaced or _PAST_INDENTATION.sub(
            lambda found: found[0].replace("\t", " "), self.buffer
        )
        return self._spaced[self.pointer + index]


def _parser(name: str) -> YAML:
    parser: YAML = limits.metered_yaml(name)
    parser.Reader = _TabsAsSpaces
    parser.composer.warn_double_anchors = False  # YAML allows it, and the warning quotes the file
    return parser


def dump_yaml(data: Any) -> str:
    """YAML that reads back as `data` under versions 1.1 and 1.2 alike."""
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
        return representer.represent_scalar(f"{_TAG}str", value, style=style)

    Representer.add_representer(str, text)
    return Representer


class _Reader:
    def __init__(self, name: str, lines: list[str]) -> None:
        self._name, self._lines = name, lines
        self._by_line: dict[int, Location] = {}  # one long line may hold every value
        self.locations: dict[KeyPath, Location] = {}
        self.ambiguous: list[tuple[KeyPath, str]] = []

    def read(self, node: Node, path: KeyPath) -> Any:
        if not str(node.tag).startswith(_TAG):
            raise DunnageError(
                f"the YAML tag {node.tag} means nothing here",
                remedy="If this is text that starts with '!', put it in quotes.",
                location=self._location(node),
            )
        if isinstance(node, SequenceNode):
            return [self._child(item, item, (*path, i)) for i, item in enumerate(node.value)]
        if isinstance(node, MappingNode):
            entries = self._entries(node).items()
            return {name: self._child(key, value, (*path, name)) for name, (key, value) in entries}
        value = _scalar(node)
        if isinstance(value, str) and not getattr(node, "style", None):
            if node.tag in (f"{_TAG}int", f"{_TAG}float"):
                self.ambiguous.append((path, "a number"))
            elif _SWITCH.fullmatch(value):
                self.ambiguous.append((path, "true or false"))
        return value

    def _child(self, place: Node, node: Node, path: KeyPath) -> Any:
        self.locations[path] = self._location(place)
        return self.read(node, path)

    def _entries(self, node: Node) -> dict[str, tuple[Node, Node]]:
        merged: dict[str, tuple[Node, Node]] = {}
        own: dict[str, tuple[Node, Node]] = {}
        for key, value in node.value:
            if key.tag == f"{_TAG}merge":
                for source in value.value if isinstance(value, SequenceNode) else [value]:
                    if not isinstance(source, MappingNode):
                        raise DunnageError(
                            "'<<' merges only mappings", location=self._location(key)
                        )
                    merged = self._entries(source) | merged
            elif not isinstance(key, ScalarNode):
                raise DunnageError(
                    "a key must be plain text",
                    remedy="A value that starts with '{' or '[' needs quotes.",
                    location=self._location(key),
                )
            elif key.value.startswith("\xa0") and not key.style:
                raise DunnageError(
                    "this line is indented with no-break spaces, as text from a web page can be",
                    remedy="Type its indentation again.",
                    location=self._location(key),
                )
            elif key.value in own:
                first = own[key.value][0].start_mark.line + 1
                raise DunnageError(
                    f"the key '{key.value}' is given twice, first on line {first}",
                    remedy="Keep one of them.",
                    location=self._location(key),
                )
            else:
                own[key.value] = (key, value)
        return merged | own

    def _location(self, node: Node) -> Location:
        if (index := node.start_mark.line) not in self._by_line:
            self._by_line[index] = _line(self._name, self._lines, index)
        return self._by_line[index]


def _line(name: str, lines: list[str], index: int) -> Location:
    is_shown = index < len(lines) and len(lines[index]) <= _LONGEST_SHOWN_LINE
    text = without_url_secrets(lines[index].strip()) if is_shown else ""
    # A variable's default may be a secret.
    return Location(name, index + 1, None if re.search(r"\bdefault\b", text) else text or None)


def _scalar(node: Node) -> Any:
    """A number only if it prints back the same: `1.10`, `0755` and `no` stay what was typed."""
    text: str = node.value
    tag = str(node.tag).removeprefix(_TAG)
    if tag == "null":
        return None
    if tag == "bool" and text.lower() in ("true", "false"):
        return text.lower() == "true"
    if tag in ("int", "float"):
        try:
            number = int(text) if tag == "int" else float(text)
        except ValueError:
            return text
        if str(number) == text and (tag == "int" or math.isfinite(number)):
            return number
    # JSON spells a character such as an emoji as two escapes.
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _syntax_error(error: YAMLError, name: str, text: str, lines: list[str]) -> DunnageError:
    if isinstance(error, MarkedYAMLError) and error.problem_mark:
        index, cause = error.problem_mark.line, error.problem
    else:
        index = text.count("\n", 0, getattr(error, "position", 0))
        cause = str(error).splitlines()[0]
    line = lines[index] if index < len(lines) else ""
    if slip := slip_near(text, index + 1):
        remedy = slip
    elif "\t" in line.removesuffix(line.lstrip()):
        remedy = "YAML does not allow a tab here: use spaces."
    elif "${{" in line:
        remedy = 'Inside [...] or {...}, put a reference in quotes: "${{ vars.NAME }}".'
    else:
        remedy = "Check the indentation and quotes on this line and the one before."
    return DunnageError(
        f"this is not valid YAML: {cause}", remedy=remedy, location=_line(name, lines, index)
    )
