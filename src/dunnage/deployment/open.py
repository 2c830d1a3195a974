"""Opening a session: finding a deployment, locking it, and following it into its cluster."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager

from dunnage.archive.package import BuiltPackage
from dunnage.deployment.deployment_key import check_deployment_key
from dunnage.deployment.ephemeral.lookups import attach_lookups
from dunnage.deployment.fetch_content import bring, bring_the_way_in
from dunnage.deployment.orphaned_pods import lock_after_pods, take_up
from dunnage.deployment.revisions import source_homes
from dunnage.deployment.session import Session
from dunnage.deployment.stores.locate import (
    access_of,
    check_whole,
    choose_stores,
    cluster_store,
    find_store,
    follow,
    uses_ambient_cluster,
    without_cluster,
)
from dunnage.deployment.stores.managed import check_not_managed
from dunnage.deployment.stores.migrate import check_movable
from dunnage.errors import DunnageError, Problem
from dunnage.events import Note, Warned, ignore
from dunnage.packager.options import Options
from dunnage.state.consumers import read_noted
from dunnage.state.deployments import check_deployed
from dunnage.state.ledger import Ledger
from dunnage.state.placement import replica
from dunnage.state.placement.forwarding import follow_moves

_NOT_IF_MANAGED = {
    f"dunnage {verb}"
    for verb in ("deploy", "remove", "rollback", "drift --fix", "state move", "state forget")
}


@contextmanager
def open_session(
    name: str,
    purpose: str,
    options: Options,
    *,
    existing: bool = False,
    package: BuiltPackage | None = None,
    keep: replica.Side | None = None,
    or_outside: bool = False,
) -> Iterator[Session]:
    """`package` is the one to deploy. `keep` chooses between copies that disagree.

    With `or_outside`, the outside copy will do if the cluster does not answer.
    """
    ambient = uses_ambient_cluster(package) if package else existing
    store = find_store(name, options, existing=existing, ambient=ambient)
    if purpose in _NOT_IF_MANAGED:
        check_not_managed(store, name)
    emit = options.get("on_event", ignore)
    with ExitStack() as lock:
        held = lock.enter_context(lock_after_pods(store, name, purpose, emit))
        if existing:
            check_deployed(store, name)  # a remove may have ended since
        session = Session(Ledger(store, name, access_of(options)), held, options)
        session.purpose = purpose
        attach_lookups(session, _open_producer)
        if session.ledger.record is None and follow_moves(store, name):
            raise DunnageError(f"{name} has just moved", remedy="Run the command again.")
        check_whole(session.ledger)
        if session.ledger.placement.is_inside:
            session.cluster_lock.push(lock.pop_all())
        with closing(session.provided), session.locks:
            if session.ledger.placement.phase == "forwarded":
                bring_the_way_in(session, package)
            _go_inside(session, keep, or_outside=or_outside)
            _refuse_newer_formats(session.ledger)
            if package:
                check_deployment_key(package, session.ledger.record, options)
            take_up(session)
            choose_stores(session.ledger, options)
            check_movable(session.ledger)
            if source := options.get("package"):
                bring(session, source)
            try:
                yield session
            finally:
                _refresh_outside(session)


def _open_producer(name: str, options: Options) -> AbstractContextManager[Session]:
    return open_session(name, "dunnage output", options, existing=True)


def _refuse_newer_formats(ledger: Ledger) -> None:
    """A run would come to these only after it had changed something."""
    ledger.last_drift()
    read_noted(ledger.store, ledger.name)
    source_homes(ledger)


def _go_inside(session: Session, keep: replica.Side | None, *, or_outside: bool) -> None:
    ledger = session.ledger
    if ledger.placement.phase != "forwarded" or not (target := ledger.placement.cluster):
        return
    if session.options.get("cluster_gone"):
        if warning := without_cluster(ledger):
            session.emit(Warned(problem=warning))
        return
    from dunnage.cluster.connect import ClusterUnreachable

    try:
        store = cluster_store(session.reach(target))
    except ClusterUnreachable as error:
        if error.status or not or_outside:
            raise
        summary = f"the cluster of {session.name} does not answer, so this uses the outside copy"
        session.emit(Warned(problem=Problem(summary, severity="warning")))
        return
    session.hold(store, in_cluster=True)
    session.ledger = follow(ledger, store, locked=True)
    for note in replica.reconcile(session.ledger, keep):
        session.emit(Note(text=note))


def _refresh_outside(session: Session) -> None:
    try:
        replica.refresh(session.ledger)
    except (DunnageError, OSError) as error:
        summary = f"the two copies of {session.name}'s records could not be brought level"
        remedy = "The next command on this machine does so."
        session.emit(Warned(problem=Problem(summary, str(error), remedy, severity="warning")))
