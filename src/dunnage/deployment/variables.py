"""The variables and values that a node sees, given what has been planned or applied so far."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from graphlib import TopologicalSorter
from typing import Any

from dunnage.definition.models import Component
from dunnage.definition.references import Reference
from dunnage.definition.resolve import Found, ReferenceResolver, Scope, as_text, has_unknown
from dunnage.definition.values import merge_values
from dunnage.definition.variables import (
    VariableValue,
    compile_pattern,
    constants_of,
    settle_variables,
    unset_variable,
)
from dunnage.deployment.ephemeral.conceal import Concealer
from dunnage.deployment.ephemeral.trace import as_variable
from dunnage.deployment.file_variables import FileVariables
from dunnage.deployment.graph import Graph, Node, NodeGraph
from dunnage.deployment.nested_variables import (
    exported,
    exporter_of,
    inherited_text,
    inherited_variables,
)
from dunnage.deployment.outputs import Outputs
from dunnage.errors import Location, raise_errors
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
        name = as_variable(name)
        (self.strings.add if is_output and isinstance(value, str) else self.strings.discard)(name)
        self.variables.pop(name, None)
        self.unknown.pop(name, None)
        if waiting:
            self.unknown[name] = waiting
        else:
            text = "" if value is None else as_text(value)
            self.variables[name] = VariableValue(value=text, sensitive=sensitive)


class Scopes:
    """What each node sees, with a placeholder for every ephemeral value."""

    def __init__(
        self,
        graph: NodeGraph,
        order: Graph,
        selected: Collection[str],
        outputs: Outputs,
        request: DeployRequest,
        concealer: Concealer,
        *,
        as_zarf: bool,
    ) -> None:
        self._graph, self._outputs, self._request = graph, outputs, request
        self._selected, self._concealer = selected, concealer
        self._done = {
            name: node.previous
            for name, node in graph.nodes.items()
            if node.previous and name not in selected
        }
        self._setters: dict[str, list[Node]] = {}
        """For each node, those before it that set variables or values."""
        for name in TopologicalSorter(order).static_order():
            earlier = {n.name: n for need in order[name] for n in self._through(graph.nodes[need])}
            # Zarf remembers nothing that the actions of an earlier deploy set.
            setters = (each for each in earlier.values() if each.name in selected or not as_zarf)
            self._setters[name] = sorted(setters, key=lambda node: node.position)
        self._secret_variables = {tree: set[str]() for tree in graph.trees}
        for node in graph.nodes.values():
            inputs = {name.upper() for name in node.component.inputs}
            read = set(node.part.variables or ()) - inputs
            self._secret_variables[node.tree] |= read & node.part.secret_variables
        self._values = {tree: tree.package.values() for tree in graph.trees}
        elsewhere = _of_other_layers(graph, request.layers)
        top = self._settled(graph.top, request.variables, request.values, elsewhere)
        self.withheld = {
            each.name: f"the variable {each.name} has no value: give it one with --set"
            for each in graph.top.package.definition.package.variables
            if each.name in elsewhere and each.name not in top.variables
            if not compile_pattern(each.pattern).search("")
        }
        """Required, but only by other layers. A file that turns out to use one is not given ""."""
        self._top = replace(top, unknown=self.withheld)
        nodes = (graph.nodes[name] for name in selected)
        self.files = FileVariables(nodes, top.variables, as_zarf=as_zarf)

    def applied(self, record: NodeRecord) -> None:
        self._done[record.name] = record

    def setters(self, node: Node) -> list[Node]:
        """The nodes of its own package that set variables or values before it, in order."""
        return [each for each in self._setters[node.name] if each.tree is node.tree]

    def of(self, node: Node, tree: PackageTree | None = None) -> Scope:
        """A node's scope. `tree` is its own package, or one that it is nested in."""
        return self._scope_in(node, tree or node.tree, {})

    def _scope_in(self, node: Node, tree: PackageTree, seen: dict[PackageTree, Scope]) -> Scope:
        """A package's scope at a node's turn. `seen` keeps those that exports have asked for."""
        if tree in seen:
            return seen[tree]
        scope = self._nested(node, tree, seen) if tree.outer else self._top
        variables, unknown = dict(scope.variables), dict(scope.unknown)
        values, unknown_values = scope.values, scope.unknown_values
        for setter in (each for each in self._setters[node.name] if each.tree is tree):
            if record := self._done.get(setter.name):
                # What an earlier deploy set does not beat what this one was given.
                is_earlier = setter.name not in self._selected
                kept = self._given_names(tree) if is_earlier else ()
                found = {name: v for name, v in record.variables.items() if name not in kept}
                variables |= found
                unknown = {name: why for name, why in unknown.items() if name not in found}
                values = merge_values(values, record.values)
                if is_earlier and tree.outer is None:
                    values = merge_values(values, _also_in(self._request.values, record.values))
                continue
            for name in setter.part.sets:
                variables.pop(name, None)
                unknown[name] = f"{name} is not known until {setter.name} has run"
            if setter.part.sets_values:
                unknown_values = f"the values are not known until {setter.name} has run"
        written, unwritten = self.files.for_node(node, variables, self._done)
        scope = replace(scope, unknown=unknown | unwritten, unknown_values=unknown_values)
        scope = replace(scope, variables=variables | written, values=values)
        scope = replace(scope, find_output=partial(self._output, node, tree, seen))
        seen[tree] = self._concealer.scope(tree, scope, self._request)
        return seen[tree]

    def _output(
        self, node: Node, tree: PackageTree, seen: dict[PackageTree, Scope], reference: Reference
    ) -> Found:
        """An output, or a variable that a nested package exports."""
        if not (inner := exporter_of(tree, reference)):
            return self._outputs.find(tree.prefix, reference)
        nodes = (each for each in self._graph.nodes.values() if each.name.startswith(inner.prefix))
        is_present = any(each.name in self._selected or each.previous for each in nodes)
        return exported(inner, self._scope_in(node, inner, seen) if is_present else None, reference)

    def given(self, tree: PackageTree, component: Component, stage: int, scope: Scope) -> Given:
        definition = tree.package.definition
        side = ReferenceResolver(scope, lambda _: Location(component.name))
        component = self._concealer.inputs(tree, component, side)
        # The inputs may use what the component's own first actions are about to set.
        coming = {
            name: f"{name} is not known until {node.name} has run"
            for node in self._graph.own[tree.prefix + component.name]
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
        for sibling in self._graph.feeding(tree, component, stage):
            for name, found in self._outputs.all_of(sibling.name).items():
                reason = f"the output {name} is not known until {sibling.name} is applied"
                waits = reason if has_unknown(found.unknown) else None
                given.offer(
                    name, found.value, sensitive=found.sensitive, waiting=waits, is_output=True
                )
        resolver.taken += (each.model_copy(update={"digest": ""}) for each in side.taken)
        return given

    def secret_to_others(self, node: Node, given: Given) -> set[str]:
        """The inputs of its component, and the variables, that a root module declares sensitive."""
        own = {name for each in self._graph.own[node.owner] for name in each.part.secret_variables}
        return own | (self._secret_variables[node.tree] - given.variables.keys())

    def _given_names(self, tree: PackageTree) -> Collection[str]:
        """The variables that `--set` gives, or for a nested package its holder's inputs."""
        if tree.holder is None:
            return self._request.variables
        assert tree.outer is not None
        inherited = filter(None, map(tree.inherited_as, self._given_names(tree.outer)))
        return {*map(as_variable, tree.holder.inputs), *inherited}

    def _through(self, node: Node) -> list[Node]:
        return self._setters[node.name] + [node] * bool(node.part.sets or node.part.sets_values)

    def _nested(self, node: Node, tree: PackageTree, seen: dict[PackageTree, Scope]) -> Scope:
        """The scope of a nested package: its component's inputs, and what it inherits."""
        assert tree.outer is not None
        assert tree.holder is not None
        assert tree.nesting is not None
        outer = self._scope_in(node, tree.outer, seen)
        given = self.given(tree.outer, tree.holder, Stage.PACKAGE, outer)
        for name, source in inherited_variables(tree, outer).items():
            each, waits = outer.variables.get(source), outer.unknown.get(source)
            text = each and inherited_text(tree, name, each)
            is_secret, is_string = bool(each and each.sensitive), source in outer.strings
            given.offer(name, text, sensitive=is_secret, waiting=waits, is_output=is_string)
        resolver, waiting = given.resolver, len(given.resolver.waiting)
        values = resolver.resolve(tree.nesting.values or {}, tree.nesting.values_at)
        raise_errors(resolver.problems)
        reason = next(iter(resolver.waiting[waiting:]), None)
        texts = {name: each.value for name, each in given.variables.items()}
        scope = self._settled(tree, texts, None if reason else values, given.unknown)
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
            named_secrets=(*resolver.scope.named_secrets, *resolver.named_secrets),
            taken=(*resolver.scope.taken, *resolver.taken),
            strings=frozenset(given.strings & given.variables.keys()),
            passed=frozenset({*given.variables, *given.unknown}),
        )

    def _settled(
        self,
        tree: PackageTree,
        given: Mapping[str, str],
        values: Mapping[str, Any] | None,
        later: Collection[str],
    ) -> Scope:
        """A package's first scope. `values` is None, and `later` names variables, if not known."""
        definition = tree.package.definition
        kept = self._request.settled if tree.outer is None else None
        variables = settle_variables(definition, given) if kept is None else kept
        # A pattern that empty text fails is Zarf's way to make a variable required.
        raise_errors(
            unset_variable(each.name, definition.locate("variables", index))
            for index, each in enumerate(definition.package.variables)
            if each.name not in variables and each.name not in later
            if not compile_pattern(each.pattern).search("")
        )
        merged = merge_values(self._values[tree], values or {})
        if values is not None:
            tree.package.check_values(merged)
        find = partial(self._outputs.find, tree.prefix)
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


