"""Running the nodes of a deploy or a removal, and saying how each ended."""

from __future__ import annotations

import threading
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from dunnage.definition.values import merge_values
from dunnage.deployment.approval import Postponed
from dunnage.deployment.consumers import tell_producers
from dunnage.deployment.graph import is_within
from dunnage.deployment.results import Incomplete, NodeResult, Plan, Result
from dunnage.deployment.session import Session
from dunnage.errors import DunnageError, Interrupted, Problem, from_os_error
from dunnage.events import Warned
from dunnage.protocol.steps import Planned, StepResult, Verb
from dunnage.state.records import NodeRecord


def carry_out(
    session: Session,
    graph: Mapping[str, Collection[str]],
    plans: Mapping[str, Planned],
    work: Callable[[str], NodeResult],
    *,
    on_failure: Callable[[str], None],
    background: Collection[str] = (),
) -> list[NodeResult]:
    """A result for every node of `graph`, also those that failed or were never reached."""
    results = {key: not_run(plans[key]) for key in graph}

    def attempt(key: str) -> bool:
        name = results[key].node
        try:
            results[key] = work(key)
        except Postponed:
            return False
        except Interrupted:
            pass
        except (DunnageError, OSError) as error:
            cause = error if isinstance(error, DunnageError) else from_os_error(error)
            update = {"status": "failed", "problems": cause.about(node=name).problems}
            results[key] = results[key].model_copy(update=update)
        if not results[key].ok:
            on_failure(name)
        return results[key].ok

    session.scheduler.run(graph, attempt, background=background)
    return list(results.values())


class FailureHandlers:
    """Runs each one once, when a node of its component fails."""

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
            step = session.recorded_step(self._verb, with_what_was_set(record, siblings))
            # As in Zarf, it runs after an interrupt too, and only a further one stops it.
            for problem in session.run(step, session.stop.afresh()).problems:
                session.emit(Warned(problem=replace(problem, severity="warning")))


def with_what_was_set(record: NodeRecord, siblings: Iterable[NodeRecord]) -> NodeRecord:
    """The record, with the variables and values that its component's later actions set."""
    desired = record.desired
    if desired.context is None:
        return record
    variables, values = dict(desired.variables), desired.values
    for other in sorted(siblings, key=lambda each: each.position):
        variables |= other.variables
        values = merge_values(values, other.values)
        if other.desired.context:  # a later stage also saw the component's outputs
            variables = other.desired.variables | variables
    secrets = (*desired.secrets, *(each.value for each in variables.values() if each.sensitive))
    update = {"variables": variables, "values": values, "secrets": secrets}
    return record.model_copy(update={"desired": desired.model_copy(update=update)})


def not_run(planned: Planned) -> NodeResult:
    return NodeResult(node=planned.plan.node, status="not-run", not_done=planned.plan.changes)


def failure_status(result: StepResult) -> str:
    return "interrupted" if result.interrupted else "failed"


def failed_result(planned: Planned, result: StepResult) -> NodeResult:
    done = result.applied.done if result.applied else ()
    return NodeResult(
        node=planned.plan.node,
        status="interrupted" if result.interrupted else "failed",
        done=done,
        not_done=tuple(each for each in planned.plan.changes if each not in done),
        problems=result.problems,
    )


def conclude(session: Session, plan: Plan, nodes: Sequence[NodeResult]) -> Result:
    """Close the revision, and raise unless every node came through."""
    result = Result(plan=plan, nodes=tuple(nodes))
    session.tell_zarf()
    with suppress(DunnageError, OSError):  # a store that fails here fails again below
        tell_producers(session)
    session.ledger.forget_drift({node.node for node in nodes if node.status != "not-run"})
    if (record := session.ledger.record) and not plan.correction:
        done = {node.node for node in nodes if node.ok}
        pending = {name: layer for name, layer in record.pending.items() if name not in done}
        session.ledger.record = record.model_copy(update={"pending": pending})  # `end` saves it
    if result.ok:
        session.end("succeeded", result.total)
        return result
    problems = [problem for node in nodes for problem in node.problems]
    ending = "failed" if problems else "waiting"
    try:
        session.end("interrupted" if session.stop.requested else ending, result.total)
    except OSError as error:  # what went wrong with the nodes matters more
        problems += from_os_error(error).problems
    interrupted = Problem("interrupted", remedy="Run the same command again to resume.")
    incomplete = Incomplete.of(problems or [interrupted])
    incomplete.result = result
    raise incomplete
