"""Zarf's layout of a skeleton's component, in which a source is named by its place in a list."""

from __future__ import annotations

import posixpath
from collections.abc import Callable, Iterator

from dunnage.definition.located_tree import LocatedTree


def kustomization_place(manifest: LocatedTree, index: int) -> str:
    return f"manifests/kustomization-{manifest.text('name')}-{index}.yaml"


def source_places(
    component: LocatedTree, keeps_name: Callable[[str, str], bool]
) -> Iterator[tuple[LocatedTree, str]]:
    """Each local source but the kustomizations, with its path in Zarf's layout.

    A file gets its target's name, unless it is an archive or `keeps_name(source, target)` holds.
    """
    found: list[tuple[LocatedTree | None, str]] = []
    for index, chart in enumerate(component.items("charts")):
        found.append((chart.get("localPath"), f"charts/{chart.text('name')}-{index}"))
        stem = "-".join(filter(None, (chart.text("name"), chart.text("version"))))
        values = chart.items("valuesFiles") + chart.items("templatedValuesFiles")
        found += ((each, f"values/{stem}-{number}") for number, each in enumerate(values))
    for index, file in enumerate(component.items("files")):
        own, name = _last(file.text("source")), _last(file.text("target"))
        if file.text("extractPath") or keeps_name(own, name):
            name = own
        found.append((file.get("source"), f"files/{index}/{name}"))
    for index, data in enumerate(component.items("dataInjections")):
        found.append((data.get("source"), f"data/{index}/{_last(data.text('target', 'path'))}"))
    for manifest in component.items("manifests"):
        for number, each in enumerate(manifest.items("files")):
            found.append((each, f"manifests/{manifest.text('name')}-{number}.yaml"))
    for source, place in found:
        if source and source.text() and "://" not in source.text():
            yield source, place


def _last(path: str) -> str:
    return posixpath.basename(path.rstrip("/"))
