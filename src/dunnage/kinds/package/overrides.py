"""Checking and packing what a component changes in the package that it nests."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import reduce
from typing import Any

from dunnage import disk, limits
from dunnage.cluster.documents import load_documents
from dunnage.definition.definition import Definition
from dunnage.definition.dependencies import reference_targets
from dunnage.definition.selection import left_out
from dunnage.definition.values import merge_values
from dunnage.errors import DunnageError, Location, Problem, blaming, suggest
from dunnage.kinds.helm.overrides import PackedOverride
from dunnage.kinds.package.settings import PackageSettings
from dunnage.protocol.pack import LintContext

Overrides = dict[str, dict[str, PackedOverride]]


def missing_values_files(settings: PackageSettings, context: LintContext) -> Iterator[Problem]:
    for name, place in _values_files(settings, context):
        if not (context.definition.folder / name).is_file():
            remedy = "The path is relative to the definition."
            yield Problem(f"the values file {name} does not exist", "", remedy, place)


def read_values_files(settings: PackageSettings, context: LintContext) -> dict[str, dict[str, Any]]:
    files = {}
    for name, place in _values_files(settings, context):
        with blaming(place):
            path = context.definition.folder / name
            text = disk.read_text(path, shown_as=name, most=limits.MAX_SOURCE)
            documents = load_documents(text, name)
            if not all(isinstance(each, dict) for each in documents):
                raise DunnageError(f"the values file {name} is not a mapping of keys to values")
        files[name] = reduce(merge_values, documents, dict[str, Any]())
    return files


def packed_overrides(settings: PackageSettings, files: Mapping[str, dict[str, Any]]) -> Overrides:
    """The overrides by component and chart, each with what its files hold."""
    found: Overrides = {}
    for component, charts in settings.overrides.items():
        for chart, override in charts.items():
            held = (files.get(name, {}) for name in override.values_files)
            data = {"fileValues": reduce(merge_values, held, dict[str, Any]())}
            packed = PackedOverride.model_validate(override.model_dump() | data)
            found.setdefault(component, {})[chart] = packed
    return found


def variables_of(overrides: Overrides) -> frozenset[str]:
    listed = (each for charts in overrides.values() for each in charts.values())
    return frozenset(name for each in listed for name in each.variables_read())


def misfits(
    inner: Definition, settings: PackageSettings, context: LintContext
) -> Iterator[Problem]:
    """The overrides, exports and namespace that the inner package has no place for."""
    package = inner.package.metadata.name
    for component, charts in settings.overrides.items():
        if component not in inner.blocks:
            remedy = suggest(component, inner.blocks, noun="components")
            place = context.locate("package", "overrides", component)
            yield Problem(f"{package} has no component '{component}'", "", remedy, place)
            continue
        known = [each.name for each in inner.blocks[component].get("charts", ())]
        for chart in (each for each in charts if each not in known):
            summary = f"the component {component} of {package} has no chart '{chart}'"
            place = context.locate("package", "overrides", component, chart)
            yield Problem(summary, "", suggest(chart, known, noun="charts"), place)
    variables = reference_targets(inner)["vars"]
    for index, name in enumerate(settings.exports):
        if name not in variables:
            summary = f"{package} neither declares nor sets the variable {name}"
            place = context.locate("package", "exports", index)
            yield Problem(summary, "", suggest(name, variables, noun="variables"), place)
    if settings.namespace:
        yield from _namespace_misfits(inner, settings, context.locate("package", "namespace"))


def _namespace_misfits(
    inner: Definition, settings: PackageSettings, place: Location
) -> Iterator[Problem]:
    metadata, skipped = inner.package.metadata, left_out(inner.package, settings.components, ())
    namespaces = {
        entry.namespace or "default"
        for component, blocks in inner.blocks.items()
        if component not in skipped
        for entry in (*blocks.get("charts", ()), *blocks.get("manifests", ()))
    }
    if not metadata.allow_namespace_override:
        summary = f"the package {metadata.name} does not allow another namespace"
        yield Problem(summary, "", "Remove 'namespace'.", place)
    elif len(namespaces) > 1:
        summary = f"'namespace' would merge {', '.join(sorted(namespaces))} of {metadata.name}"
        yield Problem(summary, "", "Give each chart its namespace under 'overrides'.", place)


def _values_files(
    settings: PackageSettings, context: LintContext
) -> Iterator[tuple[str, Location]]:
    for component, charts in settings.overrides.items():
        for chart, override in charts.items():
            at = ("package", "overrides", component, chart, "valuesFiles")
            yield from ((n, context.locate(*at, i)) for i, n in enumerate(override.values_files))
