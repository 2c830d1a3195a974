"""Putting placeholders in the place of a deploy's ephemeral values, before anything is resolved."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from dunnage.definition.consumed_outputs import part_at
from dunnage.definition.document import KeyPath
from dunnage.definition.models import Component
from dunnage.definition.placeholders import (
    Placeholder,
    as_placeholder,
    holds_placeholder,
    placeholders_in,
)
from dunnage.definition.references import with_part
from dunnage.definition.resolve import ReferenceResolver, Scope
from dunnage.definition.values import merge_values
from dunnage.definition.variables import VariableValue, file_variables
from dunnage.deployment.ephemeral.trace import as_variable, overlap, trace
from dunnage.deployment.ephemeral.values import DEFAULT, WRITTEN
from dunnage.deployment.graph import Node, NodeGraph
from dunnage.deployment.session import Session
from dunnage.errors import DunnageError, Location
from dunnage.packager.nested import PackageTree
from dunnage.packager.request import DeployRequest
from dunnage.protocol.changes import spell
from dunnage.state.leaves import from_leaves, leaves_of


class Concealer:
    """Knows what one package must not store, and hands the real values to the session."""

    def __init__(self, session: Session, graph: NodeGraph, unread: Collection[str]) -> None:
        """`unread` are secret variables that no layer is seen to read, so that none stores them."""
        self._session, self._known, self._top = session, session.ephemeral, graph.top
        parts = [(node.tree, node.component.name, node.part) for node in graph.nodes.values()]
        self._traced = trace(graph.top, parts)
        top = self._traced[graph.top]
        self._given_values: Mapping[str, Any] = {}
        self._asked_again = set(top.variables)
        for name in (*unread, *self._keys_of_producers(graph.trees)):
            top.variables.setdefault(name, "")
        self.variables, self.covers_value = top.variables, top.covers_value
        self.has_any = bool(top.variables or top.values)
        self._known.set_by |= {node.slot: self._traced[node.tree] for node in graph.setters}

    def completed(self, request: DeployRequest, selected: Iterable[Node]) -> DeployRequest:
        """Add what the environment gives, and what the last deploy gave and this one must too."""
        names = {name for name in self.variables if f"ZARF_VAR_{name}" in os.environ}
        values, inputs = dict[KeyPath, str](), self._session.settings.inputs
        if self.has_any:
            records = [] if inputs.reset_inputs else [n.previous for n in selected]
            for each in placeholders_in([record.desired for record in records if record]):
                if each.origin == "variable" and each.key[0] in self._asked_again:
                    names.add(str(each.key[0]))
                elif each.origin == "values" and self.covers_value(each.key):
                    values[each.key] = str(replace(each, path=()))
        variables, settled = dict(request.variables), dict(request.settled or {})
        for declared in self._top.package.definition.package.variables:
            kept = settled.get(declared.name)
            found = kept and as_placeholder(kept.value)
            if kept and found and found.origin == "package":
                settled[declared.name] = kept.model_copy(update={"value": declared.default or ""})
        for name in sorted(names - variables.keys()):
            variables[name] = str(self._variable(self._top, name, given=True))
            settled[name] = self._declared_as(name, variables[name])
        self._given_values = merge_values(from_leaves(values.items()), request.values)
        update = {
            "variables": variables,
            "values": self._given_values,
            "settled": None if request.settled is None else settled,
        }
        return request.model_copy(update=update)

    def request(self, request: DeployRequest, *, learn: bool = True) -> DeployRequest:
        """The request with placeholders. With `learn`, the session keeps the real values."""
        variables, settled = dict(request.variables), dict(request.settled or {})
        for name in self.variables.keys() & settled.keys():
            if holds_placeholder(settled[name].value):
                continue
            placeholder = self._variable(self._top, name, given=name in variables)
            if learn:
                self._known.learn_variable(placeholder, settled[name], variables.get(name))
            settled[name] = _holding(settled[name], placeholder)
            if name in variables:
                variables[name] = str(placeholder)
        values = self._values(self._top, request.values, request.values, learn=learn)
        update = {"variables": variables, "values": values}
        return request.model_copy(update=update | {"settled": request.settled and settled})

    def input_names(self, earlier: DeployRequest, defaults: Mapping[str, Any]) -> set[str]:
        """The inputs that a plan must not compare with those of an earlier deploy."""
        absent = (name for name, each in (earlier.settled or {}).items() if holds_placeholder(each))
        layers = (defaults, self._top.package.values(), earlier.values, self._given_values)
        paths = (path for each in layers for path, _ in leaves_of(each) if self.covers_value(path))
        return {
            *(f"vars.{name}" for name in (*self.variables, *absent)),
            *(spell(("values", *path)) for path in paths),
        }

    def check_given(self, request: DeployRequest) -> None:
        """Refuse a --set that would be ignored, where the request is that of an earlier deploy."""
        asked = {each.name for each in placeholders_in(request)} | self.variables.keys()
        asked.update(self._session.settings.inputs.optional_variables)
        for name, text in self._session.settings.inputs.variables.items():
            if name.upper() not in asked and request.variables.get(name.upper()) != text:
                raise DunnageError(
                    f"--set {name} would be ignored: a rollback takes only ephemeral variables",
                    remedy="Leave it out. To change another input, deploy the package again.",
                )

    def scope(self, tree: PackageTree, scope: Scope, request: DeployRequest) -> Scope:
        traced = self._traced[tree]
        variables, constants = dict(scope.variables), dict(scope.constants)
        for name in traced.variables.keys() & variables.keys():
            if not holds_placeholder(variables[name].value):
                given = tree is self._top and name in request.variables
                placeholder = self._variable(tree, name, given=given)
                self._known.learn_variable(placeholder, variables[name], None)
                variables[name] = _holding(variables[name], placeholder)
        for name in traced.constants.keys() & constants.keys():
            placeholder = Placeholder("package", (WRITTEN, tree.prefix, "constants", name), name)
            self._known.learn(placeholder, constants[name].value)
            constants[name] = _holding(constants[name], placeholder)
        values = self._values(tree, scope.values, request.values if tree is self._top else {})
        return replace(scope, variables=variables, constants=constants, values=values)

    def inputs(self, tree: PackageTree, component: Component, side: ReferenceResolver) -> Component:
        """The component, with a placeholder for each ephemeral input that is not one already."""
        inputs = dict(component.inputs)
        for name in sorted(self._traced[tree].inputs.get(component.name, ())):
            owner = tree.prefix + component.name
            inputs[name] = self._written(owner, ("inputs", name), inputs[name], side)
        return component.model_copy(update={"inputs": inputs})

    def settings(self, node: Node, resolver: ReferenceResolver) -> Any:
        """A node's settings, with a placeholder for each ephemeral one."""
        settings, side = node.part.settings, ReferenceResolver(resolver.scope, resolver.locate)
        for path in node.part.ephemeral_settings:
            if part_at(settings, path, None) is not None:
                settings = with_part(
                    settings, path, partial(self._written, node.name, path, side=side)
                )
        resolver.taken += (each.model_copy(update={"digest": ""}) for each in side.taken)
        return settings

    def locations(self, node: Node) -> dict[str, Location]:
        """A node's locations, without their source text if that may hold an ephemeral value."""
        found, traced = node.tree.locations.get(node.index, {}), self._traced[node.tree]
        written = (part_at(node.part.settings, each, None) for each in node.part.ephemeral_settings)
        if (
            node.component.name in traced.inputs
            or any(written)
            or node.owner in self._known.written
        ):
            return {key: Location(each.file, each.line) for key, each in found.items()}
        return found

    def _written(self, owner: str, path: KeyPath, written: Any, side: ReferenceResolver) -> Any:
        unresolved = len(side.waiting) + len(side.problems)
        value = side.resolve(written, path)
        is_known = len(side.waiting) + len(side.problems) == unresolved
        if value is None or as_placeholder(value) or not is_known:
            return written
        name = str(path[-1]).removeprefix("TF_VAR_")
        placeholder = Placeholder("package", (WRITTEN, owner, *path), as_variable(name), name)
        self._known.learn(placeholder, value)
        self._known.mask(*side.secrets)
        self._known.written.add(owner)
        return str(placeholder)

    def _variable(self, tree: PackageTree, name: str, *, given: bool) -> Placeholder:
        is_file = name in file_variables(tree.package.definition, [name])
        feeds = self._traced[tree].variables[name]
        if given or is_file:
            return Placeholder("variable", (tree.prefix + name,), name, feeds, is_file)
        how = DEFAULT if tree is self._top else WRITTEN  # --set names no nested variable
        return Placeholder("package", (how, tree.prefix + name), name, feeds)

    def _declared_as(self, name: str, text: str) -> VariableValue:
        for each in self._top.package.definition.package.variables:
            if each.name == name:
                sensitive, auto_indent = each.sensitive, each.auto_indent
                return VariableValue(value=text, sensitive=sensitive, auto_indent=auto_indent)
        return VariableValue(value=text)

    def _values(
        self,
        tree: PackageTree,
        values: Mapping[str, Any],
        given: Mapping[str, Any],
        *,
        learn: bool = True,
    ) -> dict[str, Any]:
        traced, concealed = self._traced[tree].values, dict[KeyPath, str]()
        for path, value in leaves_of(values) if traced else ():
            feeds = next((name for each, name in traced.items() if overlap(path, each)), None)
            if feeds is None or value is None or as_placeholder(value):
                continue
            feeds = feeds if path in traced else ""
            name = as_variable(feeds or "_".join(path))
            placeholder = Placeholder("values", path, name, feeds)
            if part_at(given, path, None) is None:
                placeholder = Placeholder("package", (WRITTEN, tree.prefix, *path), name, feeds)
            if learn:
                self._known.learn(placeholder, value)
            concealed[path] = str(placeholder)
        return merge_values(values, from_leaves(concealed.items()))

    def _keys_of_producers(self, trees: Iterable[PackageTree]) -> Iterator[str]:
        """The variables that open the encrypted state of deployments whose outputs are used."""
        references = (each for tree in trees for each, _ in tree.links.references)
        names = {str(each.path[0]) for each in references if each.root == "packages"}
        for name in sorted(names) if self._session.settings.inputs.variables else ():
            with suppress(DunnageError):  # resolving the reference reports it
                for record in self._session.other_deployment(name).nodes.values():
                    if holds_placeholder(record.outputs):
                        yield from (each.name for each in placeholders_in(record.desired))


def _holding(variable: VariableValue, placeholder: Placeholder) -> VariableValue:
    return variable.model_copy(update={"value": str(placeholder), "path": None})
