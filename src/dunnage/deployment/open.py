"""Opening a session: finding a deployment's store, and taking its locks."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import partial

from dunnage.archive.package import BuiltPackage
from dunnage.cluster.connect import ClusterUnreachable
from dunnage.deployment.deployment_key import check_deployment_key
from dunnage.deployment.locks import lock_after_pods
from dunnage.deployment.orphaned_pods import recover_pod_results
from dunnage.deployment.revisions import kept_digests, load_revision, source_homes
from dunnage.deployment.session import Session
from dunnage.deployment.settings import RunSettings
from dunnage.deployment.stores.locate import (
    check_not_moving,
    choose_stores,
    cluster_store,
    follow,
    without_cluster,
)
from dunnage.deployment.stores.managed import check_not_managed
from dunnage.deployment.stores.migrate import check_movable
from dunnage.deployment.stores.read import open_other
from dunnage.deployment.stores.working_copies import wipe_working_copies
from dunnage.deployment.zarf.follow import follow_in_session, locate_for_session
from dunnage.deployment.zarf.locate import first_clusters_record
from dunnage.errors import DunnageError, Problem
from dunnage.events import Note
from dunnage.packager.nested import PackageTree
from dunnage.packager.open import open_package
from dunnage.packager.options import StrPath
from dunnage.state.consumers import read_noted
from dunnage.state.deployments import check_deployed
from dunnage.state.ledger import Ledger
from dunnage.state.placement import replica
from dunnage.state.placement.model import follow_moves
from dunnage.state.records import NodeRecord, Output

_NOT_IF_MANAGED = {
    f"dunnage {verb}"
    for verb in ("deploy", "remove", "rollback", "drift --fix", "state move", "state forget")
}


@contextmanager
def open_session(
    name: str,
    purpose: str,
    settings: RunSettings,
    *,
    existing: bool = False,
    package: BuiltPackage | None = None,
    keep: replica.Side | None = None,
    or_outside: bool = False,
    exact: bool = False,
) -> Iterator[Session]:
    """Lock a deployment. `package` is the one to deploy, and `keep` picks one of two copies.

    With `or_outside`, the outside copy will do if the cluster does not answer.
    """
    located = locate_for_session(
        name, purpose, settings, existing=existing, package=package, exact=exact
    )
    store, name = located.store, located.name
    if purpose in _NOT_IF_MANAGED:
        check_not_managed(store, name)
    with ExitStack() as lock:
        held = lock.enter_context(lock_after_pods(store, name, purpose, settings))
        if existing and not located.cluster:
            check_deployed(store, name)  # a remove may have ended since
        ledger = Ledger(store, name, settings.cluster.access)
        session = Session(ledger, settings, held, open_other, purpose=purpose)
        session.ephemeral.resolve_again = partial(_resolve_again, session)
        session.ephemeral.read_other = partial(_read_other, session)
        if session.ledger.record is None and follow_moves(store, name):
            raise DunnageError(f"{name} has just moved", remedy="Run the command again.")
        check_not_moving(session.ledger)
        if session.ledger.placement.is_inside:
            session.locks.in_cluster.push(lock.pop_all())
        with closing(session.clusters.provided), session.locks:
            if session.ledger.placement.phase == "forwarded":
                _fetch_for_cluster_access(session, package)
            _follow_into_cluster(session, keep, or_outside=or_outside)
            _refuse_newer_formats(session.ledger)
            _warn_if_half_encrypted(session)
            session.in_first_cluster = first_clusters_record(session.ledger)
            if package:
                check_deployment_key(package, session.guards, settings)
            recover_pod_results(session)
            follow_in_session(session, located, package)
            choose_stores(session.ledger, settings.stores)
            check_movable(session.ledger)
            if source := settings.package:
                _fetch_recorded(session, source)
            try:
                yield session
            finally:
                _refresh_outside(session)
                if not session.stop.abandoned:  # or else an engine may still be using them
                    wipe_working_copies(session.ledger, settings)


def _resolve_again(session: Session, record: NodeRecord) -> None:
    """Learn the ephemeral values that are written in the package which made a record."""
    from dunnage.deployment.resolve import Resolver

    package, request = load_revision(session.ledger, session.content, record.source)
    resolver = Resolver(session, package, request.model_copy(update={"layers": (record.layer,)}))
    for node in resolver.graph.nodes.values():
        if node.previous:
            resolver.applied(node.previous, node.name)
    if own := resolver.nodes.get(record.name):
        resolver.resolve(own, with_tools=False, strict=False)


def _read_other(session: Session, name: str, slot: str) -> dict[str, Output]:
    """Read the outputs of another deployment's node from its state."""
    settings, in_turn = session.settings.only_access(), session.scheduler.in_turn
    if ask := settings.inputs.ask_variable:
        inputs = replace(settings.inputs, ask_variable=lambda each: in_turn(lambda: ask(each)))
        settings = replace(settings, inputs=inputs)
    with open_session(name, "dunnage output", settings, existing=True) as other:
        outputs = other.ephemeral.read_outputs(slot)
        session.ephemeral.mask(*other.ephemeral.masks)
        return outputs


