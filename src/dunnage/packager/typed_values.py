"""A package's values, with the types that its schema and its Terraform variables declare."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any

from dunnage.archive.package import BuiltPackage
from dunnage.definition.definition import Definition
from dunnage.definition.document import KeyPath
from dunnage.definition.models import Component
from dunnage.definition.references import Reference, places_at, split_text, texts_with_references
from dunnage.definition.value_types import NOT_KNOWN, schema_types, typed
from dunnage.definition.values import merge_values, read_values_file
from dunnage.definition.values_schema import Schema, packaged_schema
from dunnage.errors import DunnageError
from dunnage.packager.nested import PackageTree
from dunnage.protocol.registry import kind_named


def typed_values(values: Mapping[str, Any], package: BuiltPackage) -> dict[str, Any]:
    """Give the values from `--values` and `--set-values` their declared types."""
    if not values:
        return {}
    types = _ValueTypes(package.definition, PackageTree(package))
    return typed(values, types.schema, types.of_value)


def packaged_values(
    definition: Definition, built: BuiltPackage | None = None, over: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """Merge the package's values files. Terraform's types are known only with `built`."""
    values = untyped_values(definition, over)
    if built:
        return typed_values(values, built)
    return typed(values, packaged_schema(definition), _ValueTypes(definition, None).of_value)


def untyped_values(definition: Definition, over: Mapping[str, Any] | None) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for index, name in enumerate(definition.package.values.files):
        if not (definition.folder / name).is_file():
            raise DunnageError(
                f"the values file {name} does not exist",
                remedy="The path starts from the definition's directory.",
                location=definition.locate("values", "files", index),
            )
        values = merge_values(values, read_values_file(definition.folder / name, name).data)
    return merge_values(values, over or {})


class _ValueTypes:
    """Finds a value's types, by following references to the variables and packages that use it."""

    def __init__(self, definition: Definition, tree: PackageTree | None) -> None:
        self._definition, self._tree = definition, tree
        self._nested: dict[str, _ValueTypes | None] = {}
        self._declared: dict[str, list[tuple[str, str]]] = {}

    @cached_property
    def schema(self) -> Schema | None:
        return self._tree.package.schema() if self._tree else None

    def of_value(self, path: KeyPath) -> set[str]:
        # A chart's template takes any text for true, so it needs a boolean as one.
        is_mapped = any(_below(path, source) is not None for source in self._mapped)
        return self._of("values", path) | ({"boolean"} if is_mapped else set())

    def _of_variable(self, name: str) -> set[str]:
        types = self._of("vars", (name,))
        for component in self._definition.package.components:
            declared = (each for key, each in self._inputs(component) if key.upper() == name)
            types |= _types_at(declared, ())
        return types

    def _of(self, root: str, path: KeyPath) -> set[str]:
        types = set[str]()
        for component, place, reference, is_whole in self._references:
            rest = _below(path, reference.path) if reference.root == root else None
            if rest is not None and is_whole:
                types |= self._of_place(component, (*place, *rest))
            elif rest == ():
                types.add("string")
        return types

    def _of_place(self, component: Component, place: KeyPath) -> set[str]:
        if place[1:2] == ("env",):
            return {"string"}
        if self._tree is None:
            blocks = self._definition.blocks[component.name]
            return {NOT_KNOWN for key in blocks if not kind_named(key).templated}
        inner = self._inner(component)
        if place[0] == "inputs":
            declared = (each for name, each in self._inputs(component) if name == place[1])
            types = _types_at(declared, place[2:])
            name = str(place[1]).upper().replace("-", "_")
            return types | (inner._of_variable(name) if inner and not place[2:] else set())
        if inner and place[1:2] == ("values",):
            return schema_types(inner.schema, place[2:]) or inner.of_value(place[2:])
        return set()

    def _inputs(self, component: Component) -> list[tuple[str, str]]:
        if component.name not in self._declared:
            parts = self._tree.parts(component) if self._tree else ()
            found = [e for _, part in parts for e in part.input_types.items()]
            self._declared[component.name] = found
        return self._declared[component.name]

    def _inner(self, component: Component) -> _ValueTypes | None:
        if component.name not in self._nested:
            inner = self._tree.inner(component) if self._tree else None
            self._nested[component.name] = (
                _ValueTypes(inner.package.definition, inner) if inner else None
            )
        return self._nested[component.name]

    @cached_property
    def _references(self) -> list[tuple[Component, KeyPath, Reference, bool]]:
        """Each with its place, and whether it is all that stands there."""
        written = self._definition.document.data["components"]
        return [
            (component, place, piece, len(pieces) == 1)
            for component, data in zip(self._definition.package.components, written, strict=True)
            for place, pieces in _split(data)
            for piece in pieces
            if isinstance(piece, Reference)
        ]

    @cached_property
    def _mapped(self) -> list[KeyPath]:
        found = places_at(self._definition.document.data, "components.*.*.*.values.*.sourcePath")
        return [tuple(filter(None, str(source).split("."))) for _, source in found]


def _split(component: Any) -> Iterator[tuple[KeyPath, list[str | Reference]]]:
    for place, text in texts_with_references(component):
        try:
            yield place, split_text(text)
        except DunnageError:
            continue  # a script's own text, or a mistake that `lint` reports


def _below(path: KeyPath, start: KeyPath) -> KeyPath | None:
    """The rest of `path`, if it begins with `start`."""
    begins = list(map(str, path[: len(start)])) == list(map(str, start))
    return path[len(start) :] if begins else None


def _types_at(constraints: Iterable[str], path: KeyPath) -> set[str]:
    """The JSON Schema types that these type constraints give to one part of an input."""
    from dunnage.hcl.types import type_at

    return {found for each in constraints if (found := type_at(each, path))}
