"""Reading a values file with the YAML parser that Helm's is a port of.

An unquoted number or boolean keeps its text, until `value_types` knows which type is wanted.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from dunnage import limits
from dunnage.definition.scalars import read_unquoted
from dunnage.definition.syntax_hints import slip_near
from dunnage.errors import DunnageError, Location

_TAG = "tag:yaml.org,2002:"
_ESCAPES = re.compile(r"(\\ud[89ab]\w\w\\ud[c-f]\w\w)|\\.", re.IGNORECASE)


@dataclass(frozen=True)
class Unquoted:
    text: str = field(repr=False)
    """As it was typed. It may be a secret."""
    location: Location | None = field(default=None, compare=False)
    otherwise: Any = field(default=None, repr=False)
    """For a flag, the value that it has where nothing declares a type."""


@dataclass(frozen=True)
class ValuesDocument:
    data: Any
    locations: dict[tuple[str | int, ...], Location]


def parse_values(text: str, name: str) -> list[ValuesDocument]:
    """The documents that are not empty. No error shows a line, since it may hold a password."""
    import yaml

    limits.check_size(len(text), limits.MAX_SOURCE, name)
    if text.lstrip().startswith("{"):  # JSON spells an emoji as two escapes, and YAML as one
        text = _ESCAPES.sub(lambda pair: json.loads(f'"{pair[0]}"') if pair[1] else pair[0], text)
    meter, events = limits.YamlMeter(name), []
    try:
        for event in yaml.parse(text, yaml.CBaseLoader):
            meter.see(event)
            events.append(event)
    except (yaml.YAMLError, UnicodeError) as error:
        raise _syntax_error(error, text, name) from None
    documents, rest = [], iter(events)
    for event in rest:
        if isinstance(event, yaml.DocumentStartEvent):
            builder = _Builder(rest, name)
            if (data := builder.build(next(rest), ())) is not None:
                documents.append(ValuesDocument(data, builder.locations))
    return documents


class _Builder:
    def __init__(self, events: Iterator[Any], name: str) -> None:
        self._events, self._name = events, name
        self._anchors: dict[str, Any] = {}
        self.locations: dict[tuple[str | int, ...], Location] = {}

    def build(self, event: Any, path: tuple[str | int, ...]) -> Any:
        kind = type(event).__name__
        if kind == "AliasEvent":
            if event.anchor not in self._anchors:
                raise self._error(event, "this alias has no anchor above it", "Quote a leading *.")
            return self._anchors[event.anchor]
        if event.tag and not event.tag.startswith(_TAG):
            remedy = "If this is text that starts with '!', put it in quotes."
            raise self._error(event, "this YAML tag means nothing here", remedy)
        if kind == "MappingStartEvent":
            value = self._mapping(path)
        elif kind == "SequenceStartEvent":
            value = [self.build(each, (*path, i)) for i, each in enumerate(self._children())]
        else:
            value = self._scalar(event)
        if event.anchor:
            self._anchors[event.anchor] = value
        return value

    def _children(self) -> Iterator[Any]:
        while not type(event := next(self._events)).__name__.endswith("EndEvent"):
            yield event

    def _scalar(self, event: Any) -> Any:
        tag, text = (event.tag or "").removeprefix(_TAG), event.value
        if tag not in ("int", "float", "bool", "null") and (tag or event.style):
            return text
        value = read_unquoted(text)
        if tag or value is None or isinstance(value, str):
            return value
        return Unquoted(text, self._location(event))

    def _mapping(self, path: tuple[str | int, ...]) -> Any:
        found, lines = dict[str, Any](), dict[str, int]()
        for event in self._children():
            key = self._key(event)
            if key == "<<" and not getattr(event, "style", None):
                # As in Helm, what it brings replaces the keys above it.
                merged = self.build(next(self._events), path)
                for source in reversed(merged) if isinstance(merged, list) else [merged]:
                    if not isinstance(source, dict):
                        raise self._error(event, "'<<' merges only mappings", "")
                    found |= source
                continue
            if key in lines:
                summary = f"the key '{key}' is given twice, first on line {lines[key]}"
                raise self._error(event, summary, "Keep one of them.")
            lines[key] = event.start_mark.line + 1
            self.locations[*path, key] = self._location(event)
            found[key] = self.build(next(self._events), (*path, key))
        return found

    def _key(self, event: Any) -> str:
        """A key is the text that was typed, so that a reference can name `on` or `y`."""
        built = self.build(event, ())
        key = built.text if isinstance(built, Unquoted) else getattr(event, "value", built)
        if not isinstance(key, str):
            remedy = "A value that starts with '{' or '[' needs quotes."
            raise self._error(event, "a key must be plain text", remedy)
        if key.startswith("\xa0") and not getattr(event, "style", None):
            summary = "this line is indented with no-break spaces, as text from a web page can be"
            raise self._error(event, summary, "Type its indentation again.")
        return key

    def _location(self, event: Any) -> Location:
        return Location(self._name, event.start_mark.line + 1)

    def _error(self, event: Any, summary: str, remedy: str) -> DunnageError:
        return DunnageError(summary, remedy=remedy, location=self._location(event))


def _syntax_error(error: Exception, text: str, name: str) -> DunnageError:
    mark = getattr(error, "problem_mark", None)
    cause = getattr(error, "problem", None) or getattr(error, "reason", "")
    line = min(mark.line, text.count("\n")) + 1 if mark else None
    remedy = "Check the indentation and quotes on this line and the one before."
    if mark and text[mark.index : mark.index + 1] == "\t":
        remedy = "YAML does not allow a tab here: use spaces."
    return DunnageError(
        f"this is not valid YAML: {cause}",
        remedy=(line and slip_near(text, line)) or remedy,
        location=Location(name, line),
    )
