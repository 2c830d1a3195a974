"""`remove`: destroying what the records list, with no package and none of the first flags."""

from __future__ import annotations

import threading
from collections.abc import Mapping, Sequence
from typing import Unpack

from dunnage.definition.graph import find_cycle, reversed_graph
from dunnage.definition.selection import check_layers, match_components
from dunnage.deployment.approval import Approval, Approve, Show
from dunnage.deployment.clusters.gone import is_plan_to_forget
from dunnage.deployment.clusters.select import cluster_of, describe
from dunnage.deployment.consumers import check_no_users
from dunnage.deployment.execute import (
    FailureHandlers,
    carry_out,
    conclude,
    failed_result,
    failure_status,
)
from dunnage.deployment.node_checks import check_unused
from dunnage.deployment.open import open_session
from dunnage.deployment.plan import ExecutablePlan, plan_removals
from dunnage.deployment.results import NodeResult, Plan, Result
from dunnage.deployment.session import Session
from dunnage.deployment.shared_objects import keep_shared
from dunnage.deployment.stores.pivot import move_out
from dunnage.errors import DunnageError
from dunnage.packager.options import Options, explaining_os_errors, within_layers
from dunnage.packager.request import check_passed, passed_to
from dunnage.protocol.steps import Planned
from dunnage.state.records import NodeRecord


@explaining_os_errors()
def remove(
    name: str,
    *,
    components: Sequence[str] = (),
    layers: Sequence[str] = (),
    pass_env: Sequence[str] = (),
    confirm: bool = False,
    show: Show | None = None,
    approve: Approve | None = None,
    **options: Unpack[Options],
) -> Result:
    """Destroy a deployment, or some of its components. Raises `Incomplete` if it stops midway."""
    with open_session(
        name, "dunnage remove", within_layers(options, layers), existing=True
    ) as session:
        proposal = propose_removal(session, components, layers, pass_env)
        go_on = options.get("ignore_untracked", False)
        approval = Approval(confirm, show=show, approve=approve, ignore_untracked=go_on)
        approval.of_whole(proposal.plan)
        return take_away(session, proposal)


def take_away(session: Session, proposal: ExecutablePlan) -> Result:
    assert session.ledger.record is not None
    session.begin(session.ledger.record, "remove")
    result = conclude(session, proposal.plan, destroy_all(session, proposal.removals))
    if not session.ledger.nodes:
        session.ledger.delete()
    session.free_unused_content()
    return result


def propose_removal(
    session: Session, components: Sequence[str], layers: Sequence[str], pass_env: Sequence[str]
) -> ExecutablePlan:
    ledger = session.ledger
    assert ledger.record is not None
    records = ledger.in_order()
    chosen = {each.slot: each for each in choose_records(records, components, layers)}
    check_unused(chosen.values(), (each for each in records if each.slot not in chosen))
    check_no_users(session, chosen.values())
    also_pass(session, pass_env)
    removals = keep_shared(plan_removals(session, [ledger.nodes[slot] for slot in chosen]))
    cluster = next(filter(None, (cluster_of(ledger.nodes[slot]) for slot in chosen)), None)
    plan = Plan(
        deployment=session.name,
        package=ledger.record.package,
        destroy=True,
        cluster=cluster and describe(cluster),
        nodes=tuple(each.plan for each in removals.values()),
        left_out={n.component: "stays" for n in ledger.in_order() if n.slot not in chosen},
    )
    return ExecutablePlan(plan=plan, removals=removals)


def also_pass(session: Session, pass_env: Sequence[str]) -> None:
    """Add `--pass-env` to the names that the deploy was given."""
    nodes = session.ledger.nodes
    check_passed(pass_env, {record.component for record in nodes.values()})
    for slot, record in nodes.items():
        names = tuple(dict.fromkeys([*record.desired.pass_env, *passed_to(record.name, pass_env)]))
        desired = record.desired.model_copy(update={"pass_env": names})
        nodes[slot] = record.model_copy(update={"desired": desired})


def destroy_all(session: Session, removals: Mapping[str, Planned]) -> list[NodeResult]:
    ledger = session.ledger
    if any(ledger.nodes[slot].provides for slot in removals):
        move_out(session)
    # Forgetting one node rewrites the records of others, so records change one at a time.
    records = threading.Lock()

    def destroy(slot: str) -> NodeResult:
        planned = removals[slot]
        with records:
            if is_plan_to_forget(planned):
                session.forget(slot)
                return NodeResult(
                    node=planned.plan.node, status="removed", done=planned.plan.changes
                )
            if ledger.nodes[
                slot
            ].provides:  # the last moment at which its cluster is sure to be there
                session.tell_zarf()
            step = session.recorded_step("destroy", ledger.nodes[slot], planned=planned)
            session.record_outcome(ledger.nodes[slot], None, status="removing")
        result = session.run(step)
        with records:
            if result.problems:
                status = failure_status(result)
                session.record_outcome(ledger.nodes[slot], result.applied, status=status)
                return failed_result(planned, result)
            if result.applied and result.applied.resources:
                session.record_outcome(ledger.nodes[slot], result.applied, status="failed")
                raise DunnageError(
                    "its state still lists resources after the destroy, so its record stays",
                    detail="\n".join(each.address for each in result.applied.resources),
                    remedy="Run the same command again.",
                )
            # If forgetting is cut short, the record must not list what its state no longer does.
            session.record_outcome(ledger.nodes[slot], result.applied)
            session.forget(slot)
        return NodeResult(node=step.node, status="removed", done=planned.plan.changes)

    handlers = FailureHandlers(session, "failed-destroy")
    for slot in reversed(list(removals)):
        handlers.arm(ledger.nodes[slot])
    order = _removal_order(session, removals)
    return carry_out(session, order, removals, destroy, on_failure=handlers.run_for)


def recorded_graph(session: Session) -> dict[str, list[str]]:
    """What each slot waits for."""
    nodes = session.ledger.nodes
    graph = {r.slot: [slot for slot in r.needs if slot in nodes] for r in session.ledger.in_order()}
    # Parts from two versions may disagree about their order. The newer record decides.
    while cycle := find_cycle(graph):
        oldest = min(range(len(cycle) - 1), key=lambda index: nodes[cycle[index]].updated)
        graph[cycle[oldest]].remove(cycle[oldest + 1])
    return graph


def _removal_order(session: Session, slots: Mapping[str, object]) -> dict[str, list[str]]:
    users = reversed_graph(recorded_graph(session))

    def chosen_users(slot: str) -> list[str]:
        """The nearest that go too. A node that stays still passes the order on."""
        found, seen, frontier = [], {slot}, list(users[slot])
        while frontier:
            if (user := frontier.pop()) not in seen:
                seen.add(user)
                if user in slots:
                    found.append(user)
                else:
                    frontier += users[user]
        return found

    return {slot: chosen_users(slot) for slot in users if slot in slots}


def choose_records(
    records: Sequence[NodeRecord], components: Sequence[str], layers: Sequence[str]
) -> list[NodeRecord]:
    names = {record.component for record in records}
    wanted, excluded = match_components(components, names)
    check_layers(layers, {record.layer for record in records})
    if all(pattern.startswith("-") for pattern in components):
        wanted = names - excluded
    chosen = {
        record.slot: record
        for record in records
        if record.component in wanted and (not layers or record.layer in layers)
    }
    if records and not chosen:
        raise DunnageError("no component is selected", remedy="Check --components and --layer.")
    return list(chosen.values())
