"""Builds data from libyaml's events, and remembers the line of each key and item.

libyaml is the parser that Helm's and kubectl's are ports of.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from dunnage import limits
from dunnage.errors import DunnageError, Location

KeyPath = tuple[str | int, ...]

TAG = "tag:yaml.org,2002:"
_ESCAPES = re.compile(r"(\\ud[89ab]\w\w\\ud[c-f]\w\w)|\\.", re.IGNORECASE)
_TABS_ON_AN_EMPTY_LINE = re.compile(r"(?m)^\t[ \t]*(?=#|\r?$)")
_SLIPS = (
    (r"(?m)^```", "Remove the lines of ```, which came with text from a Markdown page."),
    (r"[:=-]\xa0|\xa0=", "There is a no-break space here, as in text from a web page. Retype it."),
    (r"(?m)^(<{7}|={7}|>{7})( |$)", "Finish the merge that left its conflict markers here."),
)


@dataclass
class _YamlNode:
    event: Any
    children: list[_YamlNode] = field(default_factory=list)
    """The items of a sequence, or a mapping's keys and values by turns."""

    def is_a(self, kind: str) -> bool:
        return type(self.event).__name__ == f"{kind}StartEvent"


class YamlReader:
    """Reads one file. A subclass says what an unquoted scalar means."""

    own_keys_win = True
    """Over those of `<<`, wherever that stands. Otherwise the later wins, as in Helm."""

    def __init__(self, text: str, name: str) -> None:
        limits.check_size(len(text), limits.MAX_SOURCE, name)
        self.text, self.name = text, name
        self.locations: dict[KeyPath, Location] = {}

    def unquoted(self, text: str, path: KeyPath, line: int) -> Any:
        raise NotImplementedError

    def locate(self, line: int) -> Location:
        return Location(self.name, line)

    def documents(self) -> Iterator[Any]:
        """The data of each document that is not empty. `locations` is that of the latest."""
        for node in self._compose():
            self.locations = {}
            if (data := self._build(node, ())) is not None:
                yield data

    def _compose(self) -> list[_YamlNode]:
        import yaml

        text = _TABS_ON_AN_EMPTY_LINE.sub("", self.text)
        if text.lstrip().startswith("{"):  # JSON spells an emoji as two escapes, and YAML as one
            text = _ESCAPES.sub(lambda two: json.loads(f'"{two[0]}"') if two[1] else two[0], text)
        meter, anchors = limits.YamlMeter(self.name), dict[str, _YamlNode]()
        open_nodes = [_YamlNode(None)]
        try:
            for event in yaml.parse(text, yaml.CBaseLoader):
                meter.see(event)
                node = _YamlNode(event)
                if isinstance(event, yaml.CollectionEndEvent):
                    open_nodes.pop()
                elif isinstance(event, yaml.AliasEvent):
                    if event.anchor not in anchors:
                        raise self._error(node, "this alias has no anchor", "Quote a leading *.")
                    open_nodes[-1].children.append(anchors[event.anchor])
                elif isinstance(event, yaml.NodeEvent):
                    anchors[event.anchor or ""] = node
                    open_nodes[-1].children.append(node)
                    open_nodes += [node] * isinstance(event, yaml.CollectionStartEvent)
        except (yaml.YAMLError, UnicodeError) as error:
            mark = getattr(error, "problem_mark", None)
            above = mark.line if mark else text.count("\n", 0, getattr(error, "position", 0))
            line = min(above, text.count("\n")) + 1
            cause = getattr(error, "problem", None) or getattr(error, "reason", "")
            raise DunnageError(
                f"this is not valid YAML: {cause}",
                remedy=syntax_hint(text, line),
                location=self.locate(line),
            ) from None
        return open_nodes[0].children

    def _build(self, node: _YamlNode, path: KeyPath) -> Any:
        tag = node.event.tag or TAG
        if not tag.startswith(TAG):
            remedy = "If this is text that starts with '!', put it in quotes."
            raise self._error(node, "this YAML tag means nothing here", remedy)
        if node.is_a("Sequence"):
            return [self._child(item, item, (*path, i)) for i, item in enumerate(node.children)]
        if node.is_a("Mapping"):
            entries = self._entries(node).items()
            return {name: self._child(key, value, (*path, name)) for name, (key, value) in entries}
        is_typed = tag.removeprefix(TAG) in ("int", "float", "bool", "null")
        if is_typed or not (node.event.tag or node.event.style):
            return self.unquoted(node.event.value, path, _line_of(node))
        return node.event.value

    def _child(self, place: _YamlNode, node: _YamlNode, path: KeyPath) -> Any:
        self.locations[path] = self.locate(_line_of(place))
        return self._build(node, path)

    def _entries(self, node: _YamlNode) -> dict[str, tuple[_YamlNode, _YamlNode]]:
        """A key is the text that was typed, so that a reference can name `on` or `y`."""
        merged, own = dict[str, Any](), dict[str, Any]()
        for key, value in zip(node.children[::2], node.children[1::2], strict=True):
            if (name := getattr(key.event, "value", None)) is None:
                remedy = "A value that starts with '{' or '[' needs quotes."
                raise self._error(key, "a key must be plain text", remedy)
            if name == "<<" and not key.event.style:
                for source in value.children if value.is_a("Sequence") else [value]:
                    if not source.is_a("Mapping"):
                        raise self._error(key, "'<<' merges only mappings", "")
                    merged = self._entries(source) | merged
                if not self.own_keys_win:
                    own |= {each: merged[each] for each in own.keys() & merged.keys()}
            elif name.startswith("\xa0") and not key.event.style:
                summary = "this line is indented with no-break spaces, as a web page's text can be"
                raise self._error(key, summary, "Type its indentation again.")
            elif name in own:
                summary = f"the key '{name}' is given twice, first on line {_line_of(own[name][0])}"
                raise self._error(key, summary, "Keep one of them.")
            else:
                own[name] = (key, value)
        return merged | own

    def _error(self, node: _YamlNode, summary: str, remedy: str) -> DunnageError:
        return DunnageError(summary, remedy=remedy, location=self.locate(_line_of(node)))


def _line_of(node: _YamlNode) -> int:
    return int(node.event.start_mark.line) + 1


def slip_near(text: str, line: int) -> str | None:
    """The remedy, if there is one on this line or just above, where a parser may not yet notice."""
    near = "\n".join(text.splitlines()[max(line - 2, 0) : line])
    return next((remedy for slip, remedy in _SLIPS if re.search(slip, near)), None)


def syntax_hint(text: str, line: int) -> str:
    """What to do about a YAML syntax error on that line."""
    written = "".join(text.split("\n")[line - 1 : line])
    if hint := slip_near(text, line):
        return hint
    if re.match(r"[ -]*\t", written):
        return "YAML does not allow a tab here: use spaces."
    if "${{" in written:
        return 'Inside [...] or {...}, put a reference in quotes: "${{ vars.NAME }}".'
    return "Check the indentation and quotes on this line and the one before."
