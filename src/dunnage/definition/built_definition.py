"""The definition inside an archive, which may come from a newer Zarf than dunnage knows."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from dunnage.definition.definition import Definition
from dunnage.definition.document import Document, KeyPath, parse_documents
from dunnage.definition.load import parse_definition
from dunnage.definition.located_tree import LocatedTree
from dunnage.definition.migrations import migrate
from dunnage.definition.models import Package
from dunnage.definition.schema import dotted, unknown_keys
from dunnage.errors import DunnageError, Problem


def built_document(text: str, name: str) -> Document:
    """Zarf writes a newer format after the same package in v1alpha1."""
    documents = parse_documents(text, name) or [Document(name, None, {})]
    ours = [
        each
        for each in documents
        if isinstance(each.data, dict)
        and each.data.get("apiVersion") in (None, "zarf.dev/v1alpha1")
    ]
    if len(ours) > 1:
        raise DunnageError(
            f"the package's {name} holds {len(ours)} definitions",
            remedy="Do not use this package. Get a fresh copy from its author.",
        )
    return (ours or documents)[0]


def built_data(definition: bytes) -> dict[str, Any]:
    """Read it as plain data, for commands that move a package without deploying it."""
    data = built_document(definition.decode(errors="replace"), "zarf.yaml").data
    match data:
        case {"metadata": {"name": _}, "build": dict()}:
            return dict(data)
    raise DunnageError(
        "the package's zarf.yaml has no metadata.name or no build",
        remedy="Do not use this package. Get a fresh copy from its author.",
    )


def parse_foreign(document: Document, *, blocks: Mapping[str, Any]) -> Definition:
    """Zarf marks with `versionRequirements` the keys that must not be skipped, and skips others."""
    tree = LocatedTree.of(document)
    migrate(tree)
    document = tree.document()
    warnings = []
    for path in dict.fromkeys(_unknown(document.data, blocks)):
        holder = document.data
        for part in path[:-1]:
            holder = holder[part]
        if holder.pop(path[-1], None) and path[0] != "build":
            warnings.append(
                Problem(
                    f"dunnage does not know the package's key {dotted(path)}, and skips it",
                    remedy="Check what it means to the version of Zarf that built the package.",
                    location=document.locate(*path),
                    severity="warning",
                )
            )
    return replace(parse_definition(document, blocks=blocks), warnings=tuple(warnings))


def _unknown(data: Any, blocks: Mapping[str, Any]) -> Iterator[KeyPath]:
    for path in unknown_keys(Package, data):
        if len(path) == 3 and path[0] == "components" and (model := blocks.get(str(path[2]))):
            block = data["components"][path[1]][path[2]]
            yield from ((*path, *below) for below in unknown_keys(model, block))
        else:
            yield path
