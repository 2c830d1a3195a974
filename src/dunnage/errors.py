"""The one error root, and the problems that it carries."""

from __future__ import annotations

import difflib
import errno
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Literal, Self


@dataclass(frozen=True)
class Location:
    """A place in one of the user's own files."""

    file: str
    line: int | None = None
    text: str | None = None
    """The source line."""

    def __str__(self) -> str:
        return self.file if self.line is None else f"{self.file}:{self.line}"


@dataclass(frozen=True)
class Problem:
    """What is wrong (`summary`), why (`detail`) and what to do next (`remedy`)."""

    summary: str
    detail: str = ""
    remedy: str = ""
    location: Location | None = None
    severity: Literal["error", "warning"] = "error"
    node: str | None = None
    log: str | None = None
    """The path of the full log."""

    def __str__(self) -> str:
        place = "".join(f"{part}: " for part in (self.node, self.location) if part)
        log = self.log and f"Full log: {self.log}"
        return "\n".join(filter(None, (place + self.summary, self.detail, self.remedy, log)))


class DunnageError(Exception):
    """Anything that dunnage can explain. It holds one problem or several."""

    def __init__(
        self, summary: str, *, detail: str = "", remedy: str = "", location: Location | None = None
    ) -> None:
        super().__init__(summary)
        self.problems: tuple[Problem, ...] = (Problem(summary, detail, remedy, location),)

    @classmethod
    def of(cls, problems: Iterable[Problem]) -> Self:
        found = tuple(dict.fromkeys(problems))
        error = cls(found[0].summary)
        error.problems = found
        return error

    def about(self, *, node: str | None = None, location: Location | None = None) -> DunnageError:
        """The same problems, with the node and place that a caller knows, where they have none."""
        return (Interrupted if isinstance(self, Interrupted) else DunnageError).of(
            replace(each, node=each.node or node, location=each.location or location)
            for each in self.problems
        )

    def __str__(self) -> str:
        return "\n".join(map(str, self.problems))


class Interrupted(DunnageError):
    """The user asked to stop, and the work has stopped."""


@contextmanager
def blaming(place: Location | None) -> Iterator[None]:
    """Add this location to an error that has none."""
    try:
        yield
    except DunnageError as error:
        raise error.about(location=place) from error


def from_os_error(error: OSError) -> DunnageError:
    """Turn an OSError, such as a full disk, into an error with a remedy."""
    full = error.errno in (errno.ENOSPC, errno.EDQUOT)
    place = error.filename2 or error.filename
    return DunnageError(
        f"{error.strerror or error}: {place}" if place else str(error.strerror or error),
        remedy="Free some space, or point DUNNAGE_HOME, DUNNAGE_CACHE or --tmpdir at another disk."
        if full
        else "Check the path and its permissions, and run the command again.",
    )


def raise_errors(problems: Iterable[Problem]) -> None:
    """Raise all the errors among `problems` together, if there are any."""
    if errors := [problem for problem in problems if problem.severity == "error"]:
        raise DunnageError.of(errors)


def suggest(word: str, known: Iterable[str], *, noun: str = "choices") -> str:
    """The remedy for a name that matches nothing: its nearest neighbour, or the choices."""
    choices = sorted(set(known))
    by_folded_case = {choice.lower(): choice for choice in choices}
    if close := difflib.get_close_matches(word.lower(), by_folded_case, n=1, cutoff=0.7):
        return f"Did you mean '{by_folded_case[close[0]]}'?"
    if not choices:
        return f"There are no {noun}."
    more = f" and {len(choices) - 20} more" if len(choices) > 20 else ""
    return f"The {noun} are: {', '.join(choices[:20])}{more}."
