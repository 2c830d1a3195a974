"""The engine's operators, and those of its functions that need nothing but their arguments."""

from __future__ import annotations

import json
import operator
import posixpath
import re
from collections.abc import Callable
from typing import Any

from dunnage.errors import DunnageError
from dunnage.hcl import values
from dunnage.hcl.values import EvaluationError, Unknown, to_bool, to_list, to_number, to_string
from dunnage.limits import OverLimit, load_json
from dunnage.secret_names import is_secret_setting

Function = Callable[..., Any]


def index(collection: Any, key: Any) -> Any:
    """`collection[key]`, or `collection.key`."""
    if isinstance(collection, Unknown):
        unknown = values.derived(collection)
        is_secret = isinstance(key, str) and is_secret_setting(key) and not unknown.secrets
        secrets = (f"the value of '{key}'",) if is_secret else unknown.secrets
        return Unknown(secrets=secrets, reason=unknown.reason)
    if isinstance(collection, dict):
        if (name := to_string(key)) in collection:
            return collection[name]
        if others := [value for each, value in collection.items() if isinstance(each, Unknown)]:
            return index(values.derived(others), name)
    elif type(collection) is list and (position := to_number(key)) in range(len(collection)):
        return collection[int(position)]
    raise EvaluationError


def _lookup(mapping: Any, key: Any, *default: Any) -> Any:
    if not isinstance(mapping, dict):
        return values.derived(mapping, default)
    absent = to_string(key) not in mapping and values.is_known(list(mapping))
    if default and isinstance(mapping, values.Map):
        default = (values.unify([*default, *mapping.values()])[0],)
    return default[0] if absent and default else index(mapping, key)


def _coalesce(*candidates: Any) -> Any:
    usable = (each for each in values.unify([*candidates]) if each not in (None, ""))
    return next(usable, values.FAILURE)


def _concat(*lists: Any) -> list[Any]:
    items = [item for each in lists for item in _slice(each, 0, len(each))]
    # Beside strings, the engine converts the numbers of a list, but not those of a tuple.
    has_strings = any(isinstance(each, str) for each in items)
    return [values.UNKNOWN if has_strings and isinstance(v, int | float) else v for v in items]


def _merge(*maps: Any) -> dict[Any, Any]:
    merged: dict[Any, Any] = {}
    for each in (each for each in maps if each is not None):
        if isinstance(each, Unknown):  # it may replace any key so far
            merged = {key: values.derived(value) for key, value in merged.items()}
        merged |= {values.UNKNOWN: each} if isinstance(each, Unknown) else each.items()
    return merged


def _format(template: Any, *arguments: Any) -> Any:
    pieces: list[Any] = re.split(r"(%%|%[-+# \d.]*[a-zA-Z]?)", to_string(template))
    verbs = [at for at in range(1, len(pieces), 2) if pieces[at] != "%%"]
    for at, argument in zip(verbs, arguments, strict=True):
        if pieces[at] == "%s" or (pieces[at] == "%v" and isinstance(argument, str | Unknown)):
            pieces[at] = [argument]
        elif pieces[at] in ("%d", "%v") and type(argument) is int:
            pieces[at] = [argument] if pieces[at] == "%d" or abs(argument) < 10**6 else [Unknown()]
        else:
            is_digits = pieces[at] == "%d" and re.fullmatch("[0-9]+", values.pattern(argument))
            pieces[at] = [int(argument) if is_digits else values.derived(argument)]
    return values.concatenate(p[0] if type(p) is list else p.replace("%%", "%") for p in pieces)


def _regex(expression: str, text: str) -> Any:
    if "[:" in expression or ("\n" in text and "$" in expression):
        raise ValueError("Go reads this pattern otherwise than Python")
    try:
        found = re.search(expression, text, re.ASCII)
    except re.error as error:
        raise ValueError(error) from None
    return (found.groupdict() or [*found.groups()] or found[0]) if found else values.FAILURE


def _length(value: Any) -> int:
    if isinstance(value, str) and (not value.isascii() or "\r\n" in value):
        raise ValueError("the engine counts grapheme clusters")
    return len(value)


def _slice(items: Any, start: Any, end: Any) -> Any:
    is_valid = type(items) is list and 0 <= to_number(start) <= to_number(end) <= len(items)
    return items[to_number(start) : to_number(end)] if is_valid else values.derived(items)


def _jsondecode(text: str) -> Any:
    try:
        return load_json(text, "the text")
    except OverLimit:
        return values.UNKNOWN


def _jsonencode(value: Any) -> str:
    text = json.dumps(value, separators=(",", ":"), sort_keys=True, ensure_ascii=False)
    return re.sub("[<>&\u2028\u2029]", lambda found: f"\\u{ord(found[0]):04x}", text)


def _arithmetic(function: Callable[[int, int], int | None]) -> Function:
    """Only whole numbers are computed, since Python would round the others differently."""

    def computed(*operands: Any) -> Any:
        one, other = map(to_number, operands)
        result = function(one, other) if type(one) is int and type(other) is int else None
        # The engine has a negative zero.
        unsure = result is None or abs(result) > 2**256 or (result == 0 and min(one, other) < 0)
        return values.UNKNOWN if unsure else result

    return computed


