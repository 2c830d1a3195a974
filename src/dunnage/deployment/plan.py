"""Making one plan over all the nodes of a resolver."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from graphlib import TopologicalSorter
from typing import Any, NamedTuple, TypeVar

from pydantic import Field

from dunnage import disk
from dunnage.deployment.aim import Aim
from dunnage.deployment.clusters.gone import gone_with_cluster, plan_to_forget
from dunnage.deployment.clusters.select import describe
from dunnage.deployment.consumers import check_no_users
from dunnage.deployment.earlier_inputs import changed_inputs
from dunnage.deployment.graph import Node, all_before
from dunnage.deployment.handover import (
    in_same_cluster,
    passed_on,
    with_contests,
    without_handed_over,
)
from dunnage.deployment.node_checks import (
    check_claim,
    check_nested_releases,
    check_plugins,
    check_releases,
    check_unused,
    each_change_once,
)
from dunnage.deployment.node_records import recorded_graph, with_what_was_set
from dunnage.deployment.plan_checks import outdated_consumers
from dunnage.deployment.program_changes import changed_programs
from dunnage.deployment.resolve import Resolved, Resolver
from dunnage.deployment.results import Plan
from dunnage.deployment.selection import UNCHANGED
from dunnage.deployment.selection_checks import check_selection, replacements_in_advance
from dunnage.deployment.session import Session
from dunnage.deployment.steps import with_plan
from dunnage.deployment.surveys import survey_records
from dunnage.deployment.unchanged import turns_out_unchanged
from dunnage.errors import DunnageError, Problem, raise_errors
from dunnage.frozen import Frozen
from dunnage.protocol.changes import NodePlan
from dunnage.protocol.steps import Planned
from dunnage.protocol.survey import STATE_DIGEST, STATE_KEY
from dunnage.state.records import CLAIM, NodeRecord

T = TypeVar("T")


class ExecutablePlan(Frozen):
    """A plan with all that applying it needs. It holds secrets."""

    plan: Plan
    nodes: dict[str, Planned] = {}
    fingerprints: dict[str, str] = {}
    """Of what each node was planned with."""
    removals: dict[str, Planned] = {}
    """By slot."""
    aim: Aim = Field(default_factory=Aim, exclude_if=lambda aim: aim == Aim())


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
    session, fingerprints = resolver.session, dict[str, str]()
    passes: dict[str, dict[str, str]] = {}
    raise_errors(check_selection(resolver))

    def plan_one(name: str) -> Planned:
        node = resolver.surveys.ask(name)
        resolved, plan = resolver.resolve(node), NodePlan(node=name, kind=node.kind)
        if resolver.surveys.new_edges != edges:
            return Planned(plan=plan)  # all are planned again, in the new order
        if resolved.waiting and name not in resolver.surveys.left_out:
            more = f", and {len(resolved.waiting) - 1} more" if resolved.waiting[1:] else ""
            labels = {"layer": node.layer, "moved_from": node.moved_from}
            waiting = Planned(plan=plan, passes=passes.get(name, {}))
            return with_plan(waiting, deferred=resolved.waiting[0] + more, **labels)
        if name not in resolver.surveys.left_out:
            fingerprints[name] = resolved.desired.fingerprint()
        fields = {"follows_others": bool(resolver.needs[name]), "passes": passes.get(name, {})}
        planned = plan_node(resolver, node, resolved, **fields)
        resolver.outputs.planned(name, planned)
        resolver.destinations.planned(node, planned)
        return planned

    edges = -1
    while edges != resolver.surveys.new_edges:
        edges = resolver.surveys.new_edges
        # Planning changes nothing, so a node waits only for those whose outputs it may need.
        needs_outputs = {name: resolver.graph.sources_of(n) for name, n in resolver.nodes.items()}
        nodes = run_for_each(session, needs_outputs, plan_one)
    passes |= passed_on(resolver, nodes)
    nodes |= run_for_each(session, dict.fromkeys(passes, ()), plan_one)
    nodes = _defer_or_raise(with_contests(resolver, nodes), resolver.needs)
    for name in (name for name, each in nodes.items() if each.plan.deferred):
        if replaced := replacements_in_advance(resolver, name):
            nodes[name] = with_plan(nodes[name], changes=replaced)
    running = {name: each for name, each in nodes.items() if not each.left_out}
    check_nested_releases(resolver, nodes)
    for warning in outdated_consumers(resolver, nodes):
        session.settings.warn(warning)
    prune = resolver.request.prune
    spared = resolver.surveys.not_to_prune(nodes.keys() - running.keys()) if prune else {}
    pruned = [each for each in resolver.dropped if prune and each.name not in spared]
    if prune:
        staying = (n.previous for n in resolver.graph.nodes.values() if n.name not in nodes)
        check_unused(pruned, filter(None, staying))
        check_no_users(session, pruned)
    removals, kept = plan_removals(session, pruned)
    kept |= spared
    removals = {
        slot: without_handed_over(each, in_same_cluster(resolver, slot, nodes))
        for slot, each in removals.items()
    }
    ordered = (
        plan.model_copy(update={"needs": tuple(resolver.needs[plan.node])})
        for plan in each_change_once(running.values())
    )
    dropped = (
        r.name if r.owner in resolver.graph.own else r.owner or r.name for r in resolver.dropped
    )
    plan = Plan(
        deployment=session.name,
        package=resolver.id,
        inputs=changed_inputs(resolver, [each.plan for each in nodes.values()]),
        programs=changed_programs(resolver.nodes[name] for name in running),
        nodes=(*ordered, *(each.plan for each in removals.values())),
        cluster=describe(cluster) if (cluster := resolver.destinations.main) else None,
        left_out=resolver.left_out | {n: e.left_out for n, e in nodes.items() if e.left_out} | kept,
        dropped=() if prune else tuple(dict.fromkeys(dropped)),
    )
    return ExecutablePlan(
        plan=plan, nodes=nodes, fingerprints=fingerprints, removals=removals, aim=resolver.aim
    )


def plan_node(resolver: Resolver, node: Node, resolved: Resolved, **fields: Any) -> Planned:
    """If the plan shows it to be a dropped node renamed, the resolver has a new node afterwards."""
    outputs = node.previous.outputs if node.previous else {}
    reason = UNCHANGED if turns_out_unchanged(resolver, node, resolved) else ""
    if reason := resolver.surveys.left_out.get(node.name, reason):
        plan = NodePlan(node=node.name, kind=node.kind, layer=node.layer)
        return Planned(plan=plan, outputs=outputs, left_out=reason)
    resolver.destinations.check(node)
    step = resolver.step("plan", node, resolved, **fields)
    planned = resolver.session.steps.plan(step, layer=node.layer, moved_from=node.moved_from)
    if planned.left_out:
        return planned.model_copy(update={"outputs": outputs})
    if record := _renamed_from(resolver, node, planned):
        disk.remove_tree(step.places.workspace)
        renamed = resolver.follow_rename(node, record)
        return plan_node(resolver, renamed, resolver.resolve(renamed), **fields)
    check_claim(resolver, node, planned)
    check_releases(resolver, node, planned)
    return planned


def _renamed_from(resolver: Resolver, node: Node, planned: Planned) -> NodeRecord | None:
    """The part of the same component, now dropped, whose state a new node finds in its backend."""
    for record in () if node.previous else resolver.graph.dropped:
        keys = (CLAIM, STATE_KEY, *([STATE_DIGEST] if record.resources else ()))
        shared = (planned.facts.get(key) == fact for key in keys if (fact := record.facts.get(key)))
        if (record.owner, record.kind) == (node.owner, node.kind) and any(shared):
            return record
    return None


def restore_graph(resolver: Resolver, executable: ExecutablePlan) -> None:
    """Give the resolver the renames and surveys that a saved plan was made with."""
    dropped = {record.name: record for record in resolver.graph.dropped}
    for name, planned in executable.nodes.items():
        if record := dropped.get(planned.plan.moved_from or ""):
            resolver.follow_rename(resolver.nodes[name], record)
        resolver.surveys.ask(name)


class Removals(NamedTuple):
    plans: dict[str, Planned]
    """By slot."""
    kept: dict[str, str]
    """The names of the nodes that stay after all, each with the reason."""


def plan_removals(session: Session, records: Collection[NodeRecord]) -> Removals:
    """Plan each node's destroy from its record, with the code and inputs that created it."""
    check_plugins(records)
    records = session.ledger.load_records(records)
    gone = gone_with_cluster(session, records)
    prepare_destroys(session, records)
    by_slot = {each.slot: session.ledger.nodes[each.slot] for each in reversed(list(records))}
    kept = survey_records(session, [by_slot[s] for s in by_slot if s not in gone], "destroy")
    kept = _with_foundations(session, by_slot, kept)

    def plan_one(slot: str) -> Planned:
        record = by_slot[slot]
        if slot in gone:
            return plan_to_forget(record)
        step = session.steps.recorded("plan-destroy", record)
        return session.steps.plan(step, layer=record.layer, destroy=True)

    plans = run_for_each(session, {slot: () for slot in by_slot if slot not in kept}, plan_one)
    kept |= {slot: each.left_out for slot, each in plans.items() if each.left_out}
    kept = _with_foundations(session, by_slot, kept)
    return Removals(
        {slot: each for slot, each in plans.items() if slot not in kept},
        {record.name: kept[slot] for slot, record in by_slot.items() if slot in kept},
    )


def _with_foundations(
    session: Session, going: Mapping[str, NodeRecord], kept: dict[str, str]
) -> dict[str, str]:
    """Add the other components that a kept node came after. They may hold it, or its state."""
    graph, reasons = recorded_graph(session.ledger) if kept else {}, dict[str, str]()
    for slot in kept:
        for owner in {session.ledger.nodes[each].owner for each in all_before(slot, graph)}:
            if owner != going[slot].owner:
                reasons.setdefault(owner, f"{going[slot].name} stays, and comes after it")
    return {slot: reasons[r.owner] for slot, r in going.items() if r.owner in reasons} | kept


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
