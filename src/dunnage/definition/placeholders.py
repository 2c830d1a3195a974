"""Placeholders: what records and plans hold instead of a value that must not be stored.

A placeholder is text, so it passes through references and records like the value would. It says
where to get the value, and nothing about the value itself.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal
from urllib.parse import quote, unquote

from pydantic import BaseModel

_OPENING = "<not-stored:"
# JSON puts backslashes before the quotes, which tells how often the value has to be escaped.
_PLACEHOLDER = re.compile(rf'{_OPENING}(\\*)"([\w.~%-]+)\1">', re.ASCII)
_WHOLE_JSON_STRING = re.compile(rf'"({_OPENING}\\"[\w.~%-]+\\">)"', re.ASCII)


@dataclass(frozen=True)
class Placeholder:
    origin: Literal["variable", "values", "package", "output"]
    """Given with --set or set by an action, given in the values, packed, or a node's output."""
    key: tuple[str | int, ...]
    """Identifies the value within its origin. For an output: deployment, slot and name."""
    name: str
    """The name that gives it with --set."""
    engine_name: str = ""
    """The Terraform variable that it feeds."""
    is_file: bool = False
    """The value is the path of a file, whose content is meant."""
    path: tuple[str | int, ...] = ()
    """The part of the value that a reference takes."""
    version: int = 0
    """For an output, it grows when the value changes."""

    def __str__(self) -> str:
        fields = {name: value for name, value in asdict(self).items() if value}
        return f'{_OPENING}"{quote(json.dumps(fields, separators=(",", ":")), safe="")}">'

    def part(self, path: tuple[str | int, ...]) -> Placeholder:
        return replace(self, path=(*self.path, *path))


def as_placeholder(value: Any) -> Placeholder | None:
    """The placeholder that `value` is, with no other text around it."""
    found = _PLACEHOLDER.fullmatch(value) if isinstance(value, str) else None
    return _decoded(found[2]) if found and not found[1] else None


def placeholders_in(data: Any) -> Iterator[Placeholder]:
    if isinstance(data, str):
        matches = _PLACEHOLDER.finditer(data) if _OPENING in data else ()
        yield from filter(None, (_decoded(each[2]) for each in matches))
    elif isinstance(data, BaseModel):
        yield from placeholders_in(vars(data))
    elif isinstance(data, Mapping | list | tuple):
        for item in data.values() if isinstance(data, Mapping) else data:
            yield from placeholders_in(item)


def holds_placeholder(data: Any) -> bool:
    return any(placeholders_in(data))


def fill(data: Any, value_of: Callable[[Placeholder], Any]) -> Any:
    """Plain data with its placeholders replaced. One that stands alone keeps its value's type."""
    if isinstance(data, dict):
        return {key: fill(item, value_of) for key, item in data.items()}
    if isinstance(data, list | tuple):
        return type(data)(fill(item, value_of) for item in data)
    if whole := as_placeholder(data):
        return value_of(whole)
    return fill_text(data, value_of) if isinstance(data, str) else data


def fill_text(text: str, value_of: Callable[[Placeholder], Any]) -> str:
    """Replace the placeholders in a text, which may be JSON that holds them in its strings."""

    def replacement(found: re.Match[str]) -> str:
        if not (placeholder := _decoded(found[3])):
            return found[0]
        value = value_of(placeholder)
        if _WHOLE_JSON_STRING.fullmatch(found[0]):
            return json.dumps(value, ensure_ascii=False)
        filled = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        for _ in range(len(found[2]).bit_length()):
            filled = json.dumps(filled, ensure_ascii=False)[1:-1]
        return f"{found[1]}{filled}{found[4]}"

    if _OPENING not in text:
        return text
    return re.sub(rf'("?){_OPENING}(\\*)"([\w.~%-]+)\2">("?)', replacement, text, flags=re.ASCII)


def _decoded(encoded: str) -> Placeholder | None:
    try:
        fields = json.loads(unquote(encoded))
        return Placeholder(**fields | {n: tuple(fields.get(n, ())) for n in ("key", "path")})
    except (ValueError, TypeError, AttributeError):
        return None  # the user's own text
