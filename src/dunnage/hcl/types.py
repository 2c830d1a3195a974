"""A variable's type constraint: converting a value to it, and the type of one part of it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from dunnage.hcl import values
from dunnage.hcl.ast import Expression, HclError
from dunnage.hcl.parser import parse_expression

_PRIMITIVES = {"string": values.to_string, "number": values.to_number, "bool": values.to_bool}


def type_at(constraint: str, path: Sequence[str | int]) -> str | None:
    """The primitive type at `path`, in JSON Schema's words, or None."""
    try:
        declared = parse_expression(constraint)
    except HclError:
        return None
    for key in path:
        declared = _member(declared, key)
        declared = (
            declared.parts[0] if declared.value == "optional" and declared.parts else declared
        )
    is_primitive = declared.kind == "name" and declared.value in _PRIMITIVES
    return declared.value.replace("bool", "boolean") if is_primitive else None


def convert(value: Any, declared: Expression) -> Any:
    """`value` as a variable of this type holds it. It raises as the conversions in `values` do."""
    if declared.value == "optional":
        absent = value is None and declared.parts[1:]
        return convert(declared.parts[1].data() if absent else value, declared.parts[0])
    if value is None or isinstance(value, values.Unknown) or declared.value == "any":
        return value
    if declared.value in _PRIMITIVES:
        return values.attempt(_PRIMITIVES[declared.value], value)
    if declared.value == "object" and values.is_known(list(value)):
        return {k.value: convert(value.get(k.value), v) for k, v in declared.parts[0].items()}
    if isinstance(value, dict):
        return values.Map({k: convert(v, _member(declared, k)) for k, v in value.items()})
    items = [convert(each, _member(declared, at)) for at, each in enumerate(values.to_list(value))]
    return values.attempt(values.to_set, items) if declared.value == "set" else items


def _member(declared: Expression, key: Any) -> Expression:
    anything = Expression("name", "any", (), 0, 0)
    inner = declared.parts[0] if declared.kind == "call" and declared.parts else anything
    if declared.value == "object":
        return next((each for name, each in inner.items() if name.value == key), anything)
    return dict(enumerate(inner.parts)).get(key, anything) if declared.value == "tuple" else inner
