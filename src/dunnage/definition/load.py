"""Loading a definition: its imports, then its templates, then its schema."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from dunnage import host
from dunnage.definition.definition import Definition
from dunnage.definition.document import Document, read_document
from dunnage.definition.imports import Composer, FetchSkeleton
from dunnage.definition.locate import find_definition
from dunnage.definition.located_tree import LocatedTree
from dunnage.definition.migrations import migrate
from dunnage.definition.models import Package
from dunnage.definition.schema import WithPlugins, validate
from dunnage.definition.templates import AskTemplate, fill_templates
from dunnage.definition.unsupported import refusal
from dunnage.errors import DunnageError, Problem, raise_errors, suggest


def load_definition(
    path: Path,
    *,
    blocks: Mapping[str, Any],
    templates: Mapping[str, str],
    flavor: str = "",
    architecture: str = "",
    ask: AskTemplate | None = None,
    fetch: FetchSkeleton | None = None,
) -> Definition:
    """In Zarf's order: choose the components, import, and then fill in templates."""
    _check_variant(flavor, architecture)
    tree = _read(path)
    top = tree.location
    if architecture and tree.get("metadata"):
        tree.put(("metadata", "architecture"), LocatedTree(architecture, top))
    tree.put(("build",), LocatedTree({"flavor": LocatedTree(flavor, top)}, top))
    flavors = {each.text() for each in tree.find("components.*.only.flavor")}
    was_empty = not tree.items("components")
    if named := tree.get("metadata", "architecture"):
        architecture = str(
            fill_templates(named.document(), templates, host.architecture(), ask).data
        )
    composer = Composer(architecture or host.architecture(), flavor, _read, fetch)
    schemas = tuple((each.text(), each.location) for each in composer.compose(tree))
    choices = suggest(flavor, flavors, noun="flavors")
    if not was_empty and not tree.items("components"):
        raise DunnageError(
            f"no component is for {composer.architecture} and "
            + (f"the flavor {flavor}" if flavor else "no flavor"),
            remedy=f"Choose with --flavor or --architecture. {choices}",
            location=tree.entries["components"].location,
        )
    warnings = composer.warnings
    if flavor and not any(each.text() == flavor for each in tree.find("components.*.only.flavor")):
        warnings.append(
            Problem(f"no component has the flavor {flavor}", "", choices, top, "warning")
        )
    document = fill_templates(tree.document(), templates, composer.architecture, ask)
    definition = parse_definition(document, blocks=blocks, folder=Path(top.file).parent.resolve())
    return replace(
        definition,
        document=replace(definition.document, templated=document.templated),
        warnings=tuple(dict.fromkeys(warnings)),
        imported_schemas=schemas,
    )


def compose_definition(
    path: Path, flavor: str, architecture: str, fetch: FetchSkeleton
) -> LocatedTree:
    """With its imports resolved, and its templates left for whoever imports it."""
    _check_variant(flavor, architecture)
    tree = _read(path)
    architecture = architecture or tree.text("metadata", "architecture") or host.architecture()
    Composer(architecture, flavor, _read, fetch).compose(tree)
    if not (tree.text("metadata", "name") and tree.items("components")):
        raise DunnageError(
            f"the definition needs a metadata.name, and a component for {architecture}",
            remedy="Check it, and --flavor and --architecture.",
            location=tree.location,
        )
    return tree


def _read(path: Path) -> LocatedTree:
    document = read_document(find_definition(path))
    _check_outline(document)
    return LocatedTree.of(document)


def _check_variant(flavor: str, architecture: str) -> None:
    if not flavor.isprintable() or {"/", "\\"} & set(flavor):
        raise DunnageError(
            "a flavor becomes part of a file name, so it cannot hold a slash",
            remedy="Check --flavor.",
        )
    if not re.fullmatch(r"[a-z0-9]*", architecture) or architecture in ("aarch64", "x64"):
        raise DunnageError(
            f"'{architecture}' is not an architecture", remedy="Write amd64 or arm64."
        )


def parse_definition(
    document: Document, *, blocks: Mapping[str, Any], folder: Path = Path()
) -> Definition:
    """`blocks` gives each kind's settings model by its key. All problems are raised together."""
    _check_outline(document)
    tree = LocatedTree.of(document)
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
                for key in kinds_among(component, blocks):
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
        raise refusal("definitions in zarf.dev/v1beta1", document.locate("apiVersion"))


def kinds_among(keys: Collection[str], blocks: Mapping[str, Any]) -> list[str]:
    """In the order of `blocks`. Listing those would search every distribution for plugins."""
    usual = blocks.built_in if isinstance(blocks, WithPlugins) else blocks
    added = sorted(key for key in keys if key not in usual and key in blocks)
    return [*(key for key in usual if key in keys), *added]
