"""A package's components as nodes, matched with the records of what is deployed."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from graphlib import TopologicalSorter
from typing import Any, NamedTuple

from dunnage.definition.checks import check_definition
from dunnage.definition.graph import layers_of, waits_for
from dunnage.definition.models import Component
from dunnage.errors import DunnageError, Location, raise_errors
from dunnage.packager.nested import PackageTree
from dunnage.protocol.kind import Part, Stage
from dunnage.protocol.secret_env import references_in
from dunnage.state.ledger import Ledger
from dunnage.state.records import NodeRecord

Graph = dict[str, list[str]]


class FileInput(NamedTuple):
    """A value from `--var-file`."""

    value: Any
    location: Location


@dataclass(frozen=True)
class Node:
    name: str
    tree: PackageTree
    component: Component
    """In the member's definition."""
    index: int
    """The component's."""
    position: int
    kind: str
    layer: str
    part: Part
    slot: str
    previous: NodeRecord | None
    file_inputs: Mapping[str, FileInput] = field(default_factory=dict)
    """They take the place of the component's inputs of the same names."""

    @property
    def file_secrets(self) -> list[Any]:
        """The values among `file_inputs` that its code declares sensitive."""
        inputs, marked = self.file_inputs.items(), self.part.secret_variables
        return [each.value for name, each in inputs if name.upper().replace("-", "_") in marked]

    @property
    def owner(self) -> str:
        """The component's path from the top package."""
        return self.tree.prefix + self.component.name

    @property
    def moved_from(self) -> str | None:
        return self.previous.name if self.previous and self.previous.name != self.name else None


def is_within(name: str, path: str) -> bool:
    return f"{name}/".startswith(f"{path}/")


