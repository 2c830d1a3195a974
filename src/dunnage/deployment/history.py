"""Writing a deployment's history: its revisions, `exec` commands and refused runs."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from typing import TYPE_CHECKING, Literal

from dunnage import host
from dunnage.deployment.consumers import update_consumer_notes
from dunnage.deployment.results import Incomplete, NodeResult, Plan, Result
from dunnage.deployment.revision_details import (
    details_of_exec,
    details_of_failed_plan,
    details_of_refusal,
    details_of_revision,
    within_budget,
    without_secret_inputs,
)
from dunnage.deployment.revisions import recorded_request
from dunnage.deployment.session import Session
from dunnage.deployment.stores.migrate import arrange
from dunnage.deployment.suggested_commands import selection_flags
from dunnage.errors import DunnageError, Problem, from_os_error
from dunnage.events import Note
from dunnage.protocol.changes import Change
from dunnage.state.ledger import Ledger
from dunnage.state.records import DeploymentRecord, PackageId, Revision, RevisionVerb, now
from dunnage.state.revision_details import RevisionDetails

if TYPE_CHECKING:
    from dunnage.deployment.resolve import Resolver

_REVISIONS_KEPT, _OTHER_RUNS_KEPT = 200, 50


def begin_revision(
    session: Session,
    record: DeploymentRecord,
    verb: RevisionVerb,
    source: str = "",
    *,
    origin: str = "",
    arguments: Sequence[str] = (),
) -> None:
    """Save `record` with a running revision. Call it before the first change."""
    ledger = session.ledger
    for layer in arrange(ledger):
        store = ledger.open(ledger.placement.address_of(layer))
        session.emit(Note(text=f"the layer {layer} has moved to the store {store.label}"))
    session.records_at_start = ledger.in_order()
    session.neighbours.may_have_changed = True
    # We hold the lock, so a revision that still says "running" never ended.
    history = [
        each.model_copy(update={"result": "interrupted"}) if each.result == "running" else each
        for each in record.history[1 - _REVISIONS_KEPT :]
    ]
    if ledger.record:
        record = record.model_copy(update={"other_runs": ledger.record.other_runs})
    request = recorded_request(ledger, source) if source else None
    if request:
        chosen = selection_flags(request.components, request.layers)
        arguments = (*chosen, *["--prune"] * request.prune, *arguments)
    if session.settings.policy.forget_policies:
        arguments = (*arguments, "--forget-policies")
    history.append(
        Revision(
            number=_next_number(record),
            verb=verb,
            source=source,
            package=record.package,
            who=host.who(),
            started=now(),
            origin=origin,
            deployment_file=session.settings.inputs.written_inputs.file,
            arguments=tuple(arguments),
        )
    )
    record = record.model_copy(update={"history": tuple(history)})
    ledger.save(without_secret_inputs(record, request) if request else record)


def record_exec(
    session: Session,
    node: str,
    arguments: Sequence[str],
    changes: Sequence[Change],
    *,
    started: datetime,
    code: int,
) -> None:
    """Add an engine command that was run by hand, and what it changed, to the history.

    Only the subcommand is kept of `arguments`, since a `-var` or an import's id may be a secret.
    """
    assert session.ledger.record is not None
    words = [each for each in arguments if not each.startswith("-")]
    subcommand = words[: 2 if words[:1] in (["state"], ["workspace"]) else 1]
    problems = (Problem(f"the engine ended with exit code {code}", node=node),) if code else ()
    status: Literal["failed", "applied"] = "failed" if code else "applied"
    result = NodeResult(node=node, status=status, done=tuple(changes), problems=problems)
    unchecked = ["--forget-policies"] * session.settings.policy.forget_policies
    run = Revision(
        number=0,
        verb="exec",
        package=session.ledger.record.package,
        who=host.who(),
        started=started,
        result="failed" if code else "succeeded",
        changes=result.total,
        arguments=(node, *unchecked, "--", *subcommand),
        details=details_of_exec(session, result),
    )
    _save_other_run(session.ledger, run)
    session.ledger.forget_drift({node})


def record_refusal(
    session: Session, verb: RevisionVerb, plan: Plan, problems: Sequence[Problem]
) -> None:
    """Add a run that was stopped before its first change, as by a policy, to the history.

    A first deploy has no history to add to. A repeated refusal replaces the one before it.
    """
    if session.ledger.record:
        details = details_of_refusal(session, plan, problems)
        _save_stopped_run(session.ledger, verb, plan.package, "refused", details)


def record_failed_plan(resolver: Resolver, verb: RevisionVerb, problems: Sequence[Problem]) -> None:
    """Like `record_refusal`, for a run whose plan could not be made."""
    if (ledger := resolver.session.ledger).record:
        details = details_of_failed_plan(resolver, problems)
        _save_stopped_run(ledger, verb, resolver.id, "failed", details)


def _save_stopped_run(
    ledger: Ledger,
    verb: RevisionVerb,
    package: PackageId,
    result: Literal["refused", "failed"],
    details: RevisionDetails,
) -> None:
    run = Revision(
        number=0,
        verb=verb,
        package=package,
        who=host.who(),
        started=now(),
        result=result,
        details=details,
    )
    _save_other_run(ledger, run)


def _gist(run: Revision) -> object:
    """What is the same when a stopped run is repeated. Each has a log of its own."""
    causes = run.details.causes if run.details else ()
    return run.who, run.verb, run.package, [each.model_dump(exclude={"log"}) for each in causes]


def _save_other_run(ledger: Ledger, run: Revision) -> None:
    record = ledger.record
    assert record is not None
    runs, number = record.other_runs, _next_number(record)
    last = runs[-1] if runs and runs[-1].number == number - 1 else None
    if last and record.was_stopped(last) and _gist(last) == _gist(run):
        runs, number = runs[:-1], last.number
    run = run.model_copy(update={"number": number, "finished": now()})
    runs = (*runs, run)[-_OTHER_RUNS_KEPT:]
    ledger.save(within_budget(record.model_copy(update={"other_runs": runs})))


def _next_number(record: DeploymentRecord) -> int:
    return max((each.number for each in record.all_runs), default=0) + 1


def end_revision(session: Session, plan: Plan, nodes: Sequence[NodeResult]) -> Result:
    """Save how the revision ended, and raise `Incomplete` unless every node succeeded."""
    ledger, result = session.ledger, Result(plan=plan, nodes=tuple(nodes))
    session.zarf_secrets.write(all_done=result.ok)
    with suppress(DunnageError, OSError):  # a store that fails here fails again below
        update_consumer_notes(session)
    ledger.forget_drift({node.node for node in nodes if node.status != "not-run"})
    if result.ok:
        _save_ending(session, "succeeded", result)
        return result
    problems = [problem for node in nodes for problem in node.problems]
    ending = "failed" if problems else "waiting"
    try:
        _save_ending(session, "interrupted" if session.stop.requested else ending, result)
    except OSError as error:  # what went wrong with the nodes matters more
        problems += from_os_error(error).problems
    interrupted = Problem("interrupted", remedy="Run the same command again to resume.")
    incomplete = Incomplete.of(problems or [interrupted])
    incomplete.result = result
    raise incomplete


def _save_ending(session: Session, ending: str, result: Result) -> None:
    record = session.ledger.record
    assert record is not None
    done = {node.node for node in result.nodes if node.ok and not result.plan.correction}
    pending = {name: layer for name, layer in record.pending.items() if name not in done}
    details = details_of_revision(session, result)
    update = {"result": ending, "changes": result.total, "finished": now(), "details": details}
    history = (*record.history[:-1], record.history[-1].model_copy(update=update))
    record = record.model_copy(update={"history": history, "pending": pending})
    session.ledger.save(within_budget(record))
