"""What follows when nodes use each other, or concern the same state, release or object."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from dunnage.deployment.clusters.select import cluster_of
from dunnage.deployment.graph import Node
from dunnage.deployment.resolve import Resolver
from dunnage.deployment.zarf_secret import INSTALLED
from dunnage.errors import DunnageError, raise_errors
from dunnage.protocol.changes import NodePlan
from dunnage.protocol.registry import lacking_plugins
from dunnage.protocol.steps import Planned
from dunnage.state.foreign import is_foreign
from dunnage.state.records import CLAIM, NodeRecord


def check_unused(going: Iterable[NodeRecord], staying: Iterable[NodeRecord]) -> None:
    by_slot = {record.slot: record for record in going}
    for user in staying:
        for used in (by_slot[slot] for slot in user.uses if slot in by_slot):
            is_sibling = used.component == user.component
            goes, stays = (each.name if is_sibling else each.component for each in (used, user))
            raise DunnageError(
                f"{goes} cannot be removed while {stays} uses it",
                remedy=f"Select {stays} too, or remove it first.",
            )


def check_claim(resolver: Resolver, node: Node, planned: Planned) -> None:
    """Refuse two nodes with one backend state: each would destroy what the other created."""
    claim, session = planned.facts.get(CLAIM), resolver.session
    if not claim or (node.previous and node.previous.facts.get(CLAIM) == claim):
        return
    deployments = {session.name: list(session.ledger.nodes.values())}
    for store in filter(None, (session.ledger.outside, session.ledger.store)):
        deployments |= session.neighbours.in_store(store)
    for name, records in deployments.items():
        for owner in records:
            if owner.facts.get(CLAIM) != claim:
                continue
            remedy = (
                "Give each a state of its own, with ${{ deployment.name }} in the backend's key."
            )
            if name == session.name:
                remedy = f"For a rename, add 'movedFrom: {owner.component}'. Or use another key."
            raise DunnageError(
                f"its backend holds the state of {owner.name} in the deployment {name}",
                remedy=remedy,
                location=node.tree.package.definition.locate("components", node.index, node.kind),
            ).about(node=node.name)


def check_plugins(records: Iterable[NodeRecord]) -> None:
    """Name all that these nodes need and this installation lacks, before any of them is touched."""
    raise_errors(
        problem
        for each in records
        for problem in lacking_plugins({each.kind: each.plugin}).values()
    )


def each_change_once(nodes: Iterable[Planned]) -> Iterator[NodePlan]:
    """List a shared change, such as creating a namespace, only under the first node."""
    listed: set[str] = set()
    for planned in nodes:
        repeated = listed.intersection(planned.shared)
        listed.update(planned.shared)
        changes = tuple(each for each in planned.plan.changes if each.address not in repeated)
        yield planned.plan.model_copy(update={"changes": changes})


def check_releases(resolver: Resolver, node: Node, planned: Planned) -> None:
    """Refuse a Helm release that another copy of the same package already has."""
    had = node.previous.facts if node.previous and not is_foreign(node.previous.source) else {}
    new = _releases(planned.facts) - _releases(had)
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
    """Refuse two new copies of a nested package that would share a Helm release."""
    first: dict[str, Node] = {}
    for name, planned in plans.items():
        for release in _releases(planned.facts):
            node = resolver.nodes[name]
            _refuse_same_release(node, first.setdefault(release, node), {release})


def _refuse_same_release(node: Node, other: Node, common: set[str]) -> None:
    """Refuse a release shared by two copies of a package. As in Zarf, other packages may."""
    names = {each.tree.package.definition.package.metadata.name for each in (node, other)}
    if common and node.tree is not other.tree and len(names) == 1:
        raise DunnageError(
            f"{other.name} and {node.name} would both be the release {min(common)}",
            remedy="Build the second copy with another namespace or release name.",
        )


def _releases(facts: Mapping[str, Any]) -> set[str]:
    return {f"{each['namespace']}/{each['chartName']}" for each in facts.get(INSTALLED) or ()}
