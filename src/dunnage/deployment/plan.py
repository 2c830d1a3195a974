"""Making one plan over all the nodes of a resolver."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from graphlib import TopologicalSorter
from typing import TypeVar

from dunnage.cluster.target import ClusterTarget
from dunnage.deployment.clusters.gone import gone_with_cluster, plan_to_forget
from dunnage.deployment.clusters.secret_location import reached_again
from dunnage.deployment.clusters.select import cluster_of, describe
from dunnage.deployment.consumers import check_no_users
from dunnage.deployment.earlier_inputs import changed_inputs
from dunnage.deployment.execute import with_what_was_set
from dunnage.deployment.graph import Node
from dunnage.deployment.node_checks import check_claim, check_plugins, check_unused
from dunnage.deployment.overlaps import (
    check_nested_releases,
    check_releases,
    each_change_once,
    without_handed_over,
)
from dunnage.deployment.plan_checks import left_behind
from dunnage.deployment.resolve import Resolved, Resolver
from dunnage.deployment.results import Plan
from dunnage.deployment.session import Session
from dunnage.errors import DunnageError, Problem, raise_errors
from dunnage.events import Warned
from dunnage.frozen import Frozen
from dunnage.protocol.changes import NodePlan
from dunnage.protocol.steps import Planned
from dunnage.state.records import NodeRecord

T = TypeVar("T")


class ExecutablePlan(Frozen):
    """A plan with all that applying it needs. It holds secrets."""

    plan: Plan
    nodes: dict[str, Planned] = {}
    fingerprints: dict[str, str] = {}
    """Of what each node was planned with."""
    removals: dict[str, Planned] = {}
    """By slot."""


def gather(
    session: Session, graph: Mapping[str, Collection[str]], work: Callable[[str], T]
) -> dict[str, T]:
    """Do `work` for each node in order, and raise what went wrong in all of them together."""
    results: dict[str, T] = {}
    problems: dict[str, tuple[Problem, ...]] = {}

    def attempt(name: str) -> bool:
        try:
            results[name] = work(name)
        except DunnageError as error:
            problems[name] = error.problems
        return name in results

    session.scheduler.run(graph, attempt)
    session.stop.check()
    raise_errors(dict.fromkeys(each for name in graph for each in problems.get(name, ())))
    return {name: results[name] for name in graph}


def make_plan(resolver: Resolver) -> ExecutablePlan:
    session, fingerprints = resolver.session, {}

    def plan_one(name: str) -> Planned:
        node = resolver.nodes[name]
        resolved = resolver.resolve(node)
        if resolved.waiting:
            more = f", and {len(resolved.waiting) - 1} more" if resolved.waiting[1:] else ""
            plan = NodePlan(node=name, kind=node.kind, deferred=resolved.waiting[0] + more)
            return _labelled(Planned(plan=plan), node)
        fingerprints[name] = resolved.desired.fingerprint()
        planned = plan_node(resolver, node, resolved, follows_others=bool(resolver.graph[name]))
        resolver.outputs.planned(name, planned)
        resolver.destinations.planned(node, planned)
        return planned

    # Planning changes nothing, so a node waits only for those whose outputs it may need.
    needs_outputs = {name: resolver.layout.sources_of(n) for name, n in resolver.nodes.items()}
    nodes = _judge_obstacles(gather(session, needs_outputs, plan_one), resolver.graph)
    check_nested_releases(resolver, nodes)
    for warning in left_behind(resolver, nodes):
        session.emit(Warned(problem=warning))
    prune = resolver.request.prune
    if prune:
        staying = (n.previous for n in resolver.layout.nodes.values() if n.name not in nodes)
        check_unused(resolver.dropped, filter(None, staying))
        check_no_users(session, resolver.dropped)
    removals = plan_removals(session, resolver.dropped if prune else ())
    removals = {slot: without_handed_over(each, nodes) for slot, each in removals.items()}
    ordered = (
        plan.model_copy(update={"needs": tuple(resolver.graph[plan.node])})
        for plan in each_change_once(nodes.values())
    )
    dropped = (
        r.name if r.owner in resolver.layout.own else r.owner or r.name for r in resolver.dropped
    )
    plan = Plan(
        deployment=session.name,
        package=resolver.id,
        inputs=changed_inputs(resolver, [each.plan for each in nodes.values()]),
        nodes=(*ordered, *(each.plan for each in removals.values())),
        cluster=describe(cluster) if (cluster := resolver.destinations.main) else None,
        left_out=resolver.left_out,
        dropped=() if prune else tuple(dict.fromkeys(dropped)),
    )
    return ExecutablePlan(plan=plan, nodes=nodes, fingerprints=fingerprints, removals=removals)


def plan_node(resolver: Resolver, node: Node, resolved: Resolved, **fields: bool) -> Planned:
    resolver.destinations.check(node)
    planned = resolver.session.run_or_raise(resolver.step("plan", node, resolved, **fields)).planned
    assert planned is not None
    check_claim(resolver, node, planned)
    check_releases(resolver, node, planned)
    return _labelled(planned, node)


def plan_removals(session: Session, records: Collection[NodeRecord]) -> dict[str, Planned]:
    """Each from its own record, and so with the code and inputs that made it."""
    check_plugins(records)
    records = session.whole(records)
    gone = gone_with_cluster(session, records)
    ready_for_removal(session, records)
    by_slot = {each.slot: session.ledger.nodes[each.slot] for each in reversed(list(records))}

    def plan_one(slot: str) -> Planned:
        record = by_slot[slot]
        if slot in gone:
            return plan_to_forget(record)
        planned = session.run_or_raise(session.recorded_step("plan-destroy", record)).planned
        assert planned is not None
        plan = planned.plan.model_copy(update={"layer": record.layer, "destroy": True})
        return planned.model_copy(update={"plan": plan})

    return gather(session, dict.fromkeys(by_slot, ()), plan_one)


def ready_for_removal(session: Session, records: Collection[NodeRecord]) -> None:
    bring_up_to_date(session, session.whole(records))
    nodes, by_owner = session.ledger.nodes, dict[str, list[str]]()
    for slot, record in nodes.items():
        by_owner.setdefault(record.owner, []).append(slot)
    for record in records:
        siblings = (nodes[slot] for slot in by_owner[record.owner])
        nodes[record.slot] = with_what_was_set(nodes[record.slot], siblings)


def bring_up_to_date(session: Session, records: Collection[NodeRecord]) -> None:
    """Bring the records in memory up to this run: its way to the cluster, and its time limits."""

    def cluster_for(record: NodeRecord) -> ClusterTarget | None:
        context = record.desired.context
        provider = session.ledger.nodes.get(context.awaits) if context else None
        return cluster_of(record) or (provider.provides if provider else None)

    targets = {target for record in records if (target := cluster_for(record))}
    gone = session.options.get("cluster_gone")
    found = {target: target if gone else session.reach(target) for target in targets}
    for slot in (each.slot for each in records):
        record = session.ledger.nodes[slot]
        cluster = found[target] if (target := cluster_for(record)) else None
        update: dict[str, object] = {"cluster": cluster}
        if context := record.desired.context:
            update = {"context": context.model_copy(update=session.patience | update)}
        if not gone:
            update["secret_place"] = reached_again(session, record.desired.secret_place)
        desired = record.desired.model_copy(update=update)
        session.ledger.nodes[slot] = record.model_copy(update={"desired": desired})


def _labelled(planned: Planned, node: Node) -> Planned:
    plan = planned.plan.model_copy(update={"layer": node.layer, "moved_from": node.moved_from})
    return planned.model_copy(update={"plan": plan})


def _judge_obstacles(
    nodes: dict[str, Planned], graph: Mapping[str, Collection[str]]
) -> dict[str, Planned]:
    """A plan that failed is deferred if something before it is about to change, else an error."""
    changing_before: dict[str, str | None] = {}
    for name in TopologicalSorter(graph).static_order():
        earlier = (n if nodes[n].plan.has_changes else changing_before[n] for n in graph[name])
        changing_before[name] = next(filter(None, earlier), None)
    problems: list[Problem] = []
    for name, planned in nodes.items():
        if not planned.obstacles:
            continue
        if changing_before[name] is None:
            problems += (replace(each, node=name) for each in planned.obstacles)
        cause = planned.obstacles[0]
        place = f" at {cause.location}" if cause.location else ""
        reason = f"it cannot be planned until {changing_before[name]} is applied"
        plan = planned.plan.model_copy(update={"deferred": f"{reason} ({cause.summary}{place})"})
        nodes[name] = planned.model_copy(update={"plan": plan})
    raise_errors(problems)
    return nodes
