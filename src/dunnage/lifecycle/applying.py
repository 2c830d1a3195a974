"""Carrying out an approved plan, node by node."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace

from dunnage.errors import DunnageError, Interrupted, Problem, from_os_error
from dunnage.kinds.changes import unshown_destroys
from dunnage.kinds.steps import Planned, StepResult
from dunnage.lifecycle.approval import Approval
from dunnage.lifecycle.nodes import Node
from dunnage.lifecycle.planning import Proposal, plan_node
from dunnage.lifecycle.plans import Incomplete, NodeResult, Plan, Result, masked
from dunnage.lifecycle.rollout import Rollout
from dunnage.lifecycle.session import Session, now
from dunnage.state.records import Desired, NodeRecord


class Applier:
    def __init__(
        self, rollout: Rollout, proposal: Proposal, approval: Approval, *, saved: bool
    ) -> None:
        self._rollout, self._session = rollout, rollout.session
        self._proposal, self._approval, self._saved = proposal, approval, saved
        self._disturbed: set[str] = set()
        """Nodes that changed something, or that come after one that did."""
        layout = rollout.layout
        present = {
            node.component.name
            for node in layout.nodes.values()
            if node.previous or node.name in rollout.nodes
        }
        self._order = layout.graph(present | (layout.of_component.keys() - rollout.left_out.keys()))

    def apply_all(self) -> list[NodeResult]:
        return carry_out(self._session, self._rollout.graph, self._proposal.nodes, self._apply)

    def _apply(self, name: str) -> NodeResult:
        rollout, session = self._rollout, self._session
        node = rollout.nodes[name]
        if self._disturbed.intersection(rollout.graph[name]):
            self._disturbed.add(name)
        resolved = rollout.resolve(node)
        if resolved.waiting:
            raise DunnageError(resolved.waiting[0])
        desired = resolved.desired
        planned = self._plan_to_apply(node, desired)
        record = self._record(node, desired, planned)
        if self._is_settled(node, desired, planned):
            settled = record.model_copy(update={"status": "deployed", "outputs": planned.outputs})
            if node.previous != settled.model_copy(update={"updated": _updated(node)}):
                session.ledger.save_node(settled)
            rollout.outputs.applied(name, planned.outputs)
            return NodeResult(node=name, status="unchanged", outputs=masked(planned.outputs))

        # Recorded first: from here on, only this version's code can remove what may exist.
        session.stop.check()
        session.ledger.save_node(record)
        allow_destroy = self._approval.allow_destroy
        fields = {"planned": planned, "previous": record, "allow_destroy": allow_destroy}
        result = session.run(rollout.step("apply", node, desired, **fields))
        if result.problems:
            session.record_outcome(record, result.applied, status=failure_status(result))
            return failed_result(name, planned, result)
        session.record_outcome(record, result.applied, status="deployed", inherited=())
        outputs = session.ledger.nodes[node.slot].outputs
        rollout.outputs.applied(name, outputs)
        if planned.plan.changes:
            self._disturbed.add(name)
        return NodeResult(
            node=name,
            status="applied" if planned.plan.has_changes else "unchanged",
            done=planned.plan.changes,
            outputs=masked(outputs),
        )

    def _plan_to_apply(self, node: Node, desired: Desired) -> Planned:
        shown = self._proposal.nodes[node.name]
        as_shown = not shown.plan.deferred
        as_shown &= self._proposal.fingerprints.get(node.name) == desired.fingerprint()
        if as_shown and not (shown.reads_world and node.name in self._disturbed):
            return shown
        fresh = plan_node(self._rollout, node, desired, its_turn=True)
        if fresh.plan.deferred:
            raise DunnageError(f"it still cannot be planned: {fresh.plan.deferred}")
        if as_shown and fresh.effect == shown.effect:
            return fresh
        if not shown.plan.deferred:
            why = "what it reads has changed since the plan was made"
            if self._saved:
                raise DunnageError(
                    f"the saved plan no longer fits: {why}",
                    remedy="Plan again. The components before it are applied already.",
                )
            plan = fresh.plan.model_copy(update={"notes": (f"Planned again: {why}.",)})
            fresh = fresh.model_copy(update={"plan": plan})
        if fresh.plan.changes or fresh.plan.outputs:
            name, package = self._session.name, self._rollout.id
            late = Plan(deployment=name, package=package, late=True, nodes=(fresh.plan,))
            unshown = unshown_destroys(fresh.plan.changes, shown.plan.changes)
            self._session.scheduler.in_turn(lambda: self._approval.of_late(late, unshown))
        return fresh

    def _is_settled(self, node: Node, desired: Desired, planned: Planned) -> bool:
        """New code is applied even with no changes, since state also records how things depend."""
        previous = node.previous
        return bool(
            previous
            and previous.status == "deployed"
            and not (planned.plan.changes or planned.plan.outputs)
            and previous.desired.fingerprint() == desired.fingerprint()
            and previous.facts == previous.facts | planned.facts
        )

    def _record(self, node: Node, desired: Desired, planned: Planned) -> NodeRecord:
        layout, previous = self._rollout.layout, node.previous
        return NodeRecord(
            name=node.name,
            slot=node.slot,
            component=node.component.name,
            kind=node.kind,
            layer=node.layer,
            position=node.position,
            needs=tuple(layout.nodes[name].slot for name in self._order[node.name]),
            uses=tuple(layout.nodes[name].slot for name in layout.used_by(node)),
            status="applying",
            updated=now(),
            package=self._rollout.id,
            desired=desired,
            inherited=self._rollout.inherited(node, desired),
            outputs=previous.outputs if previous else {},
            resources=previous.resources if previous else (),
            facts=(previous.facts if previous else {}) | planned.facts,
        )


def _updated(node: Node) -> object:
    return node.previous.updated if node.previous else None


def carry_out(
    session: Session,
    graph: Mapping[str, Collection[str]],
    plans: Mapping[str, Planned],
    work: Callable[[str], NodeResult],
) -> list[NodeResult]:
    """A result for every node of `graph`, also those that failed or were never reached."""
    results = {key: not_run(plans[key]) for key in graph}

    def attempt(key: str) -> bool:
        try:
            results[key] = work(key)
        except Interrupted:
            return False
        except (DunnageError, OSError) as error:
            cause = error if isinstance(error, DunnageError) else from_os_error(error)
            problems = tuple(replace(each, node=results[key].node) for each in cause.problems)
            results[key] = results[key].model_copy(
                update={"status": "failed", "problems": problems}
            )
        return results[key].ok

    session.scheduler.run(graph, attempt)
    return list(results.values())


def not_run(planned: Planned) -> NodeResult:
    return NodeResult(node=planned.plan.node, status="not-run", not_done=planned.plan.changes)


def failure_status(result: StepResult) -> str:
    return "interrupted" if result.interrupted else "failed"


def failed_result(name: str, planned: Planned, result: StepResult) -> NodeResult:
    done = result.applied.done if result.applied else ()
    return NodeResult(
        node=name,
        status="interrupted" if result.interrupted else "failed",
        done=done,
        not_done=tuple(each for each in planned.plan.changes if each not in done),
        problems=result.problems,
    )


def conclude(session: Session, plan: Plan, nodes: Sequence[NodeResult]) -> Result:
    """Close the revision, and raise unless every node came through."""
    result = Result(plan=plan, nodes=tuple(nodes))
    if result.ok:
        session.end("succeeded", result.total)
        return result
    problems = [problem for node in nodes for problem in node.problems]
    try:
        session.end("interrupted" if session.stop.requested else "failed", result.total)
    except OSError as error:  # what went wrong with the nodes matters more
        problems += from_os_error(error).problems
    interrupted = Problem("interrupted", remedy="Run the same command again to resume.")
    incomplete = Incomplete.of(problems or [interrupted])
    incomplete.result = result
    raise incomplete