def _of_other_layers(graph: NodeGraph, layers: Collection[str]) -> set[str]:
    """The variables that only components outside these layers are seen to read."""
    inside, outside = set[str](), set[str]()
    for node in graph.nodes.values():
        named = inside if node.layer in layers or not layers else outside
        named.update(graph.top.links.variables.get(node.name.partition("/")[0], ()))
        if node.tree is graph.top:
            named.update(node.part.variables or ())
    return outside - inside


def template_variables(
    tree: PackageTree, scope: Scope, given: Given
) -> tuple[dict[str, VariableValue], dict[str, str]]:
    """The variables that a template sees, and the reason for each that is not known yet."""
    variables = {
        each.name: VariableValue(value="", sensitive=each.sensitive, auto_indent=each.auto_indent)
        for each in tree.package.definition.package.variables
    } | dict(scope.variables)
    for name, offered in given.variables.items():
        declared = variables.get(name, offered)
        sensitive = offered.sensitive or declared.sensitive
        update = {"sensitive": sensitive, "auto_indent": declared.auto_indent}
        variables[name] = offered.model_copy(update=update)
    unknown = {
        n: why for n, why in scope.unknown.items() if n not in given.variables
    } | given.unknown
    # An action gets a file's path, which is known before its text is.
    return {n: each for n, each in variables.items() if n not in unknown or each.path}, unknown
