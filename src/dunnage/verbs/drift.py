"""`drift`: comparing what is there with what the records say, with no package."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from graphlib import TopologicalSorter
from typing import Unpack

from dunnage.definition.selection import check_layers
from dunnage.deployment.locks import CHECKING
from dunnage.deployment.node_checks import check_plugins
from dunnage.deployment.node_records import choose_records, recorded_graph
from dunnage.deployment.open import open_session
from dunnage.deployment.results import Result
from dunnage.deployment.session import Session
from dunnage.deployment.settings import RunSettings
from dunnage.deployment.staleness import Producers, with_staleness
from dunnage.deployment.stores.locate import stores_by_name
from dunnage.deployment.suggested_commands import (
    access_to,
    fix_command,
    is_reconciled,
    selection_flags,
)
from dunnage.deployment.surveys import survey_records
from dunnage.deployment.unfinished import unfinished_work
from dunnage.errors import DunnageError, Interrupted
from dunnage.events import Note
from dunnage.packager.options import Options, explaining_os_errors
from dunnage.protocol.capabilities import HasState
from dunnage.protocol.registry import kind_named
from dunnage.protocol.steps import Observed
from dunnage.state.deployments import NotDeployed
from dunnage.state.drift import DriftCheck, Finding, NodeDrift, unless_ignored
from dunnage.state.ledger import Ledger
from dunnage.state.records import NodeRecord, now
from dunnage.state.stores.base import Store
from dunnage.verbs.status import managed_as

UNFINISHED_FIX = "unfinished-fix"
_UNFINISHED = {
    "correction": ("fix", "a fix of it did not finish"),
    "redeploy": ("inputs", "a fix changed outputs that it may take, and did not redeploy it"),
}


@explaining_os_errors()
def drift(
    name: str | None = None,
    *,
    components: Sequence[str] = (),
    layers: Sequence[str] = (),
    pass_env: Sequence[str] = (),
    **options: Unpack[Options],
) -> list[DriftCheck]:
    """Check one deployment, or all. What cannot be checked is `unknown`, and hides nothing else."""
    if components and not name:
        raise DunnageError("--components needs a deployment", remedy="Name one.")
    settings = RunSettings.of(options, layers)
    stores = {} if name else stores_by_name(settings)
    names = [name] if name else list(stores)
    if layers and not name:
        names = _with_layers(stores, layers)
    checks = []
    for each in names:
        try:
            with open_session(each, CHECKING, settings, existing=True, exact=not name) as session:
                session.steps.also_pass(pass_env)
                records = session.ledger.in_order()
                if name or not layers:
                    records = choose_records(records, components, layers)
                records = [r for r in records if r.layer in layers or not layers]
                found = check(session, records, components, layers)
                present = {record.layer for record in records}
                flags = list(selection_flags(components, [one for one in layers if one in present]))
                flags += (word for entry in pass_env for word in ("--pass-env", entry))
                checks.append(_with_advice(session.ledger, found, flags))
        except DunnageError as error:
            if name or isinstance(error, Interrupted):
                raise
            if not isinstance(error, NotDeployed):  # it has been removed, perhaps by Zarf
                checks.append(DriftCheck(deployment=each, checked=now(), problems=error.problems))
    return checks


def _with_advice(ledger: Ledger, found: DriftCheck, flags: Sequence[str]) -> DriftCheck:
    has_findings = any(node.findings for node in found.nodes)
    if not (has_findings or any(node.stale for node in found.nodes)):
        return found
    managed = None
    with suppress(DunnageError):  # then `--fix` says why it cannot tell
        managed = managed_as(ledger.store, ledger.name)
    command = fix_command(ledger.name, managed, found.access, flags) if has_findings else ""
    return found.model_copy(update={"fix_command": command, "is_managed": is_reconciled(managed)})


def _with_layers(stores: Mapping[str, Store], layers: Sequence[str]) -> list[str]:
    """The deployments that have these layers. A mistyped layer is an error, not "in sync"."""
    present: dict[str, set[str]] = {}
    for name, store in stores.items():
        try:
            ledger = Ledger(store, name)
            pending = ledger.record.pending.values() if ledger.record else ()
            present[name] = {*(record.layer for record in ledger.nodes.values()), *pending}
        except DunnageError:
            present[name] = set(layers)  # its check says what is wrong
    check_layers(layers, set().union(*present.values()))
    return [name for name in stores if present[name].intersection(layers)]


def check(
    session: Session,
    records: Sequence[NodeRecord],
    components: Sequence[str] = (),
    layers: Sequence[str] = (),
) -> DriftCheck:
    """Check `records` for drift. `components` and `layers` are the filters that chose them."""
    result = _observe_all(session, records)
    return _with_records(session, result, records, components, layers)


def check_after_fix(
    session: Session,
    found: DriftCheck,
    result: Result,
    components: Sequence[str] = (),
    layers: Sequence[str] = (),
) -> DriftCheck:
    """`found`, with a new check of what the fix applied, and of all that comes after that."""
    ledger, graph = session.ledger, recorded_graph(session.ledger)
    fixed = {ledger.node(each.node).slot for each in result.nodes}
    chosen = {each.slot for each in choose_records(ledger.in_order(), components, layers)} | fixed
    touched = set(fixed)
    for slot in TopologicalSorter(graph).static_order():
        if touched.intersection(graph[slot]):
            touched.add(slot)
    records = [each for each in ledger.in_order() if each.slot in chosen]
    again = _observe_all(session, [each for each in records if each.slot in touched])
    alone = tuple(e for e in found.nodes if ledger.node(e.node).slot not in touched)
    merged = again.model_copy(update={"nodes": (*again.nodes, *alone)})
    return _with_records(session, merged, records, components, layers)


def _with_records(
    session: Session,
    observed: DriftCheck,
    records: Sequence[NodeRecord],
    components: Sequence[str],
    layers: Sequence[str],
) -> DriftCheck:
    """Add what the records tell. It is not saved, since `status` works it out afresh."""
    problems = unfinished_work(session.ledger.record, components, layers)
    access = access_to(session.ledger)
    observed = observed.model_copy(update={"problems": problems, "access": access})
    return with_staleness(observed, records, Producers(session.ledger, session.other_deployment))


def _observe_all(session: Session, records: Sequence[NodeRecord]) -> DriftCheck:
    check_plugins(records)
    records = session.ledger.load_records(records)
    found: dict[str, NodeDrift] = {}

    # A deploy would not run these. If that cannot be told, each check says what is wrong.
    left_out: dict[str, str] = {}
    with suppress(DunnageError):
        left_out = survey_records(session, records, "observe")
    for slot, reason in left_out.items():
        session.emit(Note(text=f"not checked: {reason}", node=session.ledger.nodes[slot].name))

    def look(slot: str) -> bool:
        record = session.ledger.nodes[slot]
        try:
            found[slot] = _observe(session, record)
        except DunnageError as error:
            problems = error.about(node=record.name).problems
            found[slot] = NodeDrift(
                node=record.name, kind=record.kind, status="unknown", problems=problems
            )
        if record.status != "deployed" and isinstance(kind_named(record.kind), HasState):
            found[slot] = _with_untracked(session, record, found[slot])
        return True

    slots = [
        each.slot
        for each in records
        if kind_named(each.kind).observes or each.fix_owes or each.status != "deployed"
        if each.slot not in left_out
    ]
    session.scheduler.run(dict.fromkeys(slots, ()), look)
    session.stop.check()
    nodes = tuple(found[slot] for slot in slots)
    result = DriftCheck(deployment=session.name, checked=now(), nodes=nodes)
    if not session.locks.held.read_only:
        session.ledger.save_drift(result)
    return result


def _with_untracked(session: Session, record: NodeRecord, drift: NodeDrift) -> NodeDrift:
    try:
        observed = _run_observe(session, record)
    except DunnageError as error:
        problems = dict.fromkeys((*drift.problems, *error.about(node=record.name).problems))
        return drift.model_copy(update={"problems": tuple(problems)})
    return drift.model_copy(update={"untracked": observed.untracked})


def _observe(session: Session, record: NodeRecord) -> NodeDrift:
    owed = []
    if record.fix_owes:
        address, reason = _UNFINISHED[record.fix_owes]
        owed.append(Finding(address=address, type=UNFINISHED_FIX, state="changed", reason=reason))
        if record.status != "deployed" or not kind_named(record.kind).observes:
            session.clusters.locate(session.ledger, [record])
            return NodeDrift(
                node=record.name, kind=record.kind, status="drifted", findings=tuple(owed)
            )
    if record.status != "deployed":
        raise DunnageError(
            "its last deploy or removal did not finish, so nothing says what it should be",
            remedy="Finish that first.",
        )
    if record.partial:
        raise DunnageError(
            "it is only partly applied, so drift cannot be told from what is yet to be applied",
            remedy="Deploy it in full.",
        )
    observed = _run_observe(session, record)
    kept = (unless_ignored(each, record.desired.ignore_drift) for each in observed.findings)
    findings = (*owed, *filter(None, kept))
    return NodeDrift(
        node=record.name,
        kind=record.kind,
        status="drifted" if findings else "in-sync",
        findings=findings,
        health=observed.health,
        failed_checks=observed.failed_checks,
        notes=observed.notes,
    )


def _run_observe(session: Session, record: NodeRecord) -> Observed:
    session.clusters.locate(session.ledger, [record])
    observed = session.steps.run_or_raise(session.steps.recorded("observe", record)).observed
    assert observed is not None
    return observed
