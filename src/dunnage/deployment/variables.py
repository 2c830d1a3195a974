"""The variables and values that a node sees, as far as a plan or a deploy has come."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from graphlib import TopologicalSorter
from typing import Any

from dunnage.definition.models import Component
from dunnage.definition.resolve import ReferenceResolver, Scope, as_text, has_unknown
from dunnage.definition.values import merge_values
from dunnage.definition.variables import (
    VariableValue,
    compile_pattern,
    constants_of,
    settle_variables,
    unset_variable,
)
from dunnage.deployment.graph import Graph, Node, NodeGraph
from dunnage.deployment.outputs import Outputs
from dunnage.errors import raise_errors
from dunnage.packager.nested import PackageTree
from dunnage.packager.request import DeployRequest
from dunnage.protocol.kind import Stage
from dunnage.state.records import NodeRecord


@dataclass
class Given:
    """A component's inputs, and the same as Zarf variables, with its own outputs so far."""

    resolver: ReferenceResolver
    inputs: dict[str, Any] = field(default_factory=dict)
    variables: dict[str, VariableValue] = field(default_factory=dict)
    unknown: dict[str, str] = field(default_factory=dict)
    strings: set[str] = field(default_factory=set)
    """The variables that hold a Terraform string."""

    def offer(
        self, name: str, value: Any, *, sensitive: bool, waiting: str | None, is_output: bool
    ) -> None:
        name = name.upper().replace("-", "_")
        (self.strings.add if is_output and isinstance(value, str) else self.strings.discard)(name)
        self.variables.pop(name, None)
        self.unknown.pop(name, None)
        if waiting:
            self.unknown[name] = waiting
        else:
            text = "" if value is None else as_text(value)
            self.variables[name] = VariableValue(value=text, sensitive=sensitive)


