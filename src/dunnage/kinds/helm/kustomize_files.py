"""The local files that a kustomization reads, which reach the package through what it builds."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dunnage import disk
from dunnage.cluster.documents import load_documents
from dunnage.cluster.objects import dig
from dunnage.disk import real_parent
from dunnage.errors import DunnageError, Location, Problem
from dunnage.kinds.helm.empty_manifests import empty_problem
from dunnage.sources.walker import Walker

_NAMES = ("kustomization.yaml", "kustomization.yml", "Kustomization")
_PLUGINS = ("generators", "transformers", "validators")
_LISTS = ("resources", "bases", "components", "crds", "configurations", "patchesStrategicMerge")
_ENTRIES = ("patches", "patchesJson6902", "replacements", "configMapGenerator", "secretGenerator")


def kustomization_problems(walker: Walker, location: Location) -> Iterator[Problem]:
    """Check the files that the kustomization in the walker's root reads, and no others."""
    if problem := walker.root_problem(location):
        yield problem
        return
    for path, key in sorted(_read_by(walker.root).items()):
        if reason := walker.reason(path):
            summary = f"the kustomization reads {walker.show(path)}, which is not packed: {reason}"
            yield Problem(summary, "", "Remove it there, or stop excluding it.", location)
        elif problem := walker.secret_problem(path, location):
            yield problem
        elif key == "resources" and path.is_file() and os.access(path, os.R_OK):
            yield from filter(None, [empty_problem(path.read_bytes(), walker.show(path), location)])


def _read_by(folder: Path) -> dict[Path, str]:
    """Each file and directory, with the key that names it."""
    found: dict[Path, str] = {}
    pending = [(folder, "")]
    while pending:
        path, key = pending.pop()
        if path in found or not os.path.exists(path):  # noqa: PTH110
            continue
        found[path] = key
        if path.is_dir():
            pending += ((path / name, "") for name in _NAMES)
        elif key in _PLUGINS or path.name in _NAMES:
            for data in _documents(path):
                pending += ((real_parent(path.parent / name), by) for by, name in _paths_in(data))
    return found


def _documents(file: Path) -> list[Any]:
    try:
        return list(load_documents(disk.read_text(file), file.name))
    except DunnageError:
        return []  # kustomize says what is wrong with it


def _paths_in(data: Any) -> Iterator[tuple[str, str]]:
    entries = [data, dig(data, "openapi")]
    for key in _ENTRIES:
        entries += listed if isinstance(listed := dig(data, key), list) else ()
    for key in (*_LISTS, *_PLUGINS):
        yield from ((key, name) for name in _texts(dig(data, key)))
    for entry in entries:
        for key in ("path", "paths", "env", "envs"):
            yield from ((key, name) for name in _texts(dig(entry, key)))
        yield from (("files", each.split("=", 1)[-1]) for each in _texts(dig(entry, "files")))


def _texts(value: Any) -> list[str]:
    """Without patches and plugins that are written inline."""
    values = value if isinstance(value, list) else [value]
    return [v for v in values if isinstance(v, str) and v and not {"\n", "\0"} & set(v)]