class NodeGraph:
    """Every node of a package and of those in it, selected or not."""

    def __init__(
        self, top: PackageTree, ledger: Ledger, renames: Sequence[tuple[str, str]] = ()
    ) -> None:
        """`renames` are from later versions, oldest first: a path, and its new last segment."""
        self._renames = renames
        self.top, self._ledger, self._records = top, ledger, ledger.by_name()
        self.trees: list[PackageTree] = []
        self.nodes: dict[str, Node] = {}
        self.own: dict[str, list[Node]] = {}
        """Each component's nodes by its path, without those of a package in it."""
        self._add_package(top, None, [""])
        taken = {node.slot for node in self.nodes.values()}
        self.dropped = [record for record in ledger.in_order() if record.slot not in taken]
        self.providers = [node for node in self.nodes.values() if node.part.provides_cluster]
        self.setters = [n for n in self.nodes.values() if n.part.sets or n.part.sets_values]
        self.provider_of: dict[str, Node] = {}
        """For each node that comes after a provided cluster, the node that provides it."""
        self._after_cluster: Graph = {}
        if self.providers:
            self._follow_providers()

    def edges(self, owners: Collection[str]) -> Graph:
        """What each node of these components waits for, among them."""
        graph: Graph = {}
        self._link_package(self.top, owners, [], graph)
        for name in graph.keys() & self._after_cluster.keys():
            graph[name] += (each for each in self._after_cluster[name] if each in graph)
        return {name: list(dict.fromkeys(graph[name])) for name in self.nodes if name in graph}

    def replace(self, node: Node) -> None:
        """Put a node in the place of the one of that name. It may have taken a dropped record."""
        self.nodes[node.name] = node
        own = self.own[node.owner]
        own[[each.name for each in own].index(node.name)] = node
        self.dropped = [record for record in self.dropped if record.slot != node.slot]

    def last_of_cluster(self, provider: Node) -> Node:
        """The node after which its cluster is ready for use."""
        return [each for each in self.own[provider.owner] if each.kind == provider.kind][-1]

    def below(self, tree: PackageTree, component: Component) -> Iterator[Node]:
        yield from self.own[tree.prefix + component.name]
        if inner := tree.inner(component):
            for each in inner.package.definition.package.components:
                yield from self.below(inner, each)

    def used_by(self, node: Node) -> list[Node]:
        """The nodes that it takes outputs from, or that it or its holders name in `needs`."""
        siblings = [self.nodes[f"{node.owner}/{need}"] for need in node.part.needs]
        used = [each for each in siblings if each.part.outputs]
        if node.part.needs_cluster and node.name in self.provider_of:
            used.append(self.provider_of[node.name])
        return used + [
            used
            for tree, component in holders(node)
            for name in tree.links.uses[component.name]
            for used in self.below(tree, tree.components[name])
        ]

    def feeding(self, tree: PackageTree, component: Component, stage: int) -> list[Node]:
        """The component's own nodes whose outputs its later stages see as variables."""
        nodes = self.own[tree.prefix + component.name]
        return [n for n in nodes if n.part.outputs and not n.part.name and n.part.stage < stage]

    def sources_of(self, node: Node) -> list[str]:
        """The names of the nodes whose outputs it may need."""
        feeding = [
            each
            for depth, (tree, component) in enumerate(holders(node))
            for each in self.feeding(tree, component, Stage.PACKAGE if depth else node.part.stage)
        ]
        if node.part.stage == Stage.CLUSTER:  # it may refer to any of its own component's units
            feeding += (each for each in self.own[node.owner] if each.part.stage < Stage.CLUSTER)
        provider = [self.provider_of[node.name].name] if node.name in self.provider_of else []
        return [
            each.name for each in (*self.used_by(node), *feeding) if each.part.outputs
        ] + provider

    def _follow_providers(self) -> None:
        """Make each component that needs a cluster wait for the nearest provider above it."""
        graph = self.edges(self.own)
        before = {each.name: all_before(each.name, graph) for each in self.providers}
        for nodes in self.own.values():
            above = [each for each in self.providers if nodes and each.position < nodes[0].position]
            if above and any(n.part.needs_cluster or references_in(n.part.settings) for n in nodes):
                for node in (each for each in nodes if each.name not in before[above[-1].name]):
                    self._after_cluster[node.name] = [self.last_of_cluster(above[-1]).name]
        graph = self.edges(self.own)
        for name in TopologicalSorter(graph).static_order():
            earlier = (self.nodes[need] for need in graph[name])
            found = (
                n if n.part.provides_cluster else self.provider_of.get(n.name) for n in earlier
            )
            nearest = max(filter(None, found), key=lambda each: each.position, default=None)
            if nearest and not self.nodes[name].part.provides_cluster:
                self.provider_of[name] = nearest

    def _add_package(self, tree: PackageTree, layer: str | None, prefixes: list[str]) -> None:
        """Add a package's nodes. `prefixes` are its own, and then those from before a rename."""
        definition = tree.package.definition
        raise_errors([*check_definition(definition), *tree.links.problems])
        self.trees.append(tree)
        layers = layers_of(definition.package)
        for index, component in enumerate(definition.package.components):
            later = self._later_names(tree, component.name)
            names = filter(None, (component.name, *later, component.moved_from))
            paths = [prefix + name for name in names for prefix in prefixes]
            own_layer, inner = layer or layers[component.name], tree.inner(component)
            self.own[paths[0]] = []
            parts = sorted(tree.parts(component), key=lambda each: each[1].stage)
            for kind, part in parts:
                if inner and part.stage > Stage.PACKAGE:
                    self._add_package(inner, own_layer, [f"{path}/" for path in paths])
                    inner = None
                self._add_node(tree, index, own_layer, kind.key, part, paths)
            if inner:
                self._add_package(inner, own_layer, [f"{path}/" for path in paths])

    def _later_names(self, tree: PackageTree, name: str) -> Iterator[str]:
        for path, new in self._renames:
            if path == tree.prefix + name and new not in tree.components:
                name = new
                yield name

    def _add_node(
        self, tree: PackageTree, index: int, layer: str, kind: str, part: Part, paths: list[str]
    ) -> None:
        names = [f"{path}/{part.name}" if part.name else path for path in paths]
        name, previous = names[0], next(filter(None, map(self._records.get, names)), None)
        definition = tree.package.definition
        if name in self.nodes:
            raise DunnageError(
                f"two parts of the package would both be named {name}",
                remedy="Move one of them to a component of its own.",
                location=definition.locate("components", index),
            )
        if previous and previous.kind != kind:
            raise DunnageError(
                f"{previous.name} is deployed as {previous.kind}, and this package makes it {kind}",
                remedy="Remove it first, or give the new one another name.",
            )
        self.nodes[name] = Node(
            name=name,
            tree=tree,
            component=definition.package.components[index],
            index=index,
            position=len(self.nodes),
            kind=kind,
            layer=layer,
            part=part,
            slot=previous.slot if previous else self._ledger.free_slot(name),
            previous=previous,
        )
        self.own[paths[0]].append(self.nodes[name])

    def _link_package(
        self, tree: PackageTree, owners: Collection[str], start: list[str], graph: Graph
    ) -> list[str]:
        """Add its edges after the nodes `start`, and return the nodes that it ends with."""
        present = [c for name, c in tree.components.items() if tree.prefix + name in owners]
        needs, ends = waits_for(present, tree.links.uses), dict[str, list[str]]()
        for name in TopologicalSorter(needs).static_order():
            before = [end for need in needs[name] for end in ends[need]] or start
            ends[name] = self._link_stages(tree, tree.components[name], owners, before, graph)
        needed = {need for each in needs.values() for need in each}
        return [end for name in needs if name not in needed for end in ends[name]] or start

    def _link_stages(
        self,
        tree: PackageTree,
        component: Component,
        owners: Collection[str],
        start: list[str],
        graph: Graph,
    ) -> list[str]:
        nodes, inner = self.own[tree.prefix + component.name], tree.inner(component)
        reached, beside = start, list[str]()
        for stage in sorted({node.part.stage for node in nodes} | {Stage.PACKAGE, Stage.AFTER}):
            if stage == Stage.AFTER:
                reached = [*reached, *beside]
            staged = [node for node in nodes if node.part.stage == stage]
            for node in staged:
                graph[node.name] = [*reached, *(f"{node.owner}/{n}" for n in node.part.needs)]
            beside += [node.name for node in staged if node.part.background]
            reached = [node.name for node in staged if not node.part.background] or reached
            if inner and stage == Stage.PACKAGE:
                reached = self._link_package(inner, owners, reached, graph)
        return reached


def all_before(name: str, graph: Graph) -> set[str]:
    found, frontier = set[str](), list(graph[name])
    while frontier:
        if (need := frontier.pop()) not in found:
            found.add(need)
            frontier += graph[need]
    return found


def holders(node: Node) -> Iterator[tuple[PackageTree, Component]]:
    """A node's component, then the one that nests that package, and so on outward."""
    tree = node.tree
    yield tree, node.component
    while tree.outer and tree.holder:
        yield tree.outer, tree.holder
        tree = tree.outer
