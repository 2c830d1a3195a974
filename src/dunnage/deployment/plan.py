"""Making one plan over all the nodes of a resolver."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from graphlib import TopologicalSorter
from typing import Any, TypeVar

from dunnage.deployment.clusters.gone import gone_with_cluster, plan_to_forget
from dunnage.deployment.clusters.select import describe
from dunnage.deployment.consumers import check_no_users
from dunnage.deployment.earlier_inputs import changed_inputs
from dunnage.deployment.graph import Node
from dunnage.deployment.handover import passed_on, with_contests, without_handed_over
from dunnage.deployment.node_checks import (
    check_claim,
    check_nested_releases,
    check_plugins,
    check_releases,
    check_unused,
    each_change_once,
)
from dunnage.deployment.node_records import with_what_was_set
from dunnage.deployment.plan_checks import outdated_consumers
from dunnage.deployment.program_changes import changed_programs
from dunnage.deployment.resolve import Resolved, Resolver
from dunnage.deployment.results import Plan
from dunnage.deployment.session import Session
from dunnage.deployment.steps import with_plan
from dunnage.errors import DunnageError, Problem, raise_errors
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


def run_for_each(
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
    passes: dict[str, dict[str, str]] = {}

    def plan_one(name: str) -> Planned:
        node = resolver.nodes[name]
        resolved = resolver.resolve(node)
        if resolved.waiting:
            more = f", and {len(resolved.waiting) - 1} more" if resolved.waiting[1:] else ""
            plan = NodePlan(node=name, kind=node.kind, deferred=resolved.waiting[0] + more)
            waiting = Planned(plan=plan, passes=passes.get(name, {}))
            return with_plan(waiting, layer=node.layer, moved_from=node.moved_from)
        fingerprints[name] = resolved.desired.fingerprint()
        fields = {"follows_others": bool(resolver.needs[name]), "passes": passes.get(name, {})}
        planned = plan_node(resolver, node, resolved, **fields)
        resolver.outputs.planned(name, planned)
        resolver.destinations.planned(node, planned)
        return planned

    # Planning changes nothing, so a node waits only for those whose outputs it may need.
    needs_outputs = {name: resolver.graph.sources_of(n) for name, n in resolver.nodes.items()}
    nodes = run_for_each(session, needs_outputs, plan_one)
    passes |= passed_on(resolver, nodes)
    nodes |= run_for_each(session, dict.fromkeys(passes, ()), plan_one)
    nodes = _defer_or_raise(with_contests(resolver, nodes), resolver.needs)
    check_nested_releases(resolver, nodes)
    for warning in outdated_consumers(resolver, nodes):
        session.settings.warn(warning)
    prune = resolver.request.prune
    if prune:
        staying = (n.previous for n in resolver.graph.nodes.values() if n.name not in nodes)
        check_unused(resolver.dropped, filter(None, staying))
        check_no_users(session, resolver.dropped)
    removals = plan_destroys(session, resolver.dropped if prune else ())
    removals = {slot: without_handed_over(each, nodes) for slot, each in removals.items()}
    ordered = (
        plan.model_copy(update={"needs": tuple(resolver.needs[plan.node])})
        for plan in each_change_once(nodes.values())
    )
    dropped = (
        r.name if r.owner in resolver.graph.own else r.owner or r.name for r in resolver.dropped
    )
    plan = Plan(
        deployment=session.name,
        package=resolver.id,
        inputs=changed_inputs(resolver, [each.plan for each in nodes.values()]),
        programs=changed_programs(resolver.nodes.values()),
        nodes=(*ordered, *(each.plan for each in removals.values())),
        cluster=describe(cluster) if (cluster := resolver.destinations.main) else None,
        left_out=resolver.left_out,
        dropped=() if prune else tuple(dict.fromkeys(dropped)),
    )
    return ExecutablePlan(plan=plan, nodes=nodes, fingerprints=fingerprints, removals=removals)


def plan_node(resolver: Resolver, node: Node, resolved: Resolved, **fields: Any) -> Planned:
    resolver.destinations.check(node)
    step = resolver.step("plan", node, resolved, **fields)
    planned = resolver.session.steps.plan(step, layer=node.layer, moved_from=node.moved_from)
    check_claim(resolver, node, planned)
    check_releases(resolver, node, planned)
    return planned


def plan_destroys(session: Session, records: Collection[NodeRecord]) -> dict[str, Planned]:
    """Plan each node's destroy from its record, with the code and inputs that created it."""
    check_plugins(records)
    records = session.ledger.load_records(records)
    gone = gone_with_cluster(session, records)
    prepare_destroys(session, records)
    by_slot = {each.slot: session.ledger.nodes[each.slot] for each in reversed(list(records))}

    def plan_one(slot: str) -> Planned:
        record = by_slot[slot]
        if slot in gone:
            return plan_to_forget(record)
        step = session.steps.recorded("plan-destroy", record)
        return session.steps.plan(step, layer=record.layer, destroy=True)

    return run_for_each(session, dict.fromkeys(by_slot, ()), plan_one)


def prepare_destroys(session: Session, records: Collection[NodeRecord]) -> None:
    """Reach their clusters, and give each record the variables that its component's actions set."""
    session.clusters.locate(session.ledger, session.ledger.load_records(records))
    nodes, by_owner = session.ledger.nodes, dict[str, list[str]]()
    for slot, record in nodes.items():
        by_owner.setdefault(record.owner, []).append(slot)
    for record in records:
        siblings = (nodes[slot] for slot in by_owner[record.owner])
        nodes[record.slot] = with_what_was_set(nodes[record.slot], siblings)


def _defer_or_raise(
    nodes: dict[str, Planned], graph: Mapping[str, Collection[str]]
) -> dict[str, Planned]:
    """Defer a plan that failed if an earlier node is about to change. Otherwise raise."""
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
        nodes[name] = with_plan(planned, deferred=f"{reason} ({cause.summary}{place})")
    raise_errors(problems)
    return nodes
