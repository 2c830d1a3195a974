"""How Helm and kubectl read an unquoted YAML scalar, and whether that changes its spelling."""

from __future__ import annotations

import re
from decimal import Decimal
from typing import Any

WORDS: dict[str, Any] = {
    spelling: value
    for value, words in ((True, "y yes on true"), (False, "n no off false"), (None, "null ~"))
    for word in words.split()
    for spelling in (word, word.title(), word.upper())
} | {"": None}
_INTEGER = re.compile(r"[-+]?(0[xX][0-9a-fA-F]+|0[bB][01]+|0[oO][0-7]+|(0[0-7]*)|[1-9][0-9]*)")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_DECIMAL = re.compile(r"(?!-0\Z)-?(0|[1-9][0-9]*)(\.[0-9]*[1-9])?")
# With five digits, only the usual modes: `02775` is one, and `02134` is more likely a postal code.
_FILE_MODE = re.compile(r"0o[0-7]{3,4}|0[0-7]{3}|0[0-7][4-7][014-7][014-7]")
_LONGEST_NUMBER = 400  # beyond a float, so Go keeps it as text


def read_unquoted(text: str) -> Any:
    """Go's reading of YAML 1.1. PyYAML's own differs on `y`, `1e3`, `0o7`, `1:30` and dates."""
    if text in WORDS:
        return WORDS[text]
    if text[0] not in "+-.0123456789" or len(text) > _LONGEST_NUMBER:
        return text
    digits = text.replace("_", "")
    if integer := _INTEGER.fullmatch(digits):
        return int(digits, 8 if integer[2] else 0)
    if _FLOAT.fullmatch(digits) and abs(number := float(digits)) != float("inf"):
        # Go writes a whole float as a whole number, which is why `replicas: 1e+06` works.
        return int(number) if number.is_integer() and abs(number) < 1e21 else number
    return text


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def is_respelled(text: str) -> bool:
    """Whether `text` reads as a number that prints differently, such as `1.10` or `007`.

    Helm keeps numbers as floats, so a long one loses digits. A file mode such as `0755` is
    octal on purpose, and does not count.
    """
    if not is_number(read_unquoted(text)) or _FILE_MODE.fullmatch(text):
        return False
    return not (_DECIMAL.fullmatch(text) and Decimal(repr(float(text))) == Decimal(text))
