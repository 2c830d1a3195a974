"""The one executor of nodes, for a deploy, a fix and a removal."""

from __future__ import annotations

import threading
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from typing import Literal

from dunnage.deployment.approval import Approval, Postponed
from dunnage.deployment.graph import is_within
from dunnage.deployment.node_records import record_outcome, record_result, with_what_was_set
from dunnage.deployment.results import NodeResult, Plan
from dunnage.deployment.session import Session
from dunnage.errors import DunnageError, Interrupted, Problem, from_os_error
from dunnage.process.stop import Stop
from dunnage.protocol.changes import Change
from dunnage.protocol.destroy_rule import needing_permission
from dunnage.protocol.steps import Planned, Step, StepResult, Verb
from dunnage.state.records import NodeRecord, masked


class Executor(ABC):
    """Executes the nodes of an approved plan in order, and records each change before and after.

    A subclass decides in `execute_node` whether a node needs a change, and with which plan.
    """

    on_failure_verb: Verb = "failed-apply"

    def __init__(self, session: Session, plan: Plan, approval: Approval) -> None:
        self.session, self.ledger, self.plan, self._approval = (
            session,
            session.ledger,
            plan,
            approval,
        )
        self.handlers = FailureHandlers(session, self.on_failure_verb)
        self.writing = threading.RLock()
        """Held to write records, since a change to one node may rewrite those of others."""
        self.disturbed: set[str] = set()
        """The nodes that changed something, or that come after one that did."""

    @abstractmethod
    def execute_node(self, key: str, /) -> NodeResult:
        """Called in a worker thread, once all that the node waits for has succeeded."""

    def on_failure(self, name: str) -> None:
        self.handlers.run_for(name)

    def run(
        self,
        graph: Mapping[str, Collection[str]],
        plans: Mapping[str, Planned],
        background: Collection[str] = (),
    ) -> list[NodeResult]:
        """Return a result for every node of `graph`, also one that failed or was never reached."""
        results = {key: not_run(plans[key]) for key in graph}

        def attempt(key: str) -> bool:
            name = results[key].node
            if self.disturbed.intersection(graph[key]):
                self.disturbed.add(key)
            try:
                results[key] = self.execute_node(key)
            except Postponed:
                return False
            except Interrupted:
                pass
            except (DunnageError, OSError) as error:
                cause = error if isinstance(error, DunnageError) else from_os_error(error)
                update = {"status": "failed", "problems": cause.about(node=name).problems}
                results[key] = results[key].model_copy(update=update)
            if not results[key].ok:
                self.on_failure(name)
            return results[key].ok

        self.session.scheduler.run(graph, attempt, background=background)
        return list(results.values())

    def approve_late(self, planned: Planned, shown: Sequence[Change] = ()) -> None:
        """Get approval for a plan made at the node's turn. The first plan listed `shown`."""
        plan = planned.plan
        if plan.changes or plan.outputs or plan.untracked:
            header = {
                key: getattr(self.plan, key) for key in ("deployment", "package", "correction")
            }
            late, destroys = (
                Plan(**header, late=True, nodes=(plan,)),
                needing_permission(plan.changes, shown),
            )
            self.session.scheduler.in_turn(lambda: self._approval.of_late(late, destroys))

    def change(
        self,
        step: Step,
        planned: Planned,
        record: NodeRecord | None = None,
        stop: Stop | None = None,
    ) -> NodeResult:
        """Run an apply or a destroy. `record`, if given, replaces the node's record first.

        From then on only the code that it names can remove what the step may have created.
        """
        session, slot, is_apply = self.session, step.slot, step.verb == "apply"
        with self.writing:
            status = "applying" if is_apply else "removing"
            record_outcome(session, record or self.ledger.nodes[slot], None, status=status)
        if record:
            self.handlers.arm(record)
        fields = {"planned": planned, "allow_destroy": self._approval.allow_destroy}
        result = session.steps.run(step.model_copy(update=fields), stop)
        left = () if is_apply or result.problems or not result.applied else result.applied.resources
        if left:
            problem = Problem(
                "its state still lists resources after the destroy, so its record stays",
                "\n".join(each.address for each in left),
                "Run the same command again.",
                node=step.node,
            )
            result = StepResult(problems=(problem,), applied=result.applied)
        with self.writing:
            record_result(session, slot, step.verb, result, planned.plan.changes)
        if not result.problems:
            return succeeded(planned, self.ledger.nodes[slot])
        if stop and stop.requested and not session.stop.requested:
            return not_run(planned)  # it ran in the background, and its component failed
        done = result.applied.done if result.applied and not left else ()
        return NodeResult(
            node=step.node,
            status="interrupted" if result.interrupted else "failed",
            done=done,
            not_done=tuple(each for each in planned.plan.changes if each not in done),
            problems=result.problems,
        )


class FailureHandlers:
    """Runs a component's `onFailure` actions once, when one of its nodes fails."""

    def __init__(self, session: Session, verb: Verb) -> None:
        self._session, self._verb = session, verb
        self._armed: dict[str, NodeRecord] = {}
        self._guard = threading.Lock()

    def arm(self, record: NodeRecord) -> None:
        if record.handles_failure:
            with self._guard:
                self._armed[record.slot] = record

    def run_for(self, failed: str) -> None:
        session = self._session
        with self._guard:
            due = [each for each in self._armed.values() if is_within(failed, each.owner)]
            self._armed = {slot: each for slot, each in self._armed.items() if each not in due}
        for record in reversed(due):  # a nested component's comes before its holder's
            nodes = list(session.ledger.nodes.values())
            siblings = (each for each in nodes if each.owner == record.owner)
            step = session.steps.recorded(self._verb, with_what_was_set(record, siblings))
            # As in Zarf, it runs after an interrupt too, and only a further one stops it.
            for problem in session.steps.run(step, session.stop.afresh()).problems:
                session.settings.warn(problem)


def succeeded(planned: Planned, record: NodeRecord) -> NodeResult:
    plan = planned.plan
    if plan.destroy:
        return NodeResult(node=plan.node, status="removed", done=plan.changes)
    status: Literal["applied", "unchanged"] = "applied" if plan.has_changes else "unchanged"
    return NodeResult(
        node=plan.node, status=status, done=plan.changes, outputs=masked(record.outputs)
    )


def not_run(planned: Planned) -> NodeResult:
    return NodeResult(node=planned.plan.node, status="not-run", not_done=planned.plan.changes)
