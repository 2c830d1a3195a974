"""A package's components as nodes, matched with the records of what is deployed."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

from dunnage.archive.package import BuiltPackage
from dunnage.definition.checks import check_definition
from dunnage.definition.graph import layers_of, waits_for
from dunnage.definition.links import find_links
from dunnage.definition.models import Component
from dunnage.errors import DunnageError, raise_errors
from dunnage.kinds.kind import ExpandContext, Part
from dunnage.kinds.registry import kinds, referring_keys
from dunnage.state.ledger import Ledger
from dunnage.state.records import NodeRecord


@dataclass(frozen=True)
class Node:
    name: str
    component: Component
    index: int
    """The component's, in the definition."""
    position: int
    kind: str
    layer: str
    part: Part
    siblings: tuple[str, ...]
    """Nodes of its own component that come first."""
    slot: str
    previous: NodeRecord | None

    @property
    def moved_from(self) -> str | None:
        return self.previous.name if self.previous and self.previous.name != self.name else None


class Layout:
    """Every node of a package, selected or not."""

    def __init__(self, package: BuiltPackage, ledger: Ledger) -> None:
        definition = package.definition
        self._components = definition.package.components
        self.links = find_links(definition, referring_keys())
        raise_errors([*check_definition(definition), *self.links.problems])
        self.nodes = {node.name: node for node in _expand(package, ledger)}
        self.of_component: dict[str, list[str]] = {name: [] for name in definition.blocks}
        for node in self.nodes.values():
            self.of_component[node.component.name].append(node.name)
        taken = {node.slot for node in self.nodes.values()}
        self.dropped = [record for record in ledger.in_order() if record.slot not in taken]

    def graph(self, components: Collection[str]) -> dict[str, list[str]]:
        """What each node of these components waits for, among them."""
        present = [each for each in self._components if each.name in components]
        needs = waits_for(present, self.links.uses)

        def ends(name: str) -> list[str]:
            # A component with nothing in it still passes the order on.
            return self.of_component[name] or [end for need in needs[name] for end in ends(need)]

        return {
            name: [
                *self.nodes[name].siblings,
                *(end for need in needs[component] for end in ends(need)),
            ]
            for component in needs
            for name in self.of_component[component]
        }

    def used_by(self, node: Node) -> list[str]:
        """The nodes of the components that it names or refers to."""
        used = self.links.uses[node.component.name]
        return [name for component in used for name in self.of_component[component]]


def _expand(package: BuiltPackage, ledger: Ledger) -> Iterator[Node]:
    definition, records = package.definition, ledger.by_name()
    layers, position = layers_of(definition.package), 0
    for index, component in enumerate(definition.package.components):
        earlier: tuple[str, ...] = ()
        for key, kind in kinds().items():
            if (block := definition.blocks[component.name].get(key)) is None:
                continue
            packed = package.manifest.packed(component.name, key)
            parts = kind.expand(block, ExpandContext(component.name, packed, package.contents))
            for part in parts:
                name = _path(component.name, part.name)
                previous = _record_of(component, part, key, records)
                yield Node(
                    name=name,
                    component=component,
                    index=index,
                    position=(position := position + 1),
                    kind=key,
                    layer=layers[component.name],
                    part=part,
                    siblings=(*earlier, *(_path(component.name, need) for need in part.needs)),
                    slot=previous.slot if previous else ledger.free_slot(name),
                    previous=previous,
                )
            earlier = tuple(_path(component.name, part.name) for part in parts) or earlier


def _path(component: str, part: str) -> str:
    return f"{component}/{part}" if part else component


def _record_of(
    component: Component, part: Part, kind: str, records: Mapping[str, NodeRecord]
) -> NodeRecord | None:
    record = records.get(_path(component.name, part.name))
    if record is None and component.moved_from:
        record = records.get(_path(component.moved_from, part.name))
    if record and record.kind != kind:
        raise DunnageError(
            f"{record.name} is deployed as {record.kind}, and this package makes it {kind}",
            remedy="Remove it first, or give the new one another name.",
        )
    return record