class Scopes:
    def __init__(
        self,
        layout: NodeGraph,
        order: Graph,
        selected: Collection[str],
        outputs: Outputs,
        request: DeployRequest,
    ) -> None:
        self._layout, self._outputs, self._request = layout, outputs, request
        self._selected = selected
        self._done = {
            name: node.previous
            for name, node in layout.nodes.items()
            if node.previous and name not in selected
        }
        self._setters: dict[str, list[Node]] = {}
        """For each node, those before it that set variables or values."""
        for name in TopologicalSorter(order).static_order():
            earlier = {n.name: n for need in order[name] for n in self._through(layout.nodes[need])}
            self._setters[name] = sorted(earlier.values(), key=lambda node: node.position)
        self._secret_variables = {member: set[str]() for member in layout.members}
        for node in layout.nodes.values():
            inputs = {name.upper() for name in node.component.inputs}
            read = set(node.part.variables or ()) - inputs
            self._secret_variables[node.member] |= read & node.part.secret_variables
        self._values = {member: member.package.values() for member in layout.members}
        elsewhere = _of_other_layers(layout, request.layers)
        top = self._settled(layout.top, request.variables, request.values, elsewhere)
        self.withheld = {
            each.name: f"the variable {each.name} has no value: give it one with --set"
            for each in layout.top.package.definition.package.variables
            if each.name in elsewhere and each.name not in top.variables
            if not compile_pattern(each.pattern).search("")
        }
        """Required, but only by other layers. A file that turns out to use one is not given ""."""
        self._top = replace(top, unknown=self.withheld)

    def applied(self, record: NodeRecord) -> None:
        self._done[record.name] = record

    def setters(self, node: Node) -> list[Node]:
        """Those of its own package that set variables or values before it, in order."""
        return [each for each in self._setters[node.name] if each.member is node.member]

    def of(self, node: Node, member: PackageTree | None = None) -> Scope:
        """`member` is the node's own, or one that holds it."""
        member = member or node.member
        scope = self._nested(node, member) if member.outer else self._top
        variables, unknown = dict(scope.variables), dict(scope.unknown)
        values, unknown_values = scope.values, scope.unknown_values
        for setter in (each for each in self._setters[node.name] if each.member is member):
            if record := self._done.get(setter.name):
                # What an earlier deploy set does not beat what this one was given.
                is_earlier = setter.name not in self._selected
                kept = self._given_names(member) if is_earlier else ()
                found = {name: v for name, v in record.variables.items() if name not in kept}
                variables |= found
                unknown = {name: why for name, why in unknown.items() if name not in found}
                values = merge_values(values, record.values)
                if is_earlier and member.outer is None:
                    values = merge_values(values, _also_in(self._request.values, record.values))
                continue
            for name in setter.part.sets:
                variables.pop(name, None)
                unknown[name] = f"{name} is not known until {setter.name} has run"
            if setter.part.sets_values:
                unknown_values = f"the values are not known until {setter.name} has run"
        return replace(
            scope,
            variables=variables,
            unknown=unknown,
            values=values,
            unknown_values=unknown_values,
        )

    def given(self, member: PackageTree, component: Component, stage: int, scope: Scope) -> Given:
        definition = member.package.definition
        # The inputs may use what the component's own first actions are about to set.
        coming = {
            name: f"{name} is not known until {node.name} has run"
            for node in self._layout.own[member.prefix + component.name]
            for name in node.part.sets
            if name not in scope.variables
        }
        scope = replace(scope, unknown={**coming, **scope.unknown})
        resolver = ReferenceResolver(scope, lambda path: definition.locate_in(component, *path))
        given = Given(resolver, strings=set(scope.strings))
        for name, written in component.inputs.items():
            secrets, waiting = len(resolver.secrets), len(resolver.waiting)
            value = given.inputs[name] = resolver.resolve(written, ("inputs", name))
            reason = next(iter(resolver.waiting[waiting:]), None)
            sensitive = len(resolver.secrets) > secrets
            is_output = ("inputs", name) in resolver.strings
            given.offer(name, value, sensitive=sensitive, waiting=reason, is_output=is_output)
        for sibling in self._layout.feeding(member, component, stage):
            for name, found in self._outputs.all_of(sibling.name).items():
                reason = f"the output {name} is not known until {sibling.name} is applied"
                waits = reason if has_unknown(found.unknown) else None
                given.offer(
                    name, found.value, sensitive=found.sensitive, waiting=waits, is_output=True
                )
        return given

    def secret_to_others(self, node: Node, given: Given) -> set[str]:
        """The names that a root declares sensitive: inputs of its own component, and variables."""
        own = {name for each in self._layout.own[node.owner] for name in each.part.secret_variables}
        return own | (self._secret_variables[node.member] - given.variables.keys())

    def _given_names(self, member: PackageTree) -> Collection[str]:
        """The variables that `--set` gives, or for a nested package its holder's inputs."""
        if member.holder is None:
            return self._request.variables
        return {name.upper().replace("-", "_") for name in member.holder.inputs}

    def _through(self, node: Node) -> list[Node]:
        return self._setters[node.name] + [node] * bool(node.part.sets or node.part.sets_values)

    def _nested(self, node: Node, member: PackageTree) -> Scope:
        """A nested package gets its holder's inputs, and none of the outer package's variables."""
        assert member.outer is not None
        assert member.holder is not None
        assert member.nesting is not None
        given = self.given(member.outer, member.holder, Stage.PACKAGE, self.of(node, member.outer))
        resolver, waiting = given.resolver, len(given.resolver.waiting)
        values = resolver.resolve(member.nesting.values or {}, ("package", "values"))
        raise_errors(resolver.problems)
        reason = next(iter(resolver.waiting[waiting:]), None)
        texts = {name: each.value for name, each in given.variables.items()}
        scope = self._settled(member, texts, None if reason else values, given.unknown)
        variables = {
            name: each.model_copy(update={"sensitive": True})
            if name in given.variables and given.variables[name].sensitive
            else each
            for name, each in scope.variables.items()
            if name not in given.unknown
        }
        return replace(
            scope,
            variables=variables,
            unknown=given.unknown,
            unknown_values=reason,
            secrets=(*resolver.scope.secrets, *resolver.secrets),
            taken=(*resolver.scope.taken, *resolver.taken),
            strings=frozenset(given.strings & given.variables.keys()),
        )

    def _settled(
        self,
        member: PackageTree,
        given: Mapping[str, str],
        values: Mapping[str, Any] | None,
        later: Collection[str],
    ) -> Scope:
        """`values` is None, and `later` names variables, where they are not known yet."""
        definition = member.package.definition
        kept = self._request.settled if member.outer is None else None
        variables = settle_variables(definition, given) if kept is None else kept
        # A pattern that empty text fails is Zarf's way to make a variable required.
        raise_errors(
            unset_variable(each.name, definition.locate("variables", index))
            for index, each in enumerate(definition.package.variables)
            if each.name not in variables and each.name not in later
            if not compile_pattern(each.pattern).search("")
        )
        merged = merge_values(self._values[member], values or {})
        if values is not None:
            member.package.check_values(merged)
        find = partial(self._outputs.find, member.prefix)
        return Scope(self._request.name, variables, constants_of(definition), merged, find)


def _also_in(values: Mapping[str, Any], other: Mapping[str, Any]) -> dict[str, Any]:
    """The part of `values` whose keys `other` has too."""
    return {
        key: _also_in(value, other[key])
        if isinstance(value, dict) and isinstance(other[key], dict)
        else value
        for key, value in values.items()
        if key in other
    }


def _of_other_layers(layout: NodeGraph, layers: Collection[str]) -> set[str]:
    """The variables that only components outside these layers are seen to read."""
    inside, outside = set[str](), set[str]()
    for node in layout.nodes.values():
        named = inside if node.layer in layers or not layers else outside
        named.update(layout.top.links.variables.get(node.name.partition("/")[0], ()))
        if node.member is layout.top:
            named.update(node.part.variables or ())
    return outside - inside


def as_zarf_sees_them(
    member: PackageTree, scope: Scope, given: Given
) -> tuple[dict[str, VariableValue], dict[str, str]]:
    """The variables, and the names of those not known yet with their reasons."""
    variables = {
        each.name: VariableValue(value="", sensitive=each.sensitive, auto_indent=each.auto_indent)
        for each in member.package.definition.package.variables
    } | dict(scope.variables)
    for name, offered in given.variables.items():
        declared = variables.get(name, offered)
        sensitive = offered.sensitive or declared.sensitive
        update = {"sensitive": sensitive, "auto_indent": declared.auto_indent}
        variables[name] = offered.model_copy(update=update)
    unknown = {
        n: why for n, why in scope.unknown.items() if n not in given.variables
    } | given.unknown
    return {name: each for name, each in variables.items() if name not in unknown}, unknown
