"""Which other deployments use this one's outputs, and the refusal to remove what they use."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import chain

from dunnage.deployment.clusters.select import cluster_of
from dunnage.deployment.session import Session
from dunnage.deployment.staleness import producer_of
from dunnage.errors import DunnageError, Problem, from_os_error
from dunnage.state.consumers import (
    ConsumerNote,
    OutputUse,
    notes_on,
    read_note,
    read_noted,
    write_note,
    write_noted,
)
from dunnage.state.deployments import deployment_names
from dunnage.state.ledger import Ledger
from dunnage.state.records import NodeRecord


def check_no_users(session: Session, going: Collection[NodeRecord]) -> None:
    """Refuse to remove what another deployment uses. One in another store has left a note."""
    if not going:
        return
    ledger, by_slot = session.ledger, {each.slot: each for each in going}
    notes = chain(_seen_users(session), notes_on(ledger.store, ledger.name))
    found: dict[tuple[str, str, str], Problem] = {}
    for note in notes:
        for use in (each for each in note.uses if each.slot in by_slot):
            used = by_slot[use.slot].component
            problem = Problem(
                f"{used} cannot be removed while {use.component} in the deployment "
                f"{note.deployment} uses it",
                f"It uses {use.reference}. Its records are in {note.store}.",
                f"Remove {note.deployment} first, or deploy it without that. If it no longer "
                "exists, add --ignore-users to `dunnage remove`.",
            )
            found.setdefault((note.deployment, use.component, used), problem)
    if found and not session.settings.skip.ignore_users:
        raise DunnageError.of(found.values())
    for name in dict.fromkeys(name for name, _, _ in found):
        summary = f"the deployment {name} uses what is to be removed"
        session.settings.warn(Problem(summary))


def update_consumer_notes(session: Session) -> None:
    """After a run, leave a note with each deployment that this one uses, and with no other."""
    ledger, records = session.ledger, session.ledger.in_order()
    noted = read_noted(ledger.store, ledger.name)
    used = {taken.deployment for each in records for taken in each.desired.taken}
    names = sorted({*used, *noted.producers} - {"", ledger.name})
    if not names:
        return
    # First, so that no note is ever left that a later run would not know of.
    write_noted(ledger.store, ledger.name, noted.model_copy(update={"producers": tuple(names)}))
    # What a failed deploy was to replace may still be running, on its earlier inputs.
    unfinished = {each.component for each in records if each.status != "deployed"}
    for name in list(names):
        try:
            producer = session.other_deployment(name)
            if producer.notes:
                raise DunnageError.of(producer.notes)
            earlier = read_note(producer.store, name, noted.id)
            kept = (use for use in (earlier.uses if earlier else ()) if use.component in unfinished)
            note = _note(ledger, [*kept, *_uses(records, producer)])
            write_note(producer.store, name, noted.id, note)
            if not note.uses:
                names.remove(name)
        except (DunnageError, OSError) as error:
            cause = error if isinstance(error, DunnageError) else from_os_error(error)
            summary = f"{name} could not be told what {ledger.name} now uses of it"
            remedy = f"Removing {name} may be judged by what it was told before."
            session.settings.warn(Problem(summary, cause.problems[0].summary, remedy))
            if name not in used:
                names.remove(name)
    write_noted(ledger.store, ledger.name, noted.model_copy(update={"producers": tuple(names)}))


def _seen_users(session: Session) -> Iterator[ConsumerNote]:
    ledger = session.ledger
    clusters = {n.provides.identity: n.slot for n in ledger.nodes.values() if n.provides}
    if session.settings.cluster.cluster_gone:
        clusters.clear()
    for store in filter(None, (ledger.store, ledger.outside)):
        for name in (each for each in deployment_names(store) if each != ledger.name):
            with suppress(DunnageError):  # another's damaged record must not block this removal
                user = Ledger(store, name)
                inside = (
                    OutputUse(component=each.component, slot=slot, reference="its cluster")
                    for each in user.in_order()
                    if each.in_cluster and (cluster := cluster_of(each))
                    # One that provides the same cluster for itself does not owe it to this one.
                    if not cluster.provider and (slot := clusters.get(cluster.identity))
                )
                yield _note(user, [*_uses(user.in_order(), ledger), *inside])


def _uses(records: Iterable[NodeRecord], producer: Ledger) -> Iterator[OutputUse]:
    for record in records:
        for taken in record.desired.taken:
            if taken.deployment == producer.name and (used := producer_of(taken, producer)):
                yield OutputUse(
                    component=record.component, slot=used.slot, reference=taken.reference
                )


def _note(consumer: Ledger, uses: Iterable[OutputUse]) -> ConsumerNote:
    return ConsumerNote(
        deployment=consumer.name, store=consumer.store.label, uses=tuple(dict.fromkeys(uses))
    )
