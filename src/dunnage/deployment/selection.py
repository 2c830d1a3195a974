"""Which nodes one deploy works on.

Plain names in `--components` follow Zarf's rules, which add required and default components. A
path, `--target`, `--with-dependencies` or `--with-dependents` selects only what it names.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import PurePosixPath

from dunnage.definition.graph import reversed_graph
from dunnage.definition.selection import (
    check_layers,
    left_out,
    match_components,
    names_parts,
    nothing_matches,
    parts_at,
    runs_here,
    split_scope,
)
from dunnage.deployment.aim import Aim
from dunnage.deployment.graph import Graph, Node, NodeGraph, all_before, is_within
from dunnage.deployment.tools import check_platform
from dunnage.errors import DunnageError, suggest
from dunnage.packager.nested import PackageTree
from dunnage.packager.request import DeployRequest
from dunnage.protocol.aim import ResourceAim
from dunnage.protocol.registry import kind_named

UNCHANGED = "unchanged, and not checked for drift"
_NOT_SELECTED = "not selected"


class Selection:
    def __init__(self, graph: NodeGraph, request: DeployRequest, aim: Aim) -> None:
        self._graph, self._request, self._aim = graph, request, aim
        patterns, expands = request.components, aim.with_dependencies or aim.with_dependents
        self.is_narrowed = bool(request.parts or names_parts(patterns) or aim.targets or expands)
        self._chosen: set[str] = set()
        """The components that Zarf's rules select. Some may have no node."""
        self._reasons: dict[str, str] = {}
        """Why each component or node is left out, by its path."""
        self.names = self._named_parts() if self.is_narrowed else self._by_zarfs_rules()
        """The selected nodes, and the dropped ones that `--prune` may destroy."""
        self.resources = self._resource_aims()
        """What the engine's plan is limited to, for each node that has such flags."""
        self.parts = tuple(sorted(self.names)) if self.is_narrowed else ()
        self._leave_out(aim.unchanged, UNCHANGED)
        if aim.refresh_only:
            self._only_with_state()
        self.is_by_part = any("/" in each for each in patterns) or self.is_narrowed or aim != Aim()
        """It may leave out some of a component's nodes, or required components."""
        self.owners = self._owners()
        """The paths of the selected components."""

    @property
    def left_out(self) -> dict[str, str]:
        """The reasons, with a component in place of its nodes where they all have the same."""
        reasons = dict(self._reasons)
        for owner in reversed(self._graph.own) if self.is_by_part else ():
            inside = [] if owner in self.owners else [n for n in reasons if is_within(n, owner)]
            if len(same := {reasons[name] for name in inside}) == 1:
                reasons = {owner if name in inside else name: why for name, why in reasons.items()}
                reasons[owner] = same.pop()
        return reasons

    def edges(self, graph: NodeGraph) -> Graph:
        """What each selected node waits for. One that is left out still passes the order on."""
        deployed = (each.owner for each in graph.nodes.values() if each.previous)
        edges = graph.edges(self.owners | _with_holders(deployed if self.is_by_part else ()))

        def nearest(name: str) -> Iterator[str]:
            seen = set(frontier := list(edges[name]))
            for need in frontier:
                if need in self.names:
                    yield need
                else:
                    frontier += (each for each in edges[need] if each not in seen)
                    seen.update(edges[need])

        return {name: list(nearest(name)) for name in edges if name in self.names}

    def _all_names(self) -> list[str]:
        return [*self._graph.nodes, *(each.name for each in self._graph.dropped)]

    def _by_zarfs_rules(self) -> set[str]:
        request, graph = self._request, self._graph
        plain = [each for each in request.components if "/" not in each]
        self._chosen = set(self._components(graph.top, plain, request.layers))
        self.names = {name for name, node in graph.nodes.items() if node.owner in self._chosen}
        self.names.update(each.name for each in graph.dropped)
        paths = [each for each in request.components if "/" in each]
        self._leave_out(match_components(paths, self._all_names())[1], "excluded")
        return self.names

    def _components(
        self, tree: PackageTree, patterns: Sequence[str], layers: Sequence[str] = ()
    ) -> Iterator[str]:
        """The paths of the components that Zarf's rules select, also in nested packages."""
        self._check_deployable(tree)
        reasons = left_out(tree.package.definition.package, patterns, layers)
        self._reasons |= {tree.prefix + name: reason for name, reason in reasons.items()}
        for name in (each for each in tree.components if each not in reasons):
            yield from self._with_nested(tree, name)

    def _check_deployable(self, tree: PackageTree) -> None:
        check_platform(tree.package)
        metadata = tree.package.definition.package.metadata
        if self._request.namespace and not metadata.allow_namespace_override:
            raise DunnageError(
                f"the package {metadata.name} does not allow --namespace",
                location=tree.package.definition.locate("metadata", "allowNamespaceOverride"),
            )

    def _with_nested(self, tree: PackageTree, name: str) -> Iterator[str]:
        yield tree.prefix + name
        if (inner := tree.inner(tree.components[name])) and inner.nesting:
            yield from self._components(inner, inner.nesting.components)

    def _named_parts(self) -> set[str]:
        graph, request, top = self._graph, self._request, self._graph.top
        self._check_deployable(top)
        check_layers(request.layers, top.package.definition.package.layers)
        here = [name for name, each in top.components.items() if runs_here(each)]
        for name in (each for each in top.components if each not in here):
            self._reasons[name] = f"only for {top.components[name].only.local_os}"
        possible = {path for name in here for path in self._with_nested(top, name)}
        wanted = set(request.parts) or self._wanted(possible)
        self.names = {each.name for each in graph.dropped} & wanted
        for name, node in graph.nodes.items():
            if request.layers and node.layer not in request.layers and node.owner in possible:
                self._reasons[name] = f"in layer {node.layer}"
            elif node.owner in possible and name in wanted:
                self.names.add(name)
            elif node.owner in possible:
                self._reasons[name] = _NOT_SELECTED
        if not self.names:
            reasons = (f"{n}: {why}" for n, why in self._reasons_for(wanted))
            remedy = "Check --components and --layer."
            raise DunnageError("no component is selected", detail="\n".join(reasons), remedy=remedy)
        _check_groups(top, self.names)
        return self.names

    def _reasons_for(self, names: Collection[str]) -> Iterator[tuple[str, str]]:
        """The reasons that concern these nodes."""
        for path, reason in self._reasons.items():
            if any(is_within(name, path) for name in names):
                yield path, reason

    def _wanted(self, possible: Collection[str]) -> set[str]:
        """The nodes that the flags name, and those that go with them."""
        patterns, aim, nodes = self._request.components, self._aim, self._graph.nodes
        wanted, excluded = match_components(patterns, self._all_names())
        if aim.targets:
            allowed = wanted if names_parts(patterns) else nodes.keys() - excluded
            wanted = {self._aimed_at("--target", each, allowed)[0] for each in aim.targets}
        elif aim.replace and all(each.startswith("-") for each in patterns):
            allowed = nodes.keys() - excluded
            wanted = {self._aimed_at("--replace", each, allowed)[0] for each in aim.replace}
        elif all(each.startswith("-") for each in patterns):
            raise DunnageError(
                "--with-dependencies and --with-dependents need something to start from",
                remedy="Name it with --components.",
            )
        start = wanted & nodes.keys()
        if aim.with_dependencies or aim.with_dependents:
            edges = self._dependencies(start, possible)
            for graph in [edges] * aim.with_dependencies + [
                reversed_graph(edges)
            ] * aim.with_dependents:
                wanted.update(*(all_before(name, graph) for name in start & graph.keys()))
        for node in [nodes[name] for name in wanted & nodes.keys()]:
            if node.part.needs_cluster and not node.part.needs_init:  # it may run those images
                own = self._graph.own[node.owner]
                wanted.update(
                    n.name for n in own if n.part.needs_init and n.position < node.position
                )
        return wanted - excluded

    def _dependencies(self, start: Collection[str], possible: Collection[str]) -> Graph:
        """The graph over what is named, deployed, required or default, and what those use."""
        graph, top = self._graph, self._graph.top
        named = {_component(n) for n in graph.nodes.values() if n.previous or n.name in start}
        groups = {top.components[name].group for name in named} - {""}
        usual = [
            name
            for name, each in top.components.items()
            if name in named or each.required or (each.default and each.group not in groups)
        ]
        for name in usual:
            usual += (each for each in top.links.uses[name] if each not in usual)
        return graph.edges({path for path in possible if path.partition("/")[0] in usual})

    def _resource_aims(self) -> dict[str, ResourceAim]:
        aim = self._aim
        targets = [self._aimed_at("--target", each, self.names) for each in aim.targets]
        replaced = [self._aimed_at("--replace", each, self.names) for each in aim.replace]
        aims = {
            name: ResourceAim(
                targets=tuple(dict.fromkeys(address for at, address in targets if at == name)),
                replace=tuple(dict.fromkeys(address for at, address in replaced if at == name)),
                refresh_only=aim.refresh_only,
            )
            for name in self.names
        }
        return {name: each for name, each in aims.items() if each != ResourceAim()}

    def _aimed_at(self, flag: str, text: str, selected: Collection[str]) -> tuple[str, str]:
        """Split `[COMPONENT:]ADDRESS` into the one node that it means, and the address."""
        scope, address = split_scope(text)
        nodes = self._graph.nodes
        roots = [name for name, node in nodes.items() if kind_named(node.kind).takes_aim]
        if not address.strip():
            raise DunnageError(f"{flag} has no address", remedy="Write COMPONENT:ADDRESS.")
        if scope and not parts_at(scope, nodes):
            raise nothing_matches(scope, nodes)
        found = [scope] if scope in roots else sorted(parts_at(scope or "*", roots))
        if not found:
            raise DunnageError(
                f"{flag} takes the address of a Terraform resource, and {scope or 'the package'} "
                "has no root module",
                remedy="To deploy one part alone, give its path to --components.",
            )
        if not (chosen := [name for name in found if name in selected]):
            remedy = "Check --components and --layer."
            raise DunnageError(f"{flag} names {found[0]}, which is not selected", remedy=remedy)
        if chosen[1:]:
            raise DunnageError(
                f"{flag} {text} could mean {len(chosen)} parts",
                remedy=f"Write it as {chosen[0]}:{address}. {suggest('', chosen, noun='parts')}",
            )
        return chosen[0], address

    def _only_with_state(self) -> None:
        nodes = [each for name, each in self._graph.nodes.items() if name in self.names]
        self.names = {each.name for each in nodes}
        stateless = (each.name for each in nodes if not kind_named(each.kind).takes_aim)
        self._leave_out(stateless, "no state to refresh")
        self._leave_out((each.name for each in nodes if not each.previous), "not deployed")
        if not self.names:
            raise DunnageError(
                "--refresh-only finds no deployed root module among what is selected",
                remedy="`dunnage drift` checks everything else.",
            )

    def _leave_out(self, names: Iterable[str], reason: str) -> None:
        going = self.names.intersection(names)
        self.names -= going
        self._reasons |= {name: reason for name in self._graph.nodes if name in going}

    def _owners(self) -> set[str]:
        nodes = self._graph.nodes.values()
        selected = _with_holders(each.owner for each in nodes if each.name in self.names)
        return selected | (self._chosen - _with_holders(each.owner for each in nodes))


def _component(node: Node) -> str:
    return node.name.partition("/")[0]


def _with_holders(owners: Iterable[str]) -> set[str]:
    return {str(path) for owner in owners for path in (owner, *PurePosixPath(owner).parents[:-1])}


def _check_groups(top: PackageTree, names: Collection[str]) -> None:
    first: dict[str, str] = {}
    for name in sorted({each.partition("/")[0] for each in names} & top.components.keys()):
        if (group := top.components[name].group) and first.setdefault(group, name) != name:
            raise DunnageError(
                f"the group {group} takes one component, not both {first[group]} and {name}",
                remedy="Exclude one of them with a leading '-'.",
            )
