"""Refusals that keep one node from harming another."""

from __future__ import annotations

from collections.abc import Iterable

from dunnage.deployment.graph import Node
from dunnage.deployment.resolve import Resolver
from dunnage.errors import DunnageError, raise_errors
from dunnage.protocol.registry import lacking_plugins
from dunnage.protocol.steps import Planned
from dunnage.state.records import CLAIM, NodeRecord


def check_unused(going: Iterable[NodeRecord], staying: Iterable[NodeRecord]) -> None:
    by_slot = {record.slot: record for record in going}
    for user in staying:
        for used in (by_slot[slot] for slot in user.uses if slot in by_slot):
            raise DunnageError(
                f"{used.component} cannot be removed while {user.component} uses it",
                remedy=f"Select {user.component} too, or remove it first.",
            )


def check_claim(resolver: Resolver, node: Node, planned: Planned) -> None:
    """Two nodes with one state would each destroy what the other made."""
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
