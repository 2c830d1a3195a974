"""Finding a definition, and taking it through its schema."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from dunnage import host
from dunnage.definition.definition import Definition
from dunnage.definition.document import Document, read_document
from dunnage.definition.migrations import migrate
from dunnage.definition.models import Package
from dunnage.definition.schema import validate
from dunnage.definition.templates import fill_templates
from dunnage.definition.tree import Tree
from dunnage.errors import DunnageError, Problem, raise_errors

FILE_NAMES = ("dunnage.yaml", "zarf.yaml")


def is_definition(path: Path) -> bool:
    return path.is_dir() or path.suffix in (".yaml", ".yml")


def find_definition(path: Path) -> Path:
    """`path` is the file itself, or its folder."""
    if path.is_file():
        return path
    if not path.is_dir():
        raise DunnageError(
            f"{path} does not exist", remedy="Name the folder that holds dunnage.yaml."
        )
    for name in FILE_NAMES:
        if (path / name).exists():
            return path / name
    near = [file.name for name in FILE_NAMES if (file := path / f"{name[:-5]}.yml").exists()]
    raise DunnageError(
        f"there is no dunnage.yaml or zarf.yaml in {path.resolve()}",
        remedy=f"Rename {near[0]} to end in .yaml." if near else "Name the folder that holds one.",
    )


def load_definition(
    path: Path, *, blocks: Mapping[str, Any], templates: Mapping[str, str]
) -> Definition:
    file = find_definition(path)
    document = read_document(file)
    metadata = document.data.get("metadata") if isinstance(document.data, dict) else None
    named = metadata.get("architecture") if isinstance(metadata, dict) else None
    document = fill_templates(document, templates, str(named or host.architecture()))
    return parse_definition(document, blocks=blocks, folder=file.parent.resolve())


def parse_definition(
    document: Document, *, blocks: Mapping[str, Any], folder: Path = Path()
) -> Definition:
    """`blocks` gives each kind's settings model by its key. All problems are raised together."""
    _check_outline(document)
    tree = Tree.of(document)
    warnings = tuple(migrate(tree))
    document = tree.document()
    data = document.data
    problems: list[Problem] = []
    settings: list[dict[str, Any]] = []
    if isinstance(components := data.get("components"), list):
        plain = []
        for index, component in enumerate(components):
            settings.append({})
            if isinstance(component, dict):
                for key in (key for key in blocks if key in component):
                    at = ("components", index, key)
                    if component[key] is not None:
                        block, found = validate(blocks[key], component[key], document, at, blocks)
                        settings[-1][key] = block
                        problems += found
                component = {key: value for key, value in component.items() if key not in blocks}
            plain.append(component)
        data = data | {"components": plain}
    package, found = validate(Package, data, document, (), blocks)
    raise_errors(in_file_order(found + problems))
    names = [component.name for component in package.components]
    return Definition(package, document, dict(zip(names, settings, strict=True)), folder, warnings)


def in_file_order(problems: list[Problem]) -> list[Problem]:
    def place(problem: Problem) -> tuple[str, int]:
        location = problem.location
        return (location.file, location.line or 0) if location else ("", 0)

    return sorted(problems, key=place)


def _check_outline(document: Document) -> None:
    data = document.data
    if not isinstance(data, dict):
        raise DunnageError(
            "the definition is empty" if data is None else "this is not a package definition",
            remedy="A definition has the keys 'kind: ZarfPackageConfig', 'metadata' and "
            "'components'.",
            location=document.locate(),
        )
    if data.get("apiVersion") == "zarf.dev/v1beta1":
        raise DunnageError(
            "dunnage does not support definitions in zarf.dev/v1beta1",
            remedy="Write it as zarf.dev/v1alpha1.",
            location=document.locate("apiVersion"),
        )
    if data.get("kind") == "ZarfInitConfig":
        raise DunnageError(
            "dunnage does not support Zarf's init packages",
            remedy="Use `zarf init` for this one.",
            location=document.locate("kind"),
        )
