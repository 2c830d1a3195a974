"""The shell's `test` command, on text that may have unknown parts."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase

from dunnage.kinds.terraform.pack.shell.text import UNKNOWN_PART, UNSET, is_known

_ORDERS = {f"-{name}": getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}


def holds(words: Sequence[str], exists: Callable[[str], bool]) -> bool | None:
    """None if only the deploy can tell. `exists` says whether the package has a file."""
    words = [each.replace(UNSET, "") for each in words]
    for signs, decisive in ((("||", "-o"), True), (("&&", "-a"), False)):
        if at := next((at for at, each in enumerate(words) if each in signs), 0):
            sides = {holds(words[:at], exists), holds(words[at + 1 :], exists)}
            if "(" in words or (None in sides and decisive not in sides):
                return None
            return decisive in sides if decisive else decisive not in sides
    match words:
        case ["!", *rest]:
            return None if (inner := holds(rest, exists)) is None else not inner
        case ["-f" | "-e" | "-x" | "-s" | "-r", path]:
            return exists(path) or None
        case ["-z" | "-n" as sign, text] if is_known(text) or UNKNOWN_PART.sub("", text):
            return bool(text) == (sign == "-n")
        case [text, "=" | "==" | "!=" as sign, pattern] if is_known(text, pattern):
            return fnmatchcase(text, pattern) == (sign != "!=")
        case [one, sign, other] if sign in _ORDERS and one.isdecimal() and other.isdecimal():
            return bool(_ORDERS[sign](int(one[:99]), int(other[:99])))
    return None