def _refuse_newer_formats(ledger: Ledger) -> None:
    """Read these now, since a run would otherwise read them only after its first change."""
    ledger.last_drift()
    read_noted(ledger.store, ledger.name)
    source_homes(ledger)


def _warn_if_half_encrypted(session: Session) -> None:
    store = session.ledger.store
    if (keyring := store.keyring()) and keyring.is_unfinished:
        summary = f"the encryption of the store {store.label} was begun, and has not finished"
        remedy = "Finish it with `dunnage state encrypt`."
        session.settings.warn(Problem(summary, remedy=remedy))


def _follow_into_cluster(session: Session, keep: replica.Side | None, *, or_outside: bool) -> None:
    ledger = session.ledger
    if ledger.placement.phase != "forwarded" or not (target := ledger.placement.cluster):
        return
    if session.settings.cluster.cluster_gone:
        if warning := without_cluster(ledger):
            session.settings.warn(warning)
        return

    try:
        store = cluster_store(session.clusters.reach(target))
    except ClusterUnreachable as error:
        if error.status or not or_outside:
            raise
        summary = f"the cluster of {session.name} does not answer, so this uses the outside copy"
        session.settings.warn(Problem(summary))
        return
    session.locks.hold(store, in_cluster=True)
    session.ledger = follow(ledger, store, locked=True)
    for note in replica.reconcile(session.ledger, keep):
        session.emit(Note(text=note))


def _refresh_outside(session: Session) -> None:
    try:
        replica.refresh(session.ledger)
    except (DunnageError, OSError) as error:
        summary = f"the two copies of {session.name}'s records could not be synchronised"
        remedy = "The next command on this machine does so."
        session.settings.warn(Problem(summary, str(error), remedy))


def _fetch_recorded(session: Session, source: StrPath) -> None:
    """Take the blobs that the records name from --package. Their digests are the only check."""
    content, records = session.content, session.ledger.in_order()
    wanted = kept_digests(session.ledger).union(*(each.digests() for each in records))
    session.pins.pin(wanted)
    if all(map(content.has, wanted)):
        return
    with open_package(source, session.settings.opening) as package:
        session.pins.unpack(PackageTree(package), wanted)
    session.pins.add_recorded_helpers(records)


def _fetch_for_cluster_access(session: Session, package: BuiltPackage | None) -> None:
    """Unpack what reaching its cluster may need: a bundled program, or code to renew a token."""
    ledger, layers = session.ledger, session.settings.layers
    if source := session.settings.package:
        _fetch_recorded(session, source)
    elif package:
        below = (ledger.nodes[slot] for slot in ledger.foundation())
        used = (each for each in below if each.provides or not layers or each.layer in layers)
        session.pins.unpack(PackageTree(package), {d for each in used for d in each.digests()})
