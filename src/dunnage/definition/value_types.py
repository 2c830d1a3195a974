"""Giving each unquoted value its type: the declared one, or else the one that Helm reads."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator, Mapping, Set
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

from dunnage.definition.consumed_outputs import part_at
from dunnage.definition.document import KeyPath
from dunnage.definition.scalars import is_respelled, read_unquoted
from dunnage.definition.values import Unquoted
from dunnage.definition.variables import compile_pattern
from dunnage.errors import Problem, raise_errors

TypesAt = Callable[[KeyPath], Set[str]]
"""The JSON Schema types that the users of the value at a path take it as."""
NOT_KNOWN = "not known"
"""Among those types, for a user whose code has not been read yet."""


def typed(
    values: Mapping[str, Any],
    schema: Mapping[str, Any] | None = None,
    used_as: TypesAt = lambda _: frozenset(),
) -> dict[str, Any]:
    """Plain data. The schema decides before the values' users do."""
    problems: list[Problem] = []

    def settle(value: Unquoted, path: KeyPath) -> Any:
        if declared := schema_types(schema, path):
            return _as_declared(value, declared)
        found = _as_used(value, used_as(path))
        if found is None:
            problems.append(_unclear(value, path))
        return found

    result: dict[str, Any] = replace_unquoted(dict(values), settle)
    raise_errors(problems)
    return result


def without_loss(data: Any) -> Any:
    """As Helm reads it, except that a number which would change its spelling stays text."""
    return replace_unquoted(data, lambda value, _: _as_used(value, {NOT_KNOWN}))


def replace_unquoted(
    data: Any, replacement: Callable[[Unquoted, KeyPath], Any], path: KeyPath = ()
) -> Any:
    if isinstance(data, dict):
        return {k: replace_unquoted(each, replacement, (*path, k)) for k, each in data.items()}
    if isinstance(data, list):
        return [replace_unquoted(each, replacement, (*path, i)) for i, each in enumerate(data)]
    return replacement(data, path) if isinstance(data, Unquoted) else data


def _as_declared(value: Unquoted, declared: Set[str]) -> Any:
    read = read_unquoted(value.text) if value.otherwise in (None, value.text) else value.otherwise
    fits = _type_of(read) in declared and not is_respelled(value.text)
    return value.text if "string" in declared and not fits else read


def _as_used(value: Unquoted, types: Set[str]) -> Any:
    """None if no reading is safe."""
    text, read = value.text, read_unquoted(value.text)
    is_plain = json.dumps(read) == text and not is_respelled(text)
    if "string" in types and not is_plain:
        return None if isinstance(read, bool) and "boolean" in types else text
    if value.otherwise is not None:
        return value.otherwise
    if not is_respelled(text) or "number" in types:
        return read
    return text if NOT_KNOWN in types else None


def _unclear(value: Unquoted, path: KeyPath) -> Problem:
    """It does not show the value, which may be a password."""
    key = ".".join(map(str, path))
    if isinstance(read_unquoted(value.text), bool):
        summary = f"{key} is used both as text and as a boolean, and is spelled as either"
        remedy = "Write true or false, or put it in quotes."
    else:
        summary = f"{key} is a number that would change its spelling, as 1.10 becomes 1.1"
        remedy = "If it is text, put it in quotes. If it is a number, write it plainly, as in 1.1."
    return Problem(summary, remedy=remedy, location=value.location)


def _type_of(value: Any) -> str:
    if isinstance(value, bool):
        return "boolean"
    return (
        "number" if isinstance(value, int | float) else "string" if isinstance(value, str) else ""
    )


def schema_types(schema: Mapping[str, Any] | None, path: KeyPath) -> set[str]:
    """The types that a JSON Schema names for a path. An integer counts as a number."""
    level = list(_with_alternatives(schema, schema, set()))
    for key in path:
        seen = set[int]()
        children = (child for each in level for child in _children(each, key))
        level = [each for child in children for each in _with_alternatives(child, schema, seen)]
    types = set[str]()
    for each in level:
        named = each.get("type", [])
        types.update([named] if isinstance(named, str) else named)
        types.update(map(_type_of, [*each.get("enum", ()), each.get("const")]))
    return {"number" if each == "integer" else each for each in types if isinstance(each, str)} - {
        ""
    }


def _with_alternatives(schema: Any, root: Any, seen: set[int]) -> Iterator[Mapping[str, Any]]:
    if not isinstance(schema, Mapping) or id(schema) in seen:
        return
    seen.add(id(schema))
    yield schema
    others = [schema.get("then"), schema.get("else")]
    others += (each for key in ("allOf", "anyOf", "oneOf") for each in schema.get(key, ()))
    if isinstance(pointer := schema.get("$ref"), str):
        keys = [each.replace("~1", "/").replace("~0", "~") for each in unquote(pointer).split("/")]
        others.append(part_at(root, keys[1:], None) if keys[0] == "#" else None)
    for each in others:
        yield from _with_alternatives(each, root, seen)


def _children(schema: Mapping[str, Any], key: str | int) -> list[Any]:
    if isinstance(key, int):
        listed, rest = schema.get("prefixItems", []), schema.get("items")
        if isinstance(rest, list):
            listed, rest = rest, schema.get("additionalItems")
        return [listed[key] if key < len(listed) else rest]
    found = [schema["properties"][key]] if key in schema.get("properties", ()) else []
    for pattern, child in schema.get("patternProperties", {}).items():
        with suppress(re.error):  # checking the values against the schema reports it
            found += [child] if compile_pattern(pattern).search(key) else []
    return found or [schema.get("additionalProperties")]
