"""The engine's operators, and those of its functions that need nothing but their arguments."""

from __future__ import annotations

import json
import operator
import posixpath
import re
from collections.abc import Callable, Iterator
from typing import Any

from dunnage.errors import DunnageError
from dunnage.hcl import values
from dunnage.hcl.values import EvaluationError, Unknown, to_bool, to_list, to_number, to_string
from dunnage.limits import OverLimit, load_json
from dunnage.secret_names import is_secret_setting

Function = Callable[..., Any]

_GROUP = re.compile(r"\$(\$|\w+|\{\w+\})")


def index(collection: Any, key: Any) -> Any:
    """`collection[key]`, or `collection.key`."""
    if isinstance(collection, Unknown):
        unknown = values.derived(collection)
        is_secret = isinstance(key, str) and is_secret_setting(key) and not unknown.secrets
        secrets = (f"the value of '{key}'",) if is_secret else unknown.secrets
        return Unknown(secrets=secrets, reason=unknown.reason, awaits=unknown.awaits)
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
        converted, *others = values.unify([*default, *mapping.values()])
        if others != [*mapping.values()]:
            raise ValueError("the engine converts the default, which may fail")
        default = (converted,)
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


def _compiled(expression: str, text: str) -> re.Pattern[str]:
    if "[:" in expression or ("\n" in text and "$" in expression):
        raise ValueError("Go reads this pattern otherwise than Python")
    try:
        return re.compile(expression, re.ASCII)
    except re.error as error:
        raise ValueError(error) from None


def _captured(found: re.Match[str]) -> Any:
    return found.groupdict() or [*found.groups()] or found[0]


def _regex(expression: str, text: str) -> Any:
    found = _compiled(expression, text).search(text)
    return _captured(found) if found else values.FAILURE


def _all_matches(expression: str, text: str) -> Iterator[re.Match[str]]:
    """Unlike Python, Go skips an empty match that touches the one before it."""
    end = -1
    for found in _compiled(expression, text).finditer(text):
        if found[0] or found.start() != end:
            yield found
        end = found.end()


def _replace(text: str, old: str, new: str) -> str:
    if not re.fullmatch("(?s)/.*/", old):
        return text.replace(old, new)

    def expanded(found: re.Match[str]) -> str:
        groups = dict(enumerate((found[0], *found.groups()))) | found.groupdict()
        named = {"$": "$"} | {str(key): each or "" for key, each in groups.items()}
        return _GROUP.sub(lambda name: named.get(name[1].strip("{}"), ""), new)

    result, end = "", 0
    for found in _all_matches(old[1:-1], text):
        result, end = result + text[end : found.start()] + expanded(found), found.end()
    return result + text[end:]


def _substr(text: Any, offset: Any, length: Any) -> str:
    text, offset, length = to_string(text), to_number(offset), to_number(length)
    if length == 0 or offset < -_length(text):
        raise ValueError("versions of the engines differ here")
    return str(text[offset:] if length < 0 else text[offset:][:length])


def _flatten(items: Any) -> list[Any]:
    if any(each is None or isinstance(each, Unknown) for each in to_list(items)):
        raise ValueError("it may stand for a list")
    return [v for each in items for v in (_flatten(each) if isinstance(each, list) else [each])]


def _strings(items: Any) -> list[str]:
    """A list that surely holds only strings, so that the engine converts nothing."""
    if type(items) is not list or not all(isinstance(each, str) for each in items):
        raise ValueError("it is not a list of strings")
    return items


def _position(items: Any, item: Any) -> int:
    for position, each in enumerate(_slice(items, 0, len(items))):
        if values.equal(each, item):
            return position
    raise EvaluationError


def _bools(items: Any) -> list[bool]:
    if not all(isinstance(each, bool) for each in to_list(items)):
        raise ValueError("it is not a list of booleans")
    return list(items)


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
    "regexall": lambda expression, text: [*map(_captured, _all_matches(expression, text))],
    "replace": _replace,
    "split": lambda separator, text: text.split(separator),
    "startswith": str.startswith,
    "strcontains": operator.contains,
    "trim": str.strip,
    "trimprefix": str.removeprefix,
    "trimspace": str.strip,
    "trimsuffix": str.removesuffix,
    "upper": _by_character(str.upper),
    "yamldecode": yamldecode,
}
FUNCTIONS: dict[str, Function] = {
    **{name: _taking(to_string, function) for name, function in _ON_STRINGS.items()},
    **dict.fromkeys(("sensitive", "nonsensitive"), lambda value: value),
    "alltrue": _if_known(lambda items: all(_bools(items))),
    "anytrue": _if_known(lambda items: any(_bools(items))),
    "coalesce": _if_known(_coalesce),
    "compact": lambda items: [to_string(v) for v in to_list(items) if v not in (None, "")],
    "concat": _concat,
    "contains": lambda items, item: any(values.equal(each, item) for each in to_list(items)),
    "distinct": lambda items: [*dict.fromkeys(_strings(items))],
    "element": lambda items, at: _slice(items, 0, len(items))[to_number(at) % len(items)],
    "flatten": _flatten,
    "format": _format,
    "index": _position,
    "join": lambda glue, items: values.concatenate(
        [piece for each in to_list(items) for piece in (to_string(glue), each)][1:]
    ),
    "jsonencode": _if_known(_jsonencode),
    "keys": lambda mapping: sorted(map(to_string, mapping.keys())),
    "length": _if_known(_length),
    "lookup": _lookup,
    "max": _taking(to_number, lambda *numbers: max(numbers)),
    "merge": _merge,
    "min": _taking(to_number, lambda *numbers: min(numbers)),
    "reverse": lambda items: to_list(items)[::-1],
    "slice": _slice,
    "sort": lambda items: sorted(_strings(items)),
    "substr": _substr,
    "tobool": _unless_null(lambda value: values.UNKNOWN if value in ("0", "1") else to_bool(value)),
    "tolist": _unless_null(lambda items: values.unify(to_list(items))),
    "tomap": _unless_null(lambda m: values.Map(zip(m, values.unify([*m.values()]), strict=True))),
    "tonumber": _unless_null(to_number),
    "toset": _unless_null(values.to_set),
    "tostring": _unless_null(to_string),
    "values": lambda mapping: [mapping[key] for key in sorted(map(to_string, mapping.keys()))],
    "zipmap": lambda keys, items: dict(zip(_strings(keys), _strings(items), strict=True)),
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
