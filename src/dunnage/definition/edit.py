"""Changing a few lines of a definition's file, and keeping its comments and layout."""

from __future__ import annotations

import json
import re
import stat
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from dunnage import disk
from dunnage.definition.definition import Definition
from dunnage.definition.document import KeyPath, parse_document
from dunnage.errors import DunnageError, Location

_PLAIN = re.compile(r"([A-Za-z]|[\w.:-]+/)[\w./:@-]*\w")


class DefinitionFile:
    def __init__(self, path: Path) -> None:
        self._path = path.resolve()
        try:
            self._text = self._original = self._path.read_bytes().decode()
        except UnicodeDecodeError:
            raise self._cannot("it is not in UTF-8") from None
        self._newline = "\r\n" if "\r\n" in self._text else "\n"

    def component(self, definition: Definition, name: str) -> KeyPath:
        """The path of a component. Other flavors and architectures may share its name."""
        named = [
            (index, each)
            for index, each in enumerate(self._node(("components",)).value)
            if getattr(_child(each, "name"), "value", None) == name
        ]
        line = definition.locate_in(name, "name").line or 0
        within = [i for i, each in named if each.start_mark.line < line <= each.end_mark.line + 1]
        if len(named) != 1 and not within:
            raise self._cannot(f"the component {name} is not written in it by that name")
        return "components", (within or [named[0][0]])[-1]

    def items(self, path: KeyPath) -> list[str]:
        node = self._node(path)
        return [each.value for each in node.value] if isinstance(node, yaml.SequenceNode) else []

    def set_items(self, path: KeyPath, items: Sequence[str | None]) -> None:
        """Set a list of texts. Each item takes the place of the one there, and None deletes it."""
        node, before = self._node(path), self.items(path)
        kept = [each for each in items if each is not None]
        if kept == before:
            return
        if not before or node.flow_style or not kept:
            self.set(path, kept)
            return
        expected, indent = self._with(path, kept), " " * self._column_of_dash(node.value[0])
        added = (f"{indent}- {_scalar(each)}" for each in items[len(before) :] if each)
        self._insert_lines(self._line_end(node.value[-1].end_mark.index), list(added))
        for each, new in reversed(list(zip(node.value, items, strict=False))):
            start, end = each.start_mark.index, each.end_mark.index
            if new is None:
                first, rest = (
                    self._text.rfind("\n", 0, start) + 1,
                    self._text[end : self._line_end(end)],
                )
                comment = f"{indent}{rest.lstrip()}" if rest.strip() else ""
                self._splice(first, self._line_end(end), comment)
            elif new != each.value:
                self._splice(start, end, _scalar(new))
        self._check(expected)

    def set(self, path: KeyPath, value: str | list[str] | dict[str, str]) -> None:
        """Set one key of a mapping that exists."""
        expected, parent, node = self._with(path, value), self._node(path[:-1]), self._node(path)
        if node is not None and (node.start_mark.index < node.end_mark.index or parent.flow_style):
            is_block = isinstance(node, yaml.SequenceNode) and not node.flow_style
            start = node.start_mark.index
            end = node.value[-1].end_mark.index if is_block else node.end_mark.index
            outdented = is_block and self._column_of_dash(node.value[0]) == parent.start_mark.column
            self._splice(start, end, "  " * outdented + json.dumps(value))
        elif parent.flow_style:
            start = parent.start_mark.index + 1
            self._splice(start, start, f"{path[-1]}: {json.dumps(value)}, ")
        else:
            indent = " " * parent.value[0][0].start_mark.column
            lines = _block(value, f"{indent}  ")
            if node is None:
                lines[0] = f"{indent}{path[-1]}:{lines[0]}"
                self._insert_lines(self._line_end(_end_of(parent)), lines)
            else:  # the key is there, with no value
                self._insert_lines(self._line_end(node.start_mark.index), lines[1:])
                self._splice(node.start_mark.index, node.start_mark.index, lines[0])
        self._check(expected)

    def has(self, path: KeyPath) -> bool:
        return isinstance(self._node(path), yaml.MappingNode)

    def save(self) -> None:
        if self._text != self._original:
            with disk.replacing(self._path, mode=stat.S_IMODE(self._path.stat().st_mode)) as file:
                file.write(self._text.encode())

    def _node(self, path: KeyPath) -> Any:
        node: Any = yaml.compose(self._text, Loader=yaml.SafeLoader)
        for key in path:
            node = node.value[key] if isinstance(key, int) else _child(node, key)
        return node

    def _with(self, path: KeyPath, value: Any) -> Any:
        """The file's data as it should be after a change."""
        holder = data = json.loads(json.dumps(self._data()))
        for key in path[:-1]:
            holder = holder[key]
        holder[path[-1]] = value
        return data

    def _data(self) -> Any:
        return parse_document(self._text.removeprefix("\ufeff"), self._path.name).data

    def _check(self, expected: Any) -> None:
        try:
            is_right = self._data() == expected
        except DunnageError:
            is_right = False
        if not is_right:
            raise self._cannot("an anchor, or its layout, would make the change alter other keys")

    def _column_of_dash(self, item: Any) -> int:
        dash = self._text.rfind("-", 0, item.start_mark.index)
        return dash - self._text.rfind("\n", 0, dash) - 1

    def _line_end(self, index: int) -> int:
        """Where the next line starts. A block scalar ends there already."""
        if self._text[index - 1 : index] == "\n":
            return index
        return self._text.find("\n", index) + 1 or len(self._text)

    def _insert_lines(self, index: int, lines: Sequence[str]) -> None:
        opening = "" if self._text[:index].endswith("\n") or not lines else self._newline
        self._splice(index, index, opening + "".join(each + self._newline for each in lines))

    def _splice(self, start: int, end: int, text: str) -> None:
        self._text = self._text[:start] + text + self._text[end:]

    def _cannot(self, why: str) -> DunnageError:
        return DunnageError(
            f"cannot update {self._path.name}: {why}",
            remedy="Run the command without --update, and copy its result into the file.",
            location=Location(self._path.name),
        )


def _child(node: Any, key: str) -> Any:
    pairs = node.value if isinstance(node, yaml.MappingNode) else ()
    return next((value for name, value in pairs if name.value == key), None)


def _end_of(node: Any) -> int:
    """Where a node's last value ends, before the comments that belong to what follows."""
    if isinstance(node, yaml.ScalarNode) or node.flow_style:
        return int(node.end_mark.index)
    is_mapping = isinstance(node, yaml.MappingNode)
    # An alias has the place of its anchor, so its key may be what comes last.
    return max(map(_end_of, node.value[-1] if is_mapping else node.value))


def _block(value: str | list[str] | dict[str, str], indent: str) -> list[str]:
    """What follows a key's colon, and then the lines below it."""
    if isinstance(value, str):
        return [f" {_scalar(value)}"]
    if isinstance(value, dict):
        return ["", *(f"{indent}{key}: {_scalar(text)}" for key, text in value.items())]
    return ["", *(f"{indent}- {_scalar(each)}" for each in value)]


def _scalar(text: str) -> str:
    return text if _PLAIN.fullmatch(text) and not text.isalpha() else json.dumps(text)
