"""Moving the sources of a skeleton's component into Zarf's layout."""

from __future__ import annotations

import fnmatch
import os
import re
import shutil
import tempfile
from functools import partial
from pathlib import Path

from dunnage.definition.located_tree import LocatedTree
from dunnage.definition.migrations import actions_of
from dunnage.definition.skeleton_places import kustomization_place, source_places
from dunnage.errors import blaming
from dunnage.events import Emit
from dunnage.sources.builtin_tools import helper_for_building
from dunnage.templating.formats import fill_for
from dunnage.templating.kustomize import build_with_tokens, kustomize_command, run_kustomize

_UNSAFE = re.compile(r"(^|/)\.{0,2}(/|$)|###ZARF_PKG_|\\")


def can_move(component: LocatedTree, staged: Path, way: str) -> bool:
    """Whether an import would still pack the same. `staged / way` is the definition's directory."""
    base = staged / way
    sources = [source for source, _ in source_places(component, _tells_format)]
    sources += component.find("manifests.*.kustomizations.*")
    paths = [_below(base, each.text()) for each in sources]
    places = [place for _, place in source_places(component, _tells_format)]
    places += (kustomization_place(manifest, 0) for manifest in component.items("manifests"))
    return (
        all(path.exists() for path in paths)  # else it is remote, generated or templated
        and len(set(places)) == len(places)
        and not any(map(_UNSAFE.search, places))
        and all(_can_build(each) for each in component.items("manifests"))
        and not any(_may_use(each, component, staged, base, paths) for each in _actions(component))
    )


def in_zarfs_layout(component: LocatedTree, base: Path, scratch: Path, emit: Emit) -> Path:
    """Copy the sources below `base` to a new directory, and point `component` at the copies."""
    target = Path(tempfile.mkdtemp(dir=scratch))
    for source, place in list(source_places(component, _tells_format)):
        path = _below(base, source.text())
        (target / place).parent.mkdir(parents=True, exist_ok=True)
        (shutil.copytree if path.is_dir() else shutil.copy)(path, target / place)
        source.value = place
    for manifest in component.items("manifests"):
        for index, source in enumerate(manifest.items("kustomizations")):
            place = kustomization_place(manifest, index)
            (target / place).parent.mkdir(exist_ok=True)
            with blaming(source.location):
                (target / place).write_bytes(_build(manifest, source.text(), base, scratch, emit))
            # Zarf lists it nowhere, so that its importers lose it.
            file = LocatedTree(place, source.location)
            manifest.extend(("files",), LocatedTree([file], source.location))
        manifest.put(("kustomizations",), None)
    for action in _actions(component):  # its directory held none of the sources
        if not _directory_of(action, component).startswith(("/", "~")):
            action.put(("dir",), LocatedTree(".", action.location))
    return target


def _tells_format(source: str, target: str) -> bool:
    """Whether only a file's own name tells how to quote the values of its tokens."""
    return fill_for(target, source) is not fill_for(target)


def _below(base: Path, written: str) -> Path:
    return Path(os.path.normpath(base / written))


def _can_build(manifest: LocatedTree) -> bool:
    """Among `files`, what kustomize built would be taken for a Go template too."""
    return not (manifest.items("kustomizations") and manifest.text("template").lower() == "true")


def _build(manifest: LocatedTree, source: str, base: Path, scratch: Path, emit: Emit) -> bytes:
    command = kustomize_command(
        helper_for_building("kubectl", emit),
        any_directory=manifest.text("kustomizeAllowAnyDirectory").lower() == "true",
        plugins=manifest.text("enableKustomizePlugins").lower() == "true",
    )
    return build_with_tokens(
        _below(base, source), scratch, partial(run_kustomize, command, os.environ, source)
    )


def _actions(component: LocatedTree) -> list[LocatedTree]:
    return list(actions_of(component, ("onCreate",)))


def _directory_of(action: LocatedTree, component: LocatedTree) -> str:
    default = component.text("actions", "onCreate", "defaults", "dir")
    return action.text("dir") if action.get("dir") else default


def _may_use(
    action: LocatedTree, component: LocatedTree, staged: Path, base: Path, sources: list[Path]
) -> bool:
    """Whether an `onCreate` action runs within a source, or may name one of the staged files."""
    directory = _below(base, _directory_of(action, component))
    words = re.findall(r"[\w.*?-]+", action.text("cmd"))
    names = {each.name for each in staged.rglob("*")}
    return any(map(directory.is_relative_to, sources)) or any(
        fnmatch.filter(names, word) for word in words
    )
