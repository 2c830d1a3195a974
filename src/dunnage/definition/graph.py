"""Which component waits for which."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dunnage.definition.models import Component, Package


def layers_of(package: Package) -> dict[str, str]:
    layers, layer = {}, package.layers[0]
    for component in package.components:
        layers[component.name] = layer = component.layer or layer
    return layers


def waits_for(
    components: Sequence[Component], uses: Mapping[str, Collection[str]]
) -> dict[str, list[str]]:
    """The graph over `components`. `uses` gives those that each one names or refers to.

    A component without `needs` waits for all above it. It gets an edge only to those that
    nothing above waits for already, which keeps a long chain linear.
    """
    present = {component.name for component in components}
    graph: dict[str, list[str]] = {}
    loose_ends: dict[str, None] = {}
    for component in components:
        needs = [name for name in uses[component.name] if name in present]
        if component.needs is None:
            needs += loose_ends
        graph[component.name] = list(dict.fromkeys(needs))
        for name in needs:
            loose_ends.pop(name, None)
        loose_ends[component.name] = None
    return graph


def find_cycle(graph: Mapping[str, Iterable[str]]) -> list[str] | None:
    """Names of which each waits for the next. The last is the first again."""
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        return list(reversed(error.args[1]))
    return None


def reversed_graph(graph: Mapping[str, Iterable[str]]) -> dict[str, list[str]]:
    """The order of removal: last first, and each after all that waited for it."""
    users: dict[str, list[str]] = {name: [] for name in reversed(list(graph))}
    for name, needs in graph.items():
        for need in needs:
            if need in users:
                users[need].append(name)
    return users
