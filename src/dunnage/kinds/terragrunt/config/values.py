"""Values that may be known only in part, and the functions that need nothing but their arguments.

What only a run can tell is the character UNKNOWN, alone or within a text. If it is a secret, a note
of where it came from follows, and travels with it into whatever is made of it.
"""

from __future__ import annotations

import json
import posixpath
import re
from collections.abc import Callable, Iterator
from typing import Any

from dunnage.hcl.yamldecode import yamldecode
from dunnage.kinds.terraform.pack.scope import UNKNOWN
from dunnage.limits import OverLimit, load_json

MISSING = f"{UNKNOWN}\2"
"""A key or a file that is surely not there, which makes `try` go on to its next argument."""
_NOTE = re.compile("\1([^\1]*)\1")


def secret(origin: str) -> str:
    return f"{UNKNOWN}\1{origin}\1"


def texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        value = [*value, *value.values()]
    if isinstance(value, list | tuple):
        for item in value:
            yield from texts_in(item)
    elif isinstance(value, str):
        yield value


def is_known(value: Any) -> bool:
    return not any(UNKNOWN in text for text in texts_in(value))


def known_text(value: Any) -> str | None:
    return value if isinstance(value, str) and is_known(value) else None


def secrets_in(value: Any) -> list[str]:
    return list(dict.fromkeys(note for text in texts_in(value) for note in _NOTE.findall(text)))


def without_notes(text: str) -> str:
    return _NOTE.sub("", text)


def made_of(*values: Any) -> str:
    """An unknown value, as secret as these are."""
    return UNKNOWN + "".join(f"\1{note}\1" for note in secrets_in(values))


def as_text(value: Any) -> str:
    if isinstance(value, bool | int | float):
        return json.dumps(value)
    return value.replace("\2", "") if isinstance(value, str) else made_of(value)


def _listed(value: Any) -> list[Any]:
    if not isinstance(value, list):
        raise TypeError("not a list")
    return value


def _merge(*maps: Any) -> dict[str, Any]:
    merged: dict[str, Any] = {}
    for each in maps:
        if isinstance(each, str):  # it may replace any key so far
            merged = {key: made_of(value) for key, value in merged.items()} | {UNKNOWN: each}
        else:
            merged |= each or {}
    return merged


def _lookup(mapping: dict[str, Any], key: str, default: Any = UNKNOWN) -> Any:
    if not is_known(key):
        return made_of(mapping)
    return mapping.get(key, default if is_known(list(mapping.keys())) else UNKNOWN)


def _format(pattern: str, *values: Any) -> str:
    if re.search(r"%[^sdv]", pattern):
        return made_of(values)
    texts = map(as_text, values)
    return re.sub(r"%[sdv]", lambda _: next(texts, UNKNOWN), pattern)


def _replace(text: str, old: str, new: str) -> str:
    is_pattern = len(old) > 1 and old[0] == old[-1] == "/"
    return UNKNOWN if is_pattern else text.replace(old, new)


def _regex(pattern: str, text: str) -> Any:
    try:
        found = re.search(pattern, text)
    except re.error:
        found = None
    return (found.groupdict() or [*found.groups()] or found[0]) if found else UNKNOWN


# These keep the known parts of their arguments.
_PARTIAL: dict[str, Callable[..., Any]] = {
    "merge": _merge,
    "lookup": _lookup,
    "format": _format,
    "join": lambda glue, items: glue.join(map(as_text, _listed(items))),
    "concat": lambda *lists: [item for each in lists for item in _listed(each)],
    "tostring": as_text,
    **dict.fromkeys(("tomap", "tolist", "sensitive", "nonsensitive"), lambda value: value),
}
_WHOLE: dict[str, Callable[..., Any]] = {
    "basename": lambda path: posixpath.basename(path.rstrip("/")),
    "dirname": lambda path: posixpath.normpath(posixpath.dirname(path)),
    "lower": str.lower,
    "upper": str.upper,
    "trimspace": str.strip,
    "chomp": lambda text: text.rstrip("\r\n"),
    "trimprefix": str.removeprefix,
    "trimsuffix": str.removesuffix,
    "startswith": str.startswith,
    "endswith": str.endswith,
    "replace": _replace,
    "regex": _regex,
    "split": lambda glue, text: text.split(glue),
    "element": lambda items, index: items[index % len(items)],
    "length": len,
    "contains": lambda items, item: item in items,
    "reverse": lambda items: items[::-1],
    "slice": lambda items, start, end: items[start:end],
    "coalesce": lambda *values: next((v for v in values if v not in (None, "")), UNKNOWN),
    "jsondecode": lambda text: load_json(text, "the text"),
    "jsonencode": lambda value: json.dumps(value, separators=(",", ":"), sort_keys=True),
    "yamldecode": yamldecode,
}


def call(function: str, arguments: list[Any]) -> Any:
    """A wrong argument gives an unknown value too. Terragrunt says what is wrong with it."""
    known = _PARTIAL.get(function) or (_WHOLE.get(function) if is_known(arguments) else None)
    try:
        return known(*arguments) if known else made_of(arguments)
    except (TypeError, ValueError, AttributeError, LookupError, ArithmeticError, OverLimit):
        return made_of(arguments)
