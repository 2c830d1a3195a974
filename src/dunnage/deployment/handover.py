"""Handing an object over from one node to another, in whichever order they are applied.

A plan says which objects it `takes` from other nodes. Each of those nodes is planned again with
the objects that it `passes` on, so that it leaves them in place.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from dunnage.deployment.clusters.select import cluster_of
from dunnage.deployment.resolve import Resolver
from dunnage.deployment.steps import with_plan
from dunnage.errors import Problem, raise_errors
from dunnage.protocol.changes import Change
from dunnage.protocol.steps import Planned


def passed_on(resolver: Resolver, plans: Mapping[str, Planned]) -> dict[str, dict[str, str]]:
    """For each selected node that gives objects up, their addresses and the nodes taking them."""
    passes: dict[str, dict[str, str]] = {}
    for taker, planned in plans.items():
        for address, recorded_as in planned.takes.items():
            giver = _name_today(resolver, recorded_as)
            if giver and giver in plans and address not in plans[giver].holds:
                passes.setdefault(giver, {})[address] = taker if address in planned.holds else ""
    return passes


def in_same_cluster(
    resolver: Resolver, slot: str, plans: Mapping[str, Planned]
) -> dict[str, Planned]:
    """The plans of the nodes that go to a recorded node's cluster, or whose cluster is unknown."""
    own = cluster_of(resolver.session.ledger.nodes[slot])

    def is_beside(name: str) -> bool:
        other = resolver.destinations.of(resolver.nodes[name])[0]
        return own is None or other is None or own.identity == other.identity

    return {name: each for name, each in plans.items() if each.holds and is_beside(name)}


def without_handed_over(removal: Planned, plans: Mapping[str, Planned]) -> Planned:
    """Leave out of a dropped node's removal what another node takes over, or still needs."""
    if not removal.holds and not any(each.takes for each in plans.values()):
        return removal
    new_owners = {address: name for name, planned in plans.items() for address in planned.holds}
    needed = {address for planned in plans.values() for address in planned.takes}
    plan = removal.plan
    whole = bool(removal.holds) and new_owners.keys() >= set(removal.holds)
    addresses = removal.holds if whole else [each.address for each in plan.changes]
    notes = [f"{each} passes to {new_owners[each]}." for each in addresses if each in new_owners]
    # Its delete hooks might wipe what lives on in another node.
    hands_over = any(each.address in needed for each in plan.changes)
    changes = tuple(
        Change(address=each.address, type=each.type, action="forget", reason="the package uses it")
        if each.address in needed
        else each
        for each in (() if whole else plan.changes)
        if (not hands_over if each.action == "run" else each.address not in new_owners)
    )
    return with_plan(removal, changes=changes, notes=(*plan.notes, *notes))


def contested(
    resolver: Resolver, name: str, planned: Planned, plans: Mapping[str, Planned]
) -> tuple[Problem, ...]:
    """Refuse to take objects from nodes that still want them, or that may."""
    return tuple(problem for _, problem in _contests(resolver, name, planned, plans))


def with_contests(resolver: Resolver, plans: Mapping[str, Planned]) -> dict[str, Planned]:
    """Raise for an object that two nodes want. One of an unselected node is only an obstacle."""
    result, problems = dict(plans), list(_created_twice(resolver, plans))
    for name, planned in plans.items():
        found = [] if planned.plan.deferred else list(_contests(resolver, name, planned, plans))
        problems += (problem for giver, problem in found if giver in plans)
        if found:  # an earlier action may yet give it to this node's release
            obstacles = (*planned.obstacles, *(problem for _, problem in found))
            result[name] = planned.model_copy(update={"obstacles": obstacles})
    raise_errors(problems)
    return result


def _contests(
    resolver: Resolver, name: str, planned: Planned, plans: Mapping[str, Planned]
) -> Iterator[tuple[str, Problem]]:
    """Yield each node that an object cannot be taken from, with the reason."""
    if resolver.request.take_ownership:
        return
    previous = resolver.nodes[name].previous
    had = {each.address for each in previous.resources} if previous else ()
    for address, recorded_as in planned.takes.items():
        giver = _name_today(resolver, recorded_as)
        if giver is None or address in had or address not in planned.holds:
            continue
        if giver not in plans:
            summary = f"{address} belongs to {giver}, which is not selected"
            remedy = "Select both, so that it is handed over. Or add --take-ownership."
            yield giver, Problem(summary, remedy=remedy, node=name)
        elif address in plans[giver].holds:
            summary = f"{address} belongs to {giver}, which still has it too"
            remedy = "Take it out of one of them, or add --take-ownership."
            yield giver, Problem(summary, remedy=remedy, node=name)


def _created_twice(resolver: Resolver, plans: Mapping[str, Planned]) -> Iterator[Problem]:
    first: dict[tuple[object, str], str] = {}
    for name, planned in plans.items():
        cluster = resolver.destinations.of(resolver.nodes[name])[0] if planned.creates else None
        for address in planned.creates:
            other = first.setdefault((cluster and cluster.identity, address), name)
            # As in Zarf, two nodes may deploy one release, which is the first thing that it holds.
            if plans[other].holds[0] != planned.holds[0]:
                remedy = "Take it out of one of them, or add --take-ownership."
                yield Problem(f"{other} and {name} would both create {address}", remedy=remedy)


def _name_today(resolver: Resolver, recorded_as: str) -> str | None:
    """The name of a recorded node in this package, or None if the package has dropped it."""
    nodes = resolver.graph.nodes
    if recorded_as in nodes:
        return recorded_as
    return next((n.name for n in nodes.values() if n.moved_from == recorded_as), None)
