"""The words of a command or script that may be paths."""

from __future__ import annotations

import glob
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from dunnage import limits
from dunnage.disk import exists
from dunnage.hcl.values import GAP

_COMMENT = re.compile(r"(?:^|\s)#.*")
_WRITTEN = re.compile(r"(?:>>?|\btee\s(?:-a\s)?|\brm\s(?:-\w+\s)*)\s*[^\s;|&]+")
# These lead away from the code, so a path that starts with one is not beside it.
_ELSEWHERE = re.compile(r"\$\{?(?:HOME|TMP|TMPDIR|XDG_\w+)\b\}?")
_VARIABLE = re.compile(r"\$\{[^}]*\}|\$\w+")
_WORD = re.compile(r"[^\s;|&<>()=,\[\]{}`@]+")
_QUOTED_WITH_SPACES = re.compile(r"\"([^\"()]* [^\"()]*)\"|'([^'()]* [^'()]*)'")
_LONGEST_PATH = 1000
_MOST_MATCHES = 10_000


def code_lines(text: str) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(text.split("\n"), 1):
        if code := _COMMENT.sub("", line).strip():
            yield number, code


def path_words(line: str) -> Iterator[str]:
    """A word that starts with a shell variable or a `$(…)` starts with GAP and a slash."""
    line = _VARIABLE.sub(GAP, _ELSEWHERE.sub("/", _WRITTEN.sub(" ", line)))
    spaced = [double or single for double, single in _QUOTED_WITH_SPACES.findall(line)]
    bare = re.sub(r"[\"']", "", line).replace(")/", f") {GAP}/")
    yield from (word for word in (*_WORD.findall(bare), *spaced) if could_be_path(word))


def could_be_path(word: str) -> bool:
    if len(word) > _LONGEST_PATH or "\n" in word or "://" in word or word.startswith(("/", "~")):
        return False
    return "/" in word or "." in word


def matches(base: Path, pattern: str) -> list[str]:
    """What exists at `pattern`, which may hold GAP or `*`, spelled from `base`."""
    if GAP not in pattern and "*" not in pattern:
        return [pattern] if exists(base / pattern) else []
    wild = re.sub(f"[*{GAP}]+", "*", re.sub(r"[?[]", r"[\g<0>]", pattern))
    return sorted(islice(glob.iglob(wild, root_dir=base), _MOST_MATCHES))  # noqa: PTH207


def fileset_matches(base: Path, pattern: str) -> list[str]:
    """The same for the patterns of `fileset`, which have `**` and `{a,b}`."""
    found: list[str] = []
    pending = [pattern]
    for _ in range(_MOST_MATCHES):
        if choice := re.search(r"\{([^{}]*)\}", pattern := pending.pop()):
            before, after = pattern[: choice.start()], pattern[choice.end() :]
            pending += (before + option + after for option in reversed(choice[1].split(",")))
        else:
            found += _globbed(base, pattern)
        if not pending:
            return found
    raise limits.over_limit("a pattern of `fileset`", f"has over {_MOST_MATCHES:,} alternatives")


def _globbed(base: Path, pattern: str) -> list[str]:
    wild = re.sub(f"{GAP}+", "*", pattern)
    found = glob.iglob(wild, root_dir=base, recursive=True, include_hidden=True)  # noqa: PTH207
    return sorted(islice(found, _MOST_MATCHES))
