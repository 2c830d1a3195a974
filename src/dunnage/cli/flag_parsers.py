"""Parsers for the values of flags, in the forms that Zarf takes."""

from __future__ import annotations

import csv
import re
from collections.abc import Mapping
from typing import Any

from dunnage import limits
from dunnage.definition.durations import duration as duration
from dunnage.definition.scalars import read_unquoted
from dunnage.definition.values import Unquoted

VERIFY_MODES = {
    "never": "never", "if-possible": "if-possible", "always": "always",
    "true": "always", "false": "if-possible",
}  # fmt: skip


def verification(text: str) -> str:
    if text not in VERIFY_MODES:
        raise ValueError("write never, if-possible or always")
    return VERIFY_MODES[text]


def boolean(text: str) -> bool:
    if text.lower() not in ("1", "t", "true", "0", "f", "false"):
        raise ValueError("write true or false")
    return text.lower() in ("1", "t", "true")


def fields(text: str) -> list[str]:
    """Split at commas, except inside double quotes."""
    try:
        return [field for row in csv.reader([text], strict=True) for field in row]
    except csv.Error as error:
        raise ValueError("its commas and double quotes do not form a list") from error


def pair(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not (key and equals):
        # What was typed may be a secret whose name was forgotten, so it is not repeated.
        raise ValueError("write it as KEY=VALUE")
    return key, value


def pairs(text: str) -> dict[str, str]:
    """As in Zarf, a comma starts a new pair only if there are several equals signs."""
    return dict(map(pair, fields(text) if text.count("=") > 1 else [text.strip('"')]))


def typed_values(given: Mapping[str, str]) -> dict[str, Any]:
    """Nested values, from paths such as `app.replicas`."""
    values: dict[str, Any] = {}
    for path, text in given.items():
        *above, last = parts = path.removeprefix(".").split(".")
        if not all(parts):
            raise ValueError(f"'{path}' is not a path such as app.replicas")
        if len(parts) > limits.MAX_DEPTH:
            raise ValueError(f"a path is nested more than {limits.MAX_DEPTH} levels deep")
        holder = values
        for part in above:
            holder = holder.setdefault(part, {})
            if not isinstance(holder, dict):
                raise ValueError(f"'{path}' lies below {part}, which is given a value too")
        if isinstance(holder.get(last), dict):
            raise ValueError(f"'{path}' is given a value, and so is a key below it")
        holder[last] = _unquoted(text)
    return values


def _unquoted(text: str) -> str | int | bool | Unquoted:
    """What may be a number or a boolean waits for the type that the package declares."""
    may_be_typed = not isinstance(read_unquoted(text), str | None)
    return Unquoted(text, otherwise=_typed(text)) if may_be_typed else _typed(text)


def _typed(text: str) -> str | int | bool:
    """As `helm --set` reads it, except that `no` and `off` never turn a feature on."""
    if len(text) > 1 and text[0] == text[-1] == "'":
        return text[1:-1]
    if text.lower() in ("true", "yes", "on", "false", "no", "off"):
        return text.lower() in ("true", "yes", "on")
    if re.fullmatch(r"0|[1-9][0-9]{0,18}|[-+][0-9]{1,19}", text) and -(2**63) <= int(text) < 2**63:
        return int(text)
    return text
