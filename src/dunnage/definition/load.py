"""Loading a definition: its imports, then its templates, then its schema."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from dunnage import disk, host, limits
from dunnage.definition.definition import Definition
from dunnage.definition.document import Document, parse_documents
from dunnage.definition.imports import Composer, FetchSkeleton
from dunnage.definition.locate import find_definition
from dunnage.definition.located_tree import LocatedTree
from dunnage.definition.migrations import migrate
from dunnage.definition.models import Package
from dunnage.definition.schema import WithPlugins, validate
from dunnage.definition.templates import AskTemplate, fill_templates
from dunnage.errors import DunnageError, Problem, raise_errors, suggest

V1ALPHA1, V1BETA1 = "zarf.dev/v1alpha1", "zarf.dev/v1beta1"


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
    is_v1beta1, top = tree.text("apiVersion") == V1BETA1, tree.location
    if architecture and tree.get("metadata"):
        tree.put(("metadata", "architecture"), LocatedTree(architecture, top))
    tree.put(("build",), LocatedTree({"flavor": LocatedTree(flavor, top)}, top))
    selector = "selector" if is_v1beta1 else "only"
    flavors = {each.text() for each in tree.find(f"components.*.{selector}.flavor")}
    was_empty = not tree.items("components")
    if named := tree.get("metadata", "architecture"):
        architecture = str(
            fill_templates(named.document(), templates, host.architecture(), ask).data
        )
    composer = Composer(architecture or host.architecture(), flavor, _read_imported, fetch)
    imported, as_v1beta1 = _compose(composer, tree)
    schemas = tuple((each.text(), each.location) for each in imported)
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
    document = tree.document()
    if not is_v1beta1:  # which has no package templates
        document = fill_templates(document, templates, composer.architecture, ask)
    definition = parse_definition(document, blocks=blocks, folder=Path(top.file).parent.resolve())
    return replace(
        definition,
        document=replace(definition.document, templated=document.templated),
        warnings=tuple(dict.fromkeys(warnings)),
        imported_schemas=schemas,
        as_v1beta1=as_v1beta1,
    )


def compose_definition(
    path: Path, flavor: str, architecture: str, fetch: FetchSkeleton
) -> LocatedTree:
    """With its imports resolved, and its templates left for whoever imports it."""
    _check_variant(flavor, architecture)
    tree = _read(path)
    architecture = architecture or tree.text("metadata", "architecture") or host.architecture()
    _compose(Composer(architecture, flavor, _read_imported, fetch), tree)
    if not (tree.text("metadata", "name") and tree.items("components")):
        raise DunnageError(
            f"the definition needs a metadata.name, and a component for {architecture}",
            remedy="Check it, and --flavor and --architecture.",
            location=tree.location,
        )
    return tree


def _compose(composer: Composer, tree: LocatedTree) -> tuple[list[LocatedTree], Any]:
    """Resolve `tree` in place, as v1alpha1.

    Returns the values schemas that it imported, and its data before conversion, if it needed that.
    """
    if tree.text("apiVersion") != V1BETA1:
        return composer.compose(tree), None
    from dunnage.definition.v1beta1.convert import to_v1alpha1
    from dunnage.definition.v1beta1.imports import Resolver

    resolver = Resolver(composer.architecture, composer.flavor)
    resolver.resolve(tree)
    written = {key: each for key, each in tree.document().data.items() if key != "build"}
    to_v1alpha1(tree)
    return resolver.schemas, written


def _read(path: Path, versions: tuple[str, ...] = (V1BETA1, V1ALPHA1)) -> LocatedTree:
    """A file may hold one document for each version. The first of `versions` is preferred."""
    file = find_definition(path)
    text = disk.read_text(file, shown_as=str(file), most=limits.MAX_SOURCE)
    documents = parse_documents(text, str(file)) or [Document(str(file), None, {})]
    by_version: dict[str, LocatedTree] = {}
    for document in documents:
        _check_outline(document)
        tree = LocatedTree.of(document)
        if by_version.setdefault(version := tree.text("apiVersion") or V1ALPHA1, tree) is not tree:
            raise DunnageError(
                f"the file holds several YAML documents in {version}, and one is expected",
                remedy="Remove the '---' between them, or move the others to files of their own.",
                location=next(iter(document.locations.values()), tree.location),
            )
    return next((by_version[each] for each in versions if each in by_version), tree)


def _read_imported(path: Path) -> LocatedTree:
    tree = _read(path, (V1ALPHA1,))
    if tree.text("apiVersion") == V1BETA1:
        raise DunnageError(
            f"{tree.location.file} is in {V1BETA1}, which a file in {V1ALPHA1} cannot import",
            remedy="Write both in one version, or take it as a nested 'package'.",
        )
    return tree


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


def kinds_among(keys: Collection[str], blocks: Mapping[str, Any]) -> list[str]:
    """In the order of `blocks`. Listing those would search every distribution for plugins."""
    usual = blocks.built_in if isinstance(blocks, WithPlugins) else blocks
    added = sorted(key for key in keys if key not in usual and key in blocks)
    return [*(key for key in usual if key in keys), *added]