def _taking(convert: Function, function: Function) -> Function:
    return lambda *arguments: function(*map(convert, arguments))


def _if_known(function: Function) -> Function:
    return lambda *given: function(*given) if values.is_known(given) else values.derived(given)


def _unless_null(function: Function) -> Function:
    return lambda value: value if value is None or isinstance(value, Unknown) else function(value)


def _by_character(change: Callable[[str], str]) -> Function:
    return lambda text: "".join(change(each) if len(change(each)) == 1 else each for each in text)


OPERATORS: dict[str, Function] = {
    "||": _taking(to_bool, operator.or_),
    "&&": _taking(to_bool, operator.and_),
    "==": values.equal,
    "!=": lambda one, other: not values.equal(one, other),
    "<": _taking(to_number, operator.lt),
    "<=": _taking(to_number, operator.le),
    ">": _taking(to_number, operator.gt),
    ">=": _taking(to_number, operator.ge),
    "+": _arithmetic(operator.add),
    "-": _arithmetic(operator.sub),
    "*": _arithmetic(operator.mul),
    "/": _arithmetic(lambda one, other: None if one % other else one // other),
    "%": _arithmetic(lambda one, other: abs(one) % abs(other) * (-1 if one < 0 else 1)),
}


def yamldecode(text: str) -> Any:
    """ValueError where the engines fail."""
    from dunnage.cluster.go_yaml import WORDS, load_documents

    def unquoted(scalar: str) -> Any:
        return WORDS[scalar] if scalar in WORDS else _number_or_text(scalar)

    try:
        [document] = load_documents(text, "the text", unquoted=unquoted) or [None]
    except DunnageError as error:
        raise ValueError(error.problems[0].summary) from None
    return document


_ON_STRINGS: dict[str, Function] = {
    "basename": lambda path: posixpath.basename(path.rstrip("/")) or path[:1] or ".",
    "chomp": lambda text: text.rstrip("\r\n"),
    "dirname": lambda path: posixpath.normpath(re.sub("/+", "/", posixpath.dirname(path))),
    "endswith": str.endswith,
    "jsondecode": _jsondecode,
    "lower": _by_character(str.lower),
    "regex": _regex,
    "replace": lambda text, old, new: (
        values.UNKNOWN if re.fullmatch("(?s)/.*/", old) else text.replace(old, new)
    ),
    "split": lambda separator, text: text.split(separator),
    "startswith": str.startswith,
    "trimprefix": str.removeprefix,
    "trimspace": str.strip,
    "trimsuffix": str.removesuffix,
    "upper": _by_character(str.upper),
    "yamldecode": yamldecode,
}
FUNCTIONS: dict[str, Function] = {
    **{name: _taking(to_string, function) for name, function in _ON_STRINGS.items()},
    **dict.fromkeys(("sensitive", "nonsensitive"), lambda value: value),
    "coalesce": _if_known(_coalesce),
    "compact": lambda items: [to_string(v) for v in to_list(items) if v not in (None, "")],
    "concat": _concat,
    "contains": lambda items, item: any(values.equal(each, item) for each in to_list(items)),
    "element": lambda items, at: _slice(items, 0, len(items))[to_number(at) % len(items)],
    "format": _format,
    "join": lambda glue, items: values.concatenate(
        [piece for each in to_list(items) for piece in (to_string(glue), each)][1:]
    ),
    "jsonencode": _if_known(_jsonencode),
    "keys": lambda mapping: sorted(map(to_string, mapping.keys())),
    "length": _if_known(_length),
    "lookup": _lookup,
    "merge": _merge,
    "reverse": lambda items: to_list(items)[::-1],
    "slice": _slice,
    "tobool": _unless_null(lambda value: values.UNKNOWN if value in ("0", "1") else to_bool(value)),
    "tolist": _unless_null(lambda items: values.unify(to_list(items))),
    "tomap": _unless_null(lambda m: values.Map(zip(m, values.unify([*m.values()]), strict=True))),
    "tonumber": _unless_null(to_number),
    "toset": _unless_null(values.to_set),
    "tostring": _unless_null(to_string),
    "values": lambda mapping: [mapping[key] for key in sorted(map(to_string, mapping.keys()))],
}


def _number_or_text(scalar: str) -> Any:
    """A leading zero is dropped and means nothing: 0755 is 755."""
    if re.fullmatch(r"[-+]?[0-9]+", scalar):
        return int(scalar)
    if re.fullmatch(r"0o[0-7]+|0x[0-9a-fA-F]+", scalar):
        return int(scalar, 0)
    if re.fullmatch(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?", scalar):
        return int(number) if (number := float(scalar)).is_integer() else number
    return f"{scalar}T00:00:00Z" if re.fullmatch(r"\d{4}-\d\d-\d\d", scalar) else scalar
