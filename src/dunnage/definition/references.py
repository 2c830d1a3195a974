"""The syntax of `${{ … }}`."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from dunnage.definition.document import KeyPath
from dunnage.errors import DunnageError, suggest

_FORMS = {
    "vars": "vars.NAME",
    "constants": "constants.NAME",
    "values": "values",
    "deployment": "deployment.name",
    "outputs": "outputs.COMPONENT.NAME",
    "packages": "packages.DEPLOYMENT.COMPONENT.NAME",
}
_OPENING = re.compile(r"\$?\$\{\{")
_ROOT = re.compile(r"\s*(\w+)")
_STEP = re.compile(r"""\.([\w-]+)|\[\s*(?:(\d{1,18})|("(?:[^"\\]|\\["\\])*")|'([^']*)')\s*\]""")
_CLOSING = re.compile(r"\s*\}\}")


@dataclass(frozen=True)
class Reference:
    root: str
    path: KeyPath
    text: str

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Referring:
    """Where a kind's block takes references, as patterns for `places_at`."""

    paths: tuple[str, ...] = ()
    own_outputs: tuple[str, ...] = ()
    """Those of them that come late enough to use the outputs of their own component."""
    text_elsewhere: bool = False
    """In other places `${{` is the user's own text, and no mistake."""


def split_text(text: str) -> list[str | Reference]:
    """The literal pieces and the references of one value. `$${{` is a literal `${{`."""
    pieces: list[str | Reference] = []
    position = 0
    while opening := _OPENING.search(text, position):
        pieces.append(text[position : opening.start()])
        if opening[0].startswith("$$"):
            pieces.append("${{")
            position = opening.end()
        else:
            reference, position = _read_reference(text, opening.end())
            pieces.append(reference)
    pieces.append(text[position:])
    return [piece for piece in pieces if piece != ""]


def texts_with_references(data: Any, path: KeyPath = ()) -> Iterator[tuple[KeyPath, str]]:
    if isinstance(data, str):
        if "${{" in data:
            yield path, data
    elif isinstance(data, dict):
        for key, value in data.items():
            yield from texts_with_references(value, (*path, key))
    elif isinstance(data, list):
        for index, item in enumerate(data):
            yield from texts_with_references(item, (*path, index))


def places_at(data: Any, pattern: str) -> list[tuple[KeyPath, Any]]:
    """All parts at a dotted path, in which `*` stands for any key or index."""
    found: list[tuple[KeyPath, Any]] = [((), data)]
    for part in pattern.split("."):
        found = [
            ((*path, key), child)
            for path, holder in found
            if isinstance(holder, dict | list)
            for key, child in (holder.items() if isinstance(holder, dict) else enumerate(holder))
            if part in ("*", key)
        ]
    return found


def with_part(data: Any, path: KeyPath, change: Callable[[Any], Any]) -> Any:
    """A copy, in which `change` has replaced the part at `path`."""
    if not path:
        return change(data)
    copy = data.copy()
    copy[path[0]] = with_part(data[path[0]], path[1:], change)
    return copy


def _read_reference(text: str, start: int) -> tuple[Reference, int]:
    root = _ROOT.match(text, start)
    position = root.end() if root else start
    path: list[str | int] = []
    while root and (step := _STEP.match(text, position)):
        name, index, double, single = step.groups()
        key = json.loads(double, strict=False) if double else name or single
        path.append(int(index) if index else key)
        position = step.end()
    closing = _CLOSING.match(text, position)
    if not root or not closing:
        raise DunnageError(
            "this is not a reference that dunnage can read",
            detail="A reference is a path between '${{' and '}}', with no functions or operators.",
            remedy="Write it like ${{ outputs.network.subnets[0] }}. For the text '${{' itself, "
            "write '$${{'.",
        )
    written = text[start:position].strip()
    if root[1] not in _FORMS:
        raise DunnageError(
            f"'{written}' refers to nothing: a reference cannot start with '{root[1]}'",
            remedy=suggest(root[1], _FORMS),
        )
    form = _FORMS[root[1]]
    if len(path) < form.count(".") or (root[1] == "deployment" and path != ["name"]):
        raise DunnageError(f"'{written}' refers to nothing", remedy=f"Write {form}.")
    return Reference(root[1], tuple(path), written), closing.end()
