"""dunnage, plugins and all that they require, from the running installation. No index is asked."""

from __future__ import annotations

import csv
import io
import json
import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from importlib import metadata, util
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from dunnage.archive.content_store import Blob, ContentStore
from dunnage.errors import DunnageError
from dunnage.sources.downloads import local_path

_UNUSED = re.compile(r"(.*/)?__pycache__/.*|.*\.(pyc|pyi|pyx|pxd|pth)")
_OF_THIS_MACHINE = {"RECORD", "INSTALLER", "REQUESTED", "direct_url.json", "uv_cache.json"}
_REINSTALL = "Install dunnage with pip in a virtual environment, and build the kit from there."

Distributions = dict[str, metadata.Distribution]
"""By canonical name."""


def required_by(roots: Sequence[str], given: Mapping[str, metadata.Distribution]) -> Distributions:
    """Return `roots` and their dependencies. One in `given` replaces the installed one."""
    found: Distributions = {}
    seen = set()
    pending = [(Requirement(name), "the kit") for name in roots]
    while pending:
        wanted, by = pending.pop()
        name = canonicalize_name(wanted.name)
        found[name] = each = found.get(name) or given.get(name) or _installed(wanted, by)
        if not wanted.specifier.contains(each.version, prereleases=True):
            raise DunnageError(
                f"{by} needs {wanted.name}{wanted.specifier}, and {each.version} is installed",
                remedy="Install a version that fits beside dunnage, and build the kit again.",
            )
        for extra in sorted({"", *wanted.extras}):
            if (name, extra) not in seen:
                seen.add((name, extra))
                pending += [
                    (need, each.name)
                    for need in map(Requirement, _requirements(each))
                    if not need.marker or need.marker.evaluate({"extra": extra})
                ]
    return dict(sorted(found.items()))


def _installed(wanted: Requirement, by: str) -> metadata.Distribution:
    try:
        return metadata.distribution(wanted.name)
    except metadata.PackageNotFoundError:
        raise DunnageError(
            f"{by} needs {wanted.name}, which is not installed",
            remedy="Install it in dunnage's Python environment, or give its wheel with --plugin.",
        ) from None


def _requirements(distribution: metadata.Distribution) -> list[str]:
    """Return its requirements. For an editable install, pyproject.toml is more current."""
    declared = distribution.requires or []
    if (checkout := _checkout_of(distribution)) and (checkout / "pyproject.toml").is_file():
        project = tomllib.loads((checkout / "pyproject.toml").read_text("utf-8")).get("project", {})
        if "dependencies" in project:
            return [*project["dependencies"], *(each for each in declared if "extra ==" in each)]
    return declared


def _checkout_of(distribution: metadata.Distribution) -> Path | None:
    origin: dict[str, Any] = json.loads(distribution.read_text("direct_url.json") or "{}")
    return local_path(origin["url"]) if origin.get("dir_info", {}).get("editable") else None


def files_of(distribution: metadata.Distribution, content: ContentStore) -> dict[str, Blob]:
    """Return its files relative to `site-packages`, without traces of this machine."""
    if distribution.read_text("RECORD") is None:
        raise DunnageError(
            f"{distribution.name} was installed with no list of its files", remedy=_REINSTALL
        )
    listed = [each for each in distribution.files or () if each.parts[0] not in ("..", "/")]
    info = next(each.parts[0] for each in listed if each.parts[0].endswith(".dist-info"))
    editable = _checkout_of(distribution) is not None
    paths = {
        each.as_posix(): Path(str(each.locate()))
        for each in listed
        if (each.name not in _OF_THIS_MACHINE if each.parts[0] == info else not editable)
    }
    if editable:
        paths |= dict(_editable_files(distribution))
    files = {
        name: content.add_file(path)
        for name, path in sorted(paths.items())
        if not _UNUSED.fullmatch(name)
    }
    if editable:
        files[f"{info}/METADATA"] = content.add_bytes(_current_metadata(distribution).encode())
    record = io.StringIO()
    csv.writer(record).writerows((name, "", "") for name in (*files, f"{info}/RECORD"))
    return files | {f"{info}/RECORD": content.add_bytes(record.getvalue().encode())}


def _current_metadata(distribution: metadata.Distribution) -> str:
    head, _, description = (distribution.read_text("METADATA") or "").partition("\n\n")
    lines = [line for line in head.splitlines() if not line.startswith("Requires-Dist:")]
    lines += [f"Requires-Dist: {each}" for each in _requirements(distribution)]
    return "\n".join([*lines, "", description])


def _editable_files(distribution: metadata.Distribution) -> Iterator[tuple[str, Path]]:
    """Find an editable install's files by import, since its RECORD does not list them."""
    names = {
        canonicalize_name(distribution.name).replace("-", "_"),
        *(distribution.read_text("top_level.txt") or "").split(),
        *(entry.module.partition(".")[0] for entry in distribution.entry_points),
    }
    specs = [spec for name in sorted(names) if (spec := util.find_spec(name))]
    if not specs:
        raise DunnageError(
            f"cannot find the code of the editable {distribution.name}",
            remedy="Install it without --editable, or give its wheel with --plugin.",
        )
    for spec in specs:
        if spec.origin and not spec.submodule_search_locations:
            yield Path(spec.origin).name, Path(spec.origin)
        for folder in map(Path, spec.submodule_search_locations or ()):
            for path in folder.rglob("*"):
                inner = path.relative_to(folder).as_posix()
                if path.is_file() and "/." not in f"/{inner}":
                    yield f"{spec.name}/{inner}", path
