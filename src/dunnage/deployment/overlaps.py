"""Nodes are planned one by one. This is what follows when two are about the same thing."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from dunnage.deployment.clusters.select import cluster_of
from dunnage.deployment.graph import Node
from dunnage.deployment.resolve import Resolver
from dunnage.deployment.steps import with_plan
from dunnage.deployment.zarf_secret import INSTALLED
from dunnage.errors import DunnageError
from dunnage.protocol.changes import NodePlan
from dunnage.protocol.steps import Planned


def each_change_once(nodes: Iterable[Planned]) -> Iterator[NodePlan]:
    """A namespace that several nodes need is listed under the first."""
    listed: set[str] = set()
    for planned in nodes:
        repeated = listed.intersection(planned.shared)
        listed.update(planned.shared)
        changes = tuple(each for each in planned.plan.changes if each.address not in repeated)
        yield planned.plan.model_copy(update={"changes": changes})


def without_adopted(removal: Planned, nodes: Mapping[str, Planned]) -> Planned:
    """A dropped node goes last, and by then destroys nothing that another has taken over."""
    if not removal.holds:
        return removal
    new_owners = {address: name for name, planned in nodes.items() for address in planned.holds}
    plan, whole = removal.plan, new_owners.keys() >= set(removal.holds)
    addresses = removal.holds if whole else [each.address for each in plan.changes]
    notes = [f"{each} passes to {new_owners[each]}." for each in addresses if each in new_owners]
    changes = (
        () if whole else tuple(each for each in plan.changes if each.address not in new_owners)
    )
    return with_plan(removal, changes=changes, notes=(*plan.notes, *notes))


def check_releases(resolver: Resolver, node: Node, planned: Planned) -> None:
    """Two copies of a package would each upgrade the other's release away."""
    new = _releases(planned.facts) - _releases(node.previous.facts if node.previous else {})
    if not new:
        return
    session, (cluster, _) = resolver.session, resolver.destinations.of(node)
    for other in resolver.graph.nodes.values():
        if other.tree is not node.tree and (record := session.ledger.nodes.get(other.slot)):
            _refuse_same_release(node, other, new & _releases(record.facts))
    if resolver.request.take_ownership or cluster is None:
        return
    store, package = session.ledger.store, node.tree.package.definition.package.metadata.name
    for name, records in session.neighbours.in_store(store).items():
        for record in (each for each in records if INSTALLED in each.facts):
            there, context = cluster_of(record), record.desired.context
            same = there and there.identity == cluster.identity
            common = new & _releases(record.facts)
            if common and same and context and context.package == package:
                raise DunnageError(
                    f"the release {min(common)} belongs to the deployment {name}",
                    remedy="Give a second copy its own --namespace or cluster. To move the "
                    "release to this deployment, add --take-ownership.",
                ).about(node=node.name)


def check_nested_releases(resolver: Resolver, plans: Mapping[str, Planned]) -> None:
    """The same among nodes that have no record yet."""
    first: dict[str, Node] = {}
    for name, planned in plans.items():
        for release in _releases(planned.facts):
            node = resolver.nodes[name]
            _refuse_same_release(node, first.setdefault(release, node), {release})


def _refuse_same_release(node: Node, other: Node, common: set[str]) -> None:
    """As in Zarf, different packages or components may take turns at one release."""
    names = {each.tree.package.definition.package.metadata.name for each in (node, other)}
    if common and node.tree is not other.tree and len(names) == 1:
        raise DunnageError(
            f"{other.name} and {node.name} would both be the release {min(common)}",
            remedy="Build the second copy with another namespace or release name.",
        )


def _releases(facts: Mapping[str, Any]) -> set[str]:
    return {f"{each['namespace']}/{each['chartName']}" for each in facts.get(INSTALLED) or ()}
