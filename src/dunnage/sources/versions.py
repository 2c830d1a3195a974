"""Versions and version constraints, with Terraform's rules."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from dunnage.errors import DunnageError

_VERSION = re.compile(r"v?([0-9]+(?:\.[0-9]+){0,2})(?:-([0-9A-Za-z.-]+))?(?:\+[0-9A-Za-z.-]+)?")
_LONGEST = 256
_CLAUSE = re.compile(r"(~>|[<>!]=|[<>=]|)\s*(\S+)")
_COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "=": operator.eq,
    "!=": operator.ne,
    ">": operator.gt,
    ">=": operator.ge,
    "<": operator.lt,
    "<=": operator.le,
}


@dataclass(frozen=True, order=True)
class Version:
    numbers: tuple[int, ...]
    released: bool = True
    prerelease: tuple[tuple[int, str], ...] = ()
    text: str = field(default="", compare=False)
    precision: int = field(default=3, compare=False)
    """How many of the three numbers were written."""

    @classmethod
    def parse(cls, text: str) -> Version | None:
        if len(text) > _LONGEST or not (match := _VERSION.fullmatch(text)):
            return None
        numbers = tuple(map(int, match[1].split(".")))
        # Numeric labels compare as numbers, and come before all others.
        labels = tuple(
            (int(label), "") if label.isdigit() else (1 << 64, label)
            for label in (match[2].split(".") if match[2] else ())
        )
        padded = (*numbers, 0, 0)[:3]
        full = ".".join(map(str, padded)) + text[match.end(1) :]
        return cls(padded, not labels, labels, full, len(numbers))


class Constraints:
    """Clauses such as `~> 3.2, != 3.2.1`, all of which must hold."""

    def __init__(self, text: str = "") -> None:
        self.text = text.strip()
        self._clauses: list[tuple[str, Version]] = []
        for clause in filter(str.strip, text.split(",")):
            match = _CLAUSE.fullmatch(clause.strip())
            if not match or not (version := Version.parse(match[2])):
                raise DunnageError(
                    f"'{clause.strip()}' is not a version constraint",
                    remedy="Write a version such as 1.2.3, after one of = != > >= < <= ~> if you "
                    "like. Put commas between several.",
                )
            if match[1] == "~>":
                major, minor, _ = version.numbers
                limit = (major, minor + 1, 0) if version.precision == 3 else (major + 1, 0, 0)
                self._clauses += [(">=", version), ("<", Version(limit, released=False))]
            else:
                self._clauses.append((match[1] or "=", version))

    def __str__(self) -> str:
        return self.text or "any version"

    @property
    def exact(self) -> str | None:
        """The only version that can match, if a clause names one."""
        named = (version.text for sign, version in self._clauses if sign == "=")
        return next(filter(self.allows, named), None)

    @property
    def lowest(self) -> tuple[int, ...]:
        """The numbers of the lower bound, or none."""
        bounds = (bound.numbers for sign, bound in self._clauses if sign in ("=", ">", ">="))
        return max(bounds, default=())

    def ends_before(self, numbers: tuple[int, ...]) -> bool:
        """Whether a clause rules out this version and all later ones."""
        return any(
            bound.numbers < numbers or (sign, bound.numbers) == ("<", numbers)
            for sign, bound in self._clauses
            if sign in ("=", "<", "<=")
        )

    def allows(self, text: str) -> bool:
        """Whether a version matches. A prerelease does only if a clause names it exactly."""
        version = Version.parse(text)
        if version is None or not (version.released or ("=", version) in self._clauses):
            return False
        return all(_COMPARISONS[sign](version, bound) for sign, bound in self._clauses)

    def newest(self, versions: Iterable[str]) -> str | None:
        return next(filter(self.allows, newest_first(versions)), None)


def newest_first(versions: Iterable[str]) -> list[str]:
    """Sort the valid versions, and drop duplicates."""
    parsed = ((version, text) for text in set(versions) if (version := Version.parse(text)))
    return [text for _, text in sorted(parsed, reverse=True)]


def summarise(versions: Iterable[str]) -> str:
    ordered = newest_first(versions)
    older = f" and {len(ordered) - 8} older" if len(ordered) > 8 else ""
    return ", ".join(ordered[:8]) + older or "no version"
