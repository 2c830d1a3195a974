"""Finding private keys and credentials in a chart's directory, without running Helm."""

from __future__ import annotations

from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from dunnage import disk
from dunnage.errors import DunnageError, Location, Problem
from dunnage.sources.walker import Walker

_HELM_DEFAULT = "templates/.?*"


def chart_problems(walker: Walker, location: Location) -> Iterator[Problem]:
    """What surely stops `create`. If `.helmignore` may list a file, Helm decides there."""
    if problem := walker.root_problem(location):
        yield problem
        return
    try:
        rules = _helmignore(walker.root)
        entries = list(walker.entries(follow_links=True))
    except (DunnageError, OSError):
        return  # `create` says what is wrong
    for name, path in entries:
        if name.parts and not any(_may_match(rule, name) for rule in rules):
            yield from filter(None, [walker.secret_problem(path, location)])


def _helmignore(chart: Path) -> list[str]:
    file = chart / ".helmignore"
    lines = disk.read_text(file).splitlines() if file.is_file() else []
    return [_HELM_DEFAULT, *(each.strip() for each in lines)]


def _may_match(rule: str, name: Path) -> bool:
    """Helm reads negations, escapes and sets in its own way, so those may match anything."""
    if not rule or rule.startswith("#"):
        return False
    if set(rule) & set("!\\["):
        return True
    texts = (text for each in (name, *name.parents[:-1]) for text in (each.as_posix(), each.name))
    return any(fnmatchcase(text, rule.strip("/")) for text in texts)
