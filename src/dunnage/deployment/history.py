"""Beginning and ending a revision in a deployment's history."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

from dunnage import host
from dunnage.deployment.clusters.select import cluster_of
from dunnage.deployment.consumers import update_consumer_notes
from dunnage.deployment.results import Incomplete, NodeResult, Plan, Result
from dunnage.deployment.session import Session
from dunnage.deployment.stores.migrate import arrange
from dunnage.errors import DunnageError, Problem, from_os_error
from dunnage.events import Note
from dunnage.state.ledger import Ledger
from dunnage.state.records import DeploymentRecord, Revision, RevisionVerb, now

_REVISIONS_KEPT = 200


def begin_revision(
    session: Session, record: DeploymentRecord, verb: RevisionVerb, source: str = ""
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
    number = history[-1].number + 1 if history else 1
    history.append(
        Revision(
            number=number,
            verb=verb,
            source=source,
            package=record.package,
            who=host.who(),
            started=now(),
        )
    )
    ledger.save(record.model_copy(update={"history": tuple(history)}))


def end_revision(session: Session, plan: Plan, nodes: Sequence[NodeResult]) -> Result:
    """Save how the revision ended, and raise `Incomplete` unless every node succeeded."""
    ledger, result = session.ledger, Result(plan=plan, nodes=tuple(nodes))
    update_zarf_record(session)
    with suppress(DunnageError, OSError):  # a store that fails here fails again below
        update_consumer_notes(session)
    ledger.forget_drift({node.node for node in nodes if node.status != "not-run"})
    if result.ok:
        _save_ending(ledger, "succeeded", result)
        return result
    problems = [problem for node in nodes for problem in node.problems]
    ending = "failed" if problems else "waiting"
    try:
        _save_ending(ledger, "interrupted" if session.stop.requested else ending, result)
    except OSError as error:  # what went wrong with the nodes matters more
        problems += from_os_error(error).problems
    interrupted = Problem("interrupted", remedy="Run the same command again to resume.")
    incomplete = Incomplete.of(problems or [interrupted])
    incomplete.result = result
    raise incomplete


def _save_ending(ledger: Ledger, ending: str, result: Result) -> None:
    record = ledger.record
    assert record is not None
    done = {node.node for node in result.nodes if node.ok and not result.plan.correction}
    pending = {name: layer for name, layer in record.pending.items() if name not in done}
    update = {"result": ending, "changes": result.total, "finished": now()}
    history = (*record.history[:-1], record.history[-1].model_copy(update=update))
    ledger.save(record.model_copy(update={"history": history, "pending": pending}))


def update_zarf_record(session: Session) -> None:
    """Update Zarf's own record in the cluster, so that either tool can go on from here."""
    ledger, settings, reached = session.ledger, session.settings, session.clusters.as_reached
    before, after = (
        [*map(reached, each)] for each in (session.records_at_start, ledger.in_order())
    )
    clusters = filter(None, map(cluster_of, (*before, *after)))
    exists = any(not each.provider or each.provider in ledger.nodes for each in clusters)
    if settings.cluster.cluster_gone or not exists:
        return
    from dunnage.deployment.zarf_secret import write_zarf_records

    try:
        write_zarf_records(ledger, session.content, before, after, if_allowed=bool(settings.pod))
    except DunnageError as error:
        summary = "Zarf's record of the package in the cluster could not be updated"
        remedy = "dunnage's own records are complete. Deploy again before Zarf works on it."
        settings.warn(Problem(summary, str(error), remedy))
