"""Making an imported file's paths start from the folder of the file that imports it."""

from __future__ import annotations

import posixpath
import re
from pathlib import Path

from dunnage.definition.located_tree import LocatedTree
from dunnage.definition.migrations import actions_of

_IN_COMPONENT = (
    "files.*.source",
    "imageArchives.*.path",
    "charts.*.localPath",
    "charts.*.valuesFiles.*",
    "charts.*.templatedValuesFiles.*",
    "manifests.*.files.*",
    "dataInjections.*.source",
    "preflight.*.upload.*.source",
    *(
        f"actions.{phase}.{name}.*.upload.*.source"
        for phase in ("onDeploy", "onRemove")
        for name in ("before", "after", "onSuccess", "onFailure")
    ),
    "package.source",
    "package.key",
    "terraform.engine.source",
    "terraform.include.*",
    "terraform.workspaceFiles.*.source",
    "terragrunt.source",
    "terragrunt.binary.source",
    "terragrunt.engine.source",
    "terragrunt.include.*",
)
_IN_PACKAGE = ("values.files.*", "values.schema", "tools.*.source")
NOT_IN_SKELETON = ("values", "components.*.imageArchives")
"""Zarf cannot import these from a skeleton package."""
_MODULE_ADDRESS = re.compile(r"[^./][^/]*(:|\.\w+/).*|[\w-]+/[\w-]+/\w+(//.*)?")


def rebase(package: LocatedTree, component: LocatedTree, way: str, folder: Path) -> None:
    """`way` leads from the importer's folder to `folder`, which is the imported file's."""
    paths, roots = _plain_paths(package, component, folder), _local_roots(component, folder)
    default = component.text("actions", "onCreate", "defaults", "dir")
    for action in actions_of(component, ("onCreate",)):
        place = action.get("dir") or LocatedTree(default, action.location)
        place.value = place.value or "."
        action.put(("dir",), place)
        paths.append(place)
    for path in paths:
        if path.text():
            path.value = joined(way, path.text())
    for root in roots:
        moved = joined(way, root.text())
        root.value = moved if moved.startswith(("/", "../", "~")) else f"./{moved}"


def local_sources(package: LocatedTree, component: LocatedTree, folder: Path) -> list[LocatedTree]:
    """The paths of all that a component takes from this machine."""
    paths = _plain_paths(package, component, folder) + _local_roots(component, folder)
    paths += package.find("engine.source")
    return [each for each in paths if each.text() and "://" not in each.text()]


def has_create_actions(component: LocatedTree) -> bool:
    """Whether the component has `onCreate`, which may create the sources that it names."""
    return bool(component.get("actions", "onCreate"))


def _plain_paths(package: LocatedTree, component: LocatedTree, folder: Path) -> list[LocatedTree]:
    def is_here(path: LocatedTree, below: str = "") -> bool:
        return (folder / below / path.text()).exists()

    root = component.text("terraform", "source")
    return [
        *(path for pattern in _IN_COMPONENT for path in component.find(pattern)),
        *(path for pattern in _IN_PACKAGE for path in package.find(pattern)),
        # These may be remote with no scheme to show it.
        *filter(is_here, component.find("manifests.*.kustomizations.*")),
        *filter(is_here, component.find("providesCluster.init.image")),
        *filter(is_here, component.find("providesCluster.init.*.image")),
        *filter(is_here, package.find("providerMirrors.*")),
        # The root module is searched before the definition's folder.
        *(p for p in component.find("terraform.varFiles.*") if is_here(p) and not is_here(p, root)),
    ]


def _local_roots(component: LocatedTree, folder: Path) -> list[LocatedTree]:
    return [
        each
        for each in component.find("terraform.source")
        if (root := each.text())
        and ((folder / root).exists() or not _MODULE_ADDRESS.fullmatch(root))
    ]


def joined(way: str, path: str) -> str:
    if "://" in path or path.startswith(("/", "~/")):
        return path
    return posixpath.normpath(posixpath.join(way, path))
