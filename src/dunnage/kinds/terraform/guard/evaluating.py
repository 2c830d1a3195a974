"""Evaluating the expressions that need no engine: variables, locals, templates, pure functions."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from dunnage import limits
from dunnage.definition.resolve import as_text
from dunnage.hcl.ast import Expression
from dunnage.hcl.module import Module
from dunnage.hcl.yamldecode import yamldecode

UNKNOWN: Any = object()
"""Stands for a value, or a part of one, that only the engine can work out."""

_FAILURES = (LookupError, TypeError, ValueError, AttributeError, OSError, RecursionError)


class _Uncertain(Exception):
    """Unlike a failure, this does not move `try` on to its next argument."""


def _format(pattern: str, *values: Any) -> str:
    if re.search(r"%[^sdv]", pattern):
        raise _Uncertain
    return re.sub(r"%[sdv]", "%s", pattern) % tuple(map(as_text, values))


def _replace(text: str, old: str, new: str) -> str:
    if len(old) > 1 and old[0] == old[-1] == "/":
        raise _Uncertain
    return text.replace(old, new)


def _yaml(text: str) -> Any:
    try:
        return yamldecode(text)
    except ValueError:
        raise _Uncertain from None


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("sensitive", "nonsensitive", "tomap", "tolist"), lambda value: value),
    "tostring": lambda value: None if value is None else as_text(value),
    "toset": lambda items: {as_text(each): each for each in items},
    "lower": str.lower,
    "upper": str.upper,
    "trimspace": str.strip,
    "trimprefix": str.removeprefix,
    "trimsuffix": str.removesuffix,
    "chomp": lambda text: text.rstrip("\r\n"),
    "split": lambda separator, text: text.split(separator),
    "join": lambda separator, items: separator.join(map(as_text, items)),
    "element": lambda items, index: items[int(index) % len(items)],
    "coalesce": lambda *values: [each for each in values if each not in (None, "")][0],  # noqa: RUF015
    "compact": lambda items: [each for each in items if each not in (None, "")],
    "format": _format,
    "replace": _replace,
    "jsondecode": json.loads,
    "yamldecode": _yaml,
}
_OPERATORS: dict[str, Callable[[Any, Any], bool]] = {
    "==": lambda one, other: bool(one == other),
    "!=": lambda one, other: bool(one != other),
    "&&": lambda one, other: _truth(one) and _truth(other),
    "||": lambda one, other: _truth(one) or _truth(other),
}


class Evaluator:
    def __init__(
        self, module: Module, given: Mapping[str, Any], root: Path, environment: Mapping[str, str]
    ) -> None:
        self._module, self._given = module, given
        self._root, self._environment = root, environment
        self._locals: dict[str, Any] = {}

    def value(self, expression: Expression, names: Mapping[str, Any] | None = None) -> Any:
        """`names` are those that a block adds, such as `each`."""
        try:
            return self._value(expression, names or {})
        except (_Uncertain, *_FAILURES):
            return UNKNOWN

    def variable(self, name: str) -> Any:
        settings = self._module.variables[name].settings
        default = settings["default"].data(UNKNOWN) if "default" in settings else UNKNOWN
        value = self._given.get(name, default)
        if value is None and "nullable" in settings and settings["nullable"].data() is False:
            value = default
        return self._converted(value, settings["type"].expression) if "type" in settings else value

    def _converted(self, value: Any, declared: Expression) -> Any:
        if declared.kind == "name" and declared.value == "bool" and value in ("true", "false"):
            return value == "true"
        if declared.kind == "name" and declared.value == "string" and isinstance(value, int):
            return as_text(value)
        if declared.kind == "name" and declared.value == "number" and isinstance(value, str):
            return int(value) if value.isdecimal() else UNKNOWN
        if declared.kind != "call" or not declared.parts:
            return value
        inner = declared.parts[0]
        if declared.value == "optional":
            absent = value is None and declared.parts[1:]
            return self._converted(self.value(declared.parts[1]) if absent else value, inner)
        if isinstance(value, dict) and declared.value == "object":
            return {k.value: self._converted(value.get(k.value), v) for k, v in inner.items()}
        if isinstance(value, dict):
            return {key: self._converted(each, inner) for key, each in value.items()}
        if isinstance(value, list) and declared.value == "set":
            return value if UNKNOWN in value else sorted(value, key=str)
        return [self._converted(v, inner) for v in value] if isinstance(value, list) else value

    def _value(self, expression: Expression, names: Mapping[str, Any]) -> Any:
        kind, parts = expression.kind, expression.parts
        if kind == "literal":
            return expression.value
        if kind == "template":
            values = [self._value(part, names) for part in parts]
            return values[0] if len(values) == 1 else "".join(map(as_text, _whole(values)))
        if kind == "tuple":
            return [self.value(part, names) for part in parts]
        if kind == "object":
            return {
                as_text(_whole(self._value(key, names))): self.value(value, names)
                for key, value in expression.items()
            }
        if kind == "name":
            return names.get(expression.value, UNKNOWN)
        if kind == "attribute":
            if parts[0].kind == "name" and parts[0].value not in names:
                return self._named(parts[0].value, expression.value)
            return _index(self._value(parts[0], names), expression.value)
        if kind == "call":
            return self._call(expression.value, parts, names)
        return self._operation(expression.value, parts, names)

    def _named(self, family: str, name: str) -> Any:
        if family == "var":
            return self.variable(name)
        if family == "local":
            if name not in self._locals:
                self._locals[name] = UNKNOWN  # what a local that refers to itself gets
                value = self.value(self._module.locals[name].expression)
                with suppress(limits.OverLimit):  # it stays unknown
                    limits.check_expansion(value, name)
                    self._locals[name] = value
            return self._locals[name]
        if family == "path":
            return str(self._module.folder if name == "module" else self._root)
        if family in ("terraform", "tofu") and name == "workspace":
            return self._environment.get("TF_WORKSPACE") or "default"
        return UNKNOWN

    def _call(self, function: str, parts: tuple[Expression, ...], names: Mapping[str, Any]) -> Any:
        if function == "try":
            for part in parts:
                try:
                    return self._value(part, names)
                except LookupError:
                    continue
        values = [self._value(part, names) for part in parts]
        if any(each is UNKNOWN for each in values):
            return UNKNOWN
        if function == "lookup":
            return values[0].get(as_text(values[1]), *values[2:])
        if function == "merge":
            return {key: value for each in values for key, value in (each or {}).items()}
        if function in ("file", "pathexpand", "abspath"):
            path = expand_path(values[0], self._root, self._environment)
            return path.read_bytes().decode() if function == "file" else str(path)
        return _FUNCTIONS[function](*_whole(values)) if function in _FUNCTIONS else UNKNOWN

    def _operation(
        self, operator: str, parts: tuple[Expression, ...], names: Mapping[str, Any]
    ) -> Any:
        if operator == "?":
            return self._value(parts[1 if _truth(self._value(parts[0], names)) else 2], names)
        if operator == "!" and len(parts) == 1:
            return not _truth(self._value(parts[0], names))
        # The parser keeps only the first operator of a longer chain.
        if len(parts) != 2 or operator not in ("[", *_OPERATORS):
            return UNKNOWN
        one, other = (self._value(part, names) for part in parts)
        if operator == "[":
            return _index(one, _whole(other))
        return _OPERATORS[operator](_whole(one), _whole(other))


def expand_path(text: str, root: Path, environment: Mapping[str, str]) -> Path:
    """As a provider reads it: from the root module, and with the engine's HOME."""
    if text == "~" or text.startswith("~/"):
        text = environment.get("HOME", "~") + text[1:]
    return root / text


def _index(holder: Any, key: Any) -> Any:
    if holder is UNKNOWN or key == "*":
        return UNKNOWN
    return holder[int(key)] if isinstance(holder, list) else holder[as_text(key)]


def _truth(value: Any) -> bool:
    return {"true": True, "false": False}[as_text(_whole(value))]


def _whole(value: Any) -> Any:
    """`value`, if no part of it is unknown."""
    if value is UNKNOWN:
        raise _Uncertain
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            _whole(each)
    return value
