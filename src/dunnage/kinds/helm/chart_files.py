"""The files of a chart, in its archive or its directory, and the secrets among them."""

from __future__ import annotations

import gzip
import io
import tarfile
from collections.abc import Iterator, Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

from dunnage import disk, limits
from dunnage.archive import errors, extract
from dunnage.errors import DunnageError, Location, Problem
from dunnage.sources.walker import Walker

_LARGEST = 100 << 20  # as in Helm
_LARGEST_WITH_SUBCHARTS = 256 << 20
_DEEPEST = 20
_HELM_DEFAULT = "templates/.?*"


def read_chart(
    archive: bytes, name: str, budget: extract.SizeBudget | None = None
) -> dict[str, bytes]:
    files = {}
    with suppress(*extract.DAMAGE, OSError), errors.naming(name):
        if archive.startswith(b"\x1f\x8b"):
            members = extract.tar_members(
                io.BytesIO(archive), budget or extract.SizeBudget(_LARGEST)
            )
            files = {each.name: each.stream.read() for each in members if each.stream}
    if not any(path.partition("/")[2] == "Chart.yaml" for path in files):
        raise DunnageError(
            f"{name} is not a Helm chart", remedy="Name a chart's directory, or its .tgz archive."
        )
    return files


def with_subcharts(files: Mapping[str, bytes]) -> Iterator[tuple[str, bytes]]:
    """Yield a chart's files, with subchart archives replaced by their files."""
    budget = extract.SizeBudget(_LARGEST_WITH_SUBCHARTS)

    def opened(files: Mapping[str, bytes], depth: int) -> Iterator[tuple[str, bytes]]:
        for path, data in sorted(files.items()):
            folder = path.rpartition("/")[0]
            if path.endswith(".tgz") and folder.endswith("/charts"):
                if depth >= _DEEPEST:
                    raise limits.too_deep(f"the subchart {errors.quoted(path)}", _DEEPEST)
                inner = opened(read_chart(data, path, budget), depth + 1)
                yield from ((f"{folder}/{name}", content) for name, content in inner)
            else:
                yield path, data

    return opened(files, 0)


def write_chart(files: Mapping[str, bytes]) -> bytes:
    """Archive a chart reproducibly, which `helm package` does not promise."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as tar:
        for path, data in sorted(files.items()):
            member = tarfile.TarInfo(path)
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))
    return gzip.compress(buffer.getvalue(), mtime=0)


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
