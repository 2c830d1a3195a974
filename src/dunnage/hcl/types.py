"""The type that a variable's type constraint gives to one part of its value."""

from __future__ import annotations

from collections.abc import Sequence

from dunnage.hcl.lexer import lex

_PRIMITIVES = {"string": "string", "number": "number", "bool": "boolean"}


def type_at(constraint: str, path: Sequence[str | int]) -> str | None:
    """In JSON Schema's words. None unless it is a primitive type."""
    words = [each.text for each in lex(constraint) if each.kind != "end"]
    for key in path:
        name, inner = words[0] if words else "", _items(words[2:-1])
        if name in ("list", "set", "map") and inner:
            words = inner[0]
        elif name == "tuple" and isinstance(key, int):
            words = next(iter(_items(words[3:-2])[key:]), [])
        elif name == "object":
            attributes = _items(words[3:-2])
            words = next((each[2:] for each in attributes if each[0] == key), [])
            if words[:1] == ["optional"]:
                words = next(iter(_items(words[2:-1])), [])
        else:
            return None
    return _PRIMITIVES.get("".join(words))


def _items(words: Sequence[str]) -> list[list[str]]:
    """Split at the commas and line breaks that no bracket encloses."""
    items: list[list[str]] = [[]]
    depth = 0
    for word in words:
        depth += (word in ("(", "[", "{")) - (word in (")", "]", "}"))
        if depth == 0 and word in (",", "\n"):
            items.append([])
        else:
            items[-1].append(word)
    return [each for each in items if each]
