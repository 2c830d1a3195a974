"""Ranges of chart versions, with Helm's rules."""

from __future__ import annotations

import re
from collections.abc import Collection

from dunnage.errors import DunnageError
from dunnage.sources.versions import Version, newest_first

_NUMBER = r"(\d{1,20}|[xX*])"
_CLAUSE = re.compile(
    rf"[\s,]*(!=|[<>]=?|=[<>]?|~>?|\^|)\s*v?{_NUMBER}(?:\.{_NUMBER})?(?:\.{_NUMBER})?"
    r"(-[0-9A-Za-z.-]+)?(?:\+[0-9A-Za-z.-]+)?(?=[\s,]|$)\s*"
)
_HYPHEN_RANGE = re.compile(r"(\S+)\s+-\s+(\S+)")


def matching_version(wanted: str, versions: Collection[str]) -> str | None:
    """The version that Helm takes: one spelled just so, or else the newest in the range."""
    if wanted in versions:
        return wanted
    choices = [
        _clauses(each) for each in _HYPHEN_RANGE.sub(r">=\1 <=\2", wanted or "*").split("||")
    ]
    for text in newest_first(versions):
        version = Version.parse(text)
        if version and any(all(_allows(each, version) for each in both) for both in choices):
            return text
    return None


def _clauses(text: str) -> list[re.Match[str]]:
    found = list(_CLAUSE.finditer(text))
    if not found or "".join(each[0] for each in found) != text:
        raise DunnageError(
            f"'{text.strip()}' is not a chart's version, or a range of them",
            remedy="Write one such as 1.2.3, ~1.2, 1.x or '>= 1.2, < 2'.",
        )
    return found


def _allows(clause: re.Match[str], version: Version) -> bool:
    sign, label = clause[1], clause[5] or ""
    if not (version.released or label):
        return False
    given: list[int] = []
    for part in clause.group(2, 3, 4):
        if not (part and part.isdecimal()):
            break
        given.append(int(part))
    bound = Version.parse(".".join(map(str, (*given, 0, 0, 0)[:3])) + label) or Version((0, 0, 0))

    def starts_with(count: int) -> bool:
        return list(version.numbers[:count]) == given[:count]

    is_same = version == bound if len(given) == 3 else version >= bound and starts_with(len(given))
    if sign in ("~", "~>"):
        return version >= bound and (given == [0, 0, 0] or starts_with(min(len(given), 2)))
    if sign == "^":
        leading = next((at + 1 for at, number in enumerate(given) if number), len(given))
        return version >= bound and starts_with(leading)
    if sign == "!=":
        return not is_same
    if is_same:
        return sign not in ("<", ">")
    return ("<" in sign and version < bound) or (">" in sign and version > bound)
