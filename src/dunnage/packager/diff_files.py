"""The files in which two tars differ, looking into the chart archives among them too."""

from __future__ import annotations

import hashlib
import io
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO

from dunnage.archive import extract
from dunnage.archive.content_store import chunks_of
from dunnage.errors import DunnageError

LONGEST_TEXT = 2 << 20
_LARGEST_INNER, _DEEPEST = 100 << 20, 5
# The names that change with the content: a digest, or an archive's version.
_CHANGING = re.compile(r"(?<![^/])[0-9a-f]{64}(?=/)|-v?\d+\.\d[\w.+-]*(?=\.tgz/)")


@dataclass(frozen=True)
class File:
    name: str
    facts: str
    """Its digest and its mode, or what it is if it is no regular file."""
    text: str | None = None
    """None if it is binary or too long, or was not asked for."""


Pair = tuple[File | None, File | None]
"""A file in the old tar and in the new one."""


def text_of(data: bytes) -> str | None:
    with suppress(UnicodeDecodeError):
        return None if b"\0" in data or len(data) > LONGEST_TEXT else data.decode()
    return None


def differing_files(old: Path | None, new: Path | None, label: str) -> list[Pair]:
    """Each tar is read twice, so that only the texts that differ are held in memory."""
    before, after = (_files(each, label, ()) for each in (old, new))
    pairs = [(before.get(a), after.get(b)) for a, b in _paired(before, after)]
    differing = [(a, b) for a, b in pairs if not (a and b and a.facts == b.facts)]
    moved = [(a, b) for a, b in pairs if a and b and a.name != b.name and a.facts == b.facts]
    pairs = [*differing, *_telling_of_their_move(moved, differing)]
    before = _files(old, label, {a.name for a, b in pairs if a and b})
    after = _files(new, label, {b.name for _, b in pairs if b})
    return [(a and before[a.name], b and after[b.name]) for a, b in pairs]


def _telling_of_their_move(moved: Sequence[Pair], listed: Sequence[Pair]) -> Iterator[Pair]:
    """One unchanged file for each renamed directory or archive of which nothing else is listed."""

    def new_places(pair: Pair) -> set[str]:
        name = f"{pair[1].name}/" if pair[1] else ""
        return {name[: each.end()] for each in _CHANGING.finditer(name)}

    told = {place for pair in listed for place in new_places(pair)}
    for pair in moved:
        if new_places(pair) - told:
            told |= new_places(pair)
            yield pair


def _files(tar: Path | None, label: str, wanted: Collection[str]) -> dict[str, File]:
    if tar is None:
        return {}
    with extract.open_archive(tar, label) as stream:
        found = {each.name: each for each in _walk(stream, "", wanted, extract.SizeBudget())}
    parents = {name.rpartition("/")[0] for name in found}
    return {n: each for n, each in found.items() if each.facts != "folder" or n not in parents}


def _walk(
    stream: IO[bytes], prefix: str, wanted: Collection[str], budget: extract.SizeBudget
) -> Iterator[File]:
    for member in extract.tar_members(stream, budget):
        name = prefix + member.name.removeprefix("./").rstrip("/")
        if not member.stream:
            yield File(name, f"{member.kind} to {member.link}" if member.link else member.kind)
            continue
        is_archive = name.endswith(".tgz") and prefix.count(".tgz/") < _DEEPEST
        keeps = member.size <= (_LARGEST_INNER if is_archive else LONGEST_TEXT)
        digest, chunks = hashlib.sha256(), []
        for chunk in chunks_of(member.stream):
            digest.update(chunk)
            chunks += [chunk] * keeps
        data = b"".join(chunks)
        file = File(name, f"sha256:{digest.hexdigest()}, mode {member.mode & 0o7777:o}")
        yield replace(file, text=text_of(data)) if keeps and name in wanted else file
        if is_archive and keeps:
            with suppress(*extract.DAMAGE, OSError, DunnageError):  # then it is listed as a whole
                yield from list(_walk(io.BytesIO(data), f"{name}/", wanted, budget))


def _paired(before: Mapping[str, File], after: Mapping[str, File]) -> list[tuple[str, str]]:
    """Each name of either side, with the name that it has on the other, or would have."""
    renamed: dict[str, str] = {}
    for _ in range(_DEEPEST):
        now = {renamed.get(name, name): name for name in before}
        gone = _by_directory({n: before[old] for n, old in now.items() if n not in after})
        come = _by_directory({n: each for n, each in after.items() if n not in now})
        alike = sorted(
            (-len(own.keys() & other.keys()) - len(own.items() & other.items()), one, two)
            for one, own in gone.items()
            for two, other in come.items()
            if one != two and _CHANGING.sub("", one) == _CHANGING.sub("", two)
        )
        for score, one, two in alike:
            if score and one in gone and two in come:
                del come[two]
                renamed |= {
                    now[(one + rest).rstrip("/")]: (two + rest).rstrip("/")
                    for rest in gone.pop(one)
                }
    pairs = {name: renamed.get(name, name) for name in before}
    taken = set(pairs.values())
    added = [("", name) for name in after if name not in taken]
    return sorted([*pairs.items(), *added], key=lambda pair: pair[1])


def _by_directory(files: Mapping[str, File]) -> dict[str, dict[str, str]]:
    """The facts of the files below each directory or archive whose name changes with them."""
    found: dict[str, dict[str, str]] = defaultdict(dict)
    for name, file in files.items():
        if changing := _CHANGING.search(f"{name}/"):
            end = f"{name}/".index("/", changing.end()) + 1
            found[f"{name}/"[:end]][name[end:]] = file.facts
    return found
