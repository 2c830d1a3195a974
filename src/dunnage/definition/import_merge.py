"""Merging an importing component over the one that it imports, by Zarf's rules."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator
from pathlib import Path

from dunnage.definition.located_tree import LocatedTree
from dunnage.definition.migrations import PHASES, actions_of
from dunnage.definition.tolerated import ToleratedByZarf
from dunnage.errors import DunnageError, Problem

_IN_COMPONENT = (
    "files.*.source",
    "imageArchives.*.path",
    "charts.*.localPath",
    "charts.*.valuesFiles.*",
    "charts.*.templatedValuesFiles.*",
    "charts.*.patches.*.path",
    "manifests.*.files.*",
    "manifests.*.patches.*.path",
    "dataInjections.*.source",
    "preflight.*.upload.*.source",
    *(
        f"actions.{phase}.{name}.*.upload.*.source"
        for phase in ("onDeploy", "onRemove")
        for name in ("before", "after", "onSuccess", "onFailure")
    ),
    "package.source",
    "package.key",
    "package.keyless.trustedRoot",
    "package.overrides.*.*.valuesFiles.*",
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
    """`way` leads from the importer's directory to `folder`, which is the imported file's."""
    paths, roots = _plain_paths(package, component, folder), _local_roots(component, folder)
    rebase_paths(component, paths, way)
    for root in roots:
        moved = joined(way, root.text())
        root.value = moved if moved.startswith(("/", "../", "~")) else f"./{moved}"


def rebase_paths(component: LocatedTree, paths: list[LocatedTree], way: str) -> None:
    """Put `way` before `paths`, and before the directory of each `onCreate` action."""
    default = component.text("actions", "onCreate", "defaults", "dir")
    for action in actions_of(component, ("onCreate",)):
        place = action.get("dir") or LocatedTree(default, action.location)
        place.value = place.value or "."
        action.put(("dir",), place)
        paths = [*paths, place]
    for path in paths:
        if path.text():
            path.value = joined(way, path.text())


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
        # The root module is searched before the definition's directory.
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


_IMPORTERS_ALONE = (
    *(("name",), ("default",), ("required",), ("group",), ("movedFrom",)),
    *(("actions", phase, "defaults") for phase in PHASES),
)
_OVERRIDABLE = {
    "charts": {
        *("namespace", "releaseName", "version", "url"),
        *("valuesFiles", "templatedValuesFiles", "variables", "values", "patches"),
    },
    "manifests": {"namespace", "files", "kustomizations", "patches"},
}
# A mixture of two of these would be neither.
_REPLACED_WHOLE = {("needs",), ("terraform", "engine"), ("package", "components")}
_REPLACED_WHOLE |= {("terragrunt", "engine"), ("terragrunt", "binary")}
_USERS_DATA = {("inputs",), ("terraform", "env"), ("terraform", "backend", "config")}
_USERS_DATA |= {("terragrunt", "env")}


def merge_into(imported: LocatedTree, importer: LocatedTree) -> list[Problem]:
    """Returns warnings, about what the importer says to no effect."""
    local_os = importer.get("only", "localOS")
    if local_os and local_os.text() and imported.text("only", "localOS"):
        raise DunnageError(
            "'only.localOS' is set both here and in the imported component",
            remedy="Keep one of them.",
            location=local_os.location,
        )
    for path in _IMPORTERS_ALONE:
        imported.put(path, None)
    backend = ("terraform", "backend")
    if importer.text(*backend, "type") not in ("", imported.text(*backend, "type")):
        imported.put(backend, None)
    warnings: list[Problem] = []
    for key, given in importer.entries.items():
        if key == "stateAccess":
            warnings += _without_effect(key, given, imported, "component")
        elif key in _OVERRIDABLE and isinstance(given.value, list):
            for entry in given.value:
                warnings += _merge_named(imported, key, entry)
        else:
            _overlay(imported, given, (key,))
    imported.location = importer.location
    return warnings


def _overlay(holder: LocatedTree, given: LocatedTree, path: tuple[str, ...]) -> None:
    """Lists are appended, mappings merge, and anything else is replaced unless it is empty."""
    key = path[-1]
    own = holder.get(key)
    is_data = path[:-1] in _USERS_DATA
    in_values = path[:2] == ("package", "values")
    if given.value in (None, "") and not (is_data or in_values):
        return
    whole = is_data or path in _REPLACED_WHOLE
    if own is None or whole or type(own.value) is not type(given.value):
        holder.put((key,), given)
    elif isinstance(given.value, dict):
        for name, each in given.value.items():
            _overlay(own, each, (*path, name))
    elif isinstance(given.value, list) and not in_values:
        own.value += given.value
    else:
        holder.put((key,), given)


def _merge_named(imported: LocatedTree, key: str, entry: LocatedTree) -> Iterator[Problem]:
    namesakes = [each for each in imported.items(key) if each.text("name") == entry.text("name")]
    if not namesakes:
        imported.extend((key,), LocatedTree([entry], entry.location))
        return
    for name, given in entry.entries.items():
        if name in _OVERRIDABLE[key]:
            _overlay(namesakes[0], given, (key, name))
        elif not name.startswith("x-"):
            yield from _without_effect(name, given, namesakes[0], key.removesuffix("s"))


def _without_effect(
    key: str, given: LocatedTree, imported: LocatedTree, noun: str
) -> Iterator[Problem]:
    own = imported.get(key)
    if given.value and (own is None or own.document().data != given.document().data):
        yield ToleratedByZarf(
            f"'{key}' has no effect here: as in Zarf, the imported {noun} alone decides it",
            remedy=f"Set it in the imported {noun}, at {imported.location}.",
            location=given.location,
            severity="warning",
        )
