"""A package's values, with the types that its schema and its Terraform variables declare."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

from dunnage.archive.package import SCHEMA_ENTRY, BuiltPackage
from dunnage.definition.definition import Definition
from dunnage.definition.document import KeyPath
from dunnage.definition.models import Component
from dunnage.definition.references import Reference, places_at, split_text, texts_with_references
from dunnage.definition.value_types import NOT_KNOWN, schema_types, typed
from dunnage.definition.values import merge_values, read_values_file
from dunnage.definition.values_schema import Schema, packaged_schema, parse_schema
from dunnage.errors import DunnageError
from dunnage.packager.nested import PackageTree
from dunnage.protocol.input_types import declared_inputs, type_within
from dunnage.protocol.registry import kind_named


def typed_values(values: Mapping[str, Any], package: BuiltPackage) -> dict[str, Any]:
    """Plain data, from what `--values` and `--set-values` gave."""
    if not values:
        return {}
    users = _Users(package.definition, PackageTree(package))
    return typed(values, users.schema, users.of_value)


def packaged_values(
    definition: Definition, built: BuiltPackage | None = None, over: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """Those of its own files. Only the `built` package tells the types of Terraform's variables."""
    values: dict[str, Any] = {}
    for index, name in enumerate(definition.package.values.files):
        if not (definition.folder / name).is_file():
            raise DunnageError(
                f"the values file {name} does not exist",
                remedy="The path starts from the definition's folder.",
                location=definition.locate("values", "files", index),
            )
        values = merge_values(values, read_values_file(definition.folder / name, name).data)
    values = merge_values(values, over or {})
    if built:
        return typed_values(values, built)
    return typed(values, packaged_schema(definition), _Users(definition, None).of_value)


class _Users:
    """Follows a value through references, to the variables and nested packages that take it."""

    def __init__(self, definition: Definition, member: PackageTree | None) -> None:
        self._definition, self._member = definition, member
        self._nested: dict[str, _Users | None] = {}
        self._declared: dict[str, list[tuple[str, str]]] = {}

    @cached_property
    def schema(self) -> Schema | None:
        if not self._member or SCHEMA_ENTRY not in self._member.package.contents.checksums:
            return None
        data = self._member.package.contents.read(SCHEMA_ENTRY)
        return parse_schema(data.decode("utf-8-sig", errors="replace"), SCHEMA_ENTRY)

    def of_value(self, path: KeyPath) -> set[str]:
        # A chart's template takes any text for true, so it needs a boolean as one.
        is_mapped = any(_below(path, source) is not None for source in self._mapped)
        return self._of("values", path) | ({"boolean"} if is_mapped else set())

    def _of_variable(self, name: str) -> set[str]:
        types = self._of("vars", (name,))
        for component in self._definition.package.components:
            declared = (each for key, each in self._inputs(component) if key.upper() == name)
            types.update(*(type_within(each, ()) for each in declared))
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
        if self._member is None:
            blocks = self._definition.blocks[component.name]
            return {NOT_KNOWN for key in blocks if not kind_named(key).templated}
        inner = self._inner(component)
        if place[0] == "inputs":
            declared = (each for name, each in self._inputs(component) if name == place[1])
            types = set[str]().union(*(type_within(each, place[2:]) for each in declared))
            name = str(place[1]).upper().replace("-", "_")
            return types | (inner._of_variable(name) if inner and not place[2:] else set())
        if inner and place[1:2] == ("values",):
            return schema_types(inner.schema, place[2:]) or inner.of_value(place[2:])
        return set()

    def _inputs(self, component: Component) -> list[tuple[str, str]]:
        if component.name not in self._declared:
            parts = self._member.parts(component) if self._member else ()
            found = [e for kind, part in parts for e in declared_inputs(kind.key, part).items()]
            self._declared[component.name] = found
        return self._declared[component.name]

    def _inner(self, component: Component) -> _Users | None:
        if component.name not in self._nested:
            inner = self._member.inner(component) if self._member else None
            self._nested[component.name] = (
                _Users(inner.package.definition, inner) if inner else None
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
