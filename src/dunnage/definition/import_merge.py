"""Merging an importing component over the one that it imports, by Zarf's rules."""

from __future__ import annotations

from collections.abc import Iterator

from dunnage.definition.located_tree import LocatedTree
from dunnage.definition.migrations import PHASES
from dunnage.definition.tolerated import ToleratedByZarf
from dunnage.errors import DunnageError, Problem

_IMPORTERS_ALONE = (
    *(("name",), ("default",), ("required",), ("group",), ("movedFrom",)),
    *(("actions", phase, "defaults") for phase in PHASES),
)
_OVERRIDABLE = {
    "charts": {
        *("namespace", "releaseName", "version", "url"),
        *("valuesFiles", "templatedValuesFiles", "variables", "values"),
    },
    "manifests": {"namespace", "files", "kustomizations"},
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
