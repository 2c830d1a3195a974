"""Bringing a deployment's records in line with its cluster, for a reader or for a session."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from dunnage.cluster.names import without_cluster
from dunnage.deployment.clusters.select import describe
from dunnage.deployment.settings import RunSettings
from dunnage.deployment.stores.locate import find_store, uses_ambient_cluster
from dunnage.deployment.zarf.locate import (
    ClusterLookups,
    Located,
    locate_deployment,
    located_as_recorded,
)
from dunnage.errors import DunnageError, Problem
from dunnage.state.deployments import deployment_names, not_deployed
from dunnage.state.ledger import Ledger

if TYPE_CHECKING:
    from dunnage.archive.package import BuiltPackage
    from dunnage.deployment.session import Session


_CHANGING = {f"dunnage {verb}" for verb in ("deploy", "remove", "rollback", "drift --fix")}
_FOLLOWING = {*_CHANGING, "dunnage plan", "dunnage drift"}
"""The `state` commands are not among them, since they work on the store as it is."""


def locate_for_session(
    name: str,
    purpose: str,
    settings: RunSettings,
    *,
    existing: bool,
    package: BuiltPackage | None,
    exact: bool,
) -> Located:
    """With `exact`, the name is one from the store's own list, and means no other cluster's."""
    ambient = uses_ambient_cluster(package) if package else existing
    if purpose in _FOLLOWING and not exact:
        changes = purpose in _CHANGING
        return locate_deployment(
            name, settings, existing=existing, ambient=ambient, package=package, to_change=changes
        )
    store = find_store(name, settings, existing=existing, ambient=ambient)
    if purpose in _FOLLOWING:
        return located_as_recorded(store, name, settings, ClusterLookups(settings.cluster))
    return Located(store, name)


def follow_to_read(ledger: Ledger, located: Located) -> Ledger:
    """If nothing is left of it, it has no record afterwards. Any trouble becomes a note."""
    ledger.notes += located.notes
    if located.cluster is None or (ledger.record and ledger.store.holder(ledger.name)):
        return ledger  # whoever has the lock may be writing both
    from dunnage.deployment.zarf.reconcile import reconcile, unread_secret

    had_nodes = bool(ledger.nodes)
    try:
        unread = reconcile(ledger, located.cluster)
    except DunnageError as error:
        if not ledger.record:
            raise
        unread = [unread_secret(ledger.name, error)]
    if unread and not ledger.record:
        raise not_in_cluster(located, unread)
    ledger.notes += unread
    if had_nodes and not ledger.nodes:
        ledger.record = None
    return ledger


def follow_in_session(session: Session, located: Located, package: BuiltPackage | None) -> None:
    """`package` is the one to deploy. Without one, something has to be deployed."""
    ledger, session.zarf_secrets.package = session.ledger, package
    if located.cluster is None:
        return  # a step that needs the cluster says why it cannot have it
    from dunnage.deployment.zarf.reconcile import reconcile, unread_secret

    had_nodes = bool(ledger.nodes)
    try:
        unread = reconcile(ledger, located.cluster, session.pins)
    except DunnageError as error:
        if not package:
            raise
        unread = [unread_secret(ledger.name, error)]  # the deploy writes it anew
    if not package and (not ledger.record or (had_nodes and not ledger.nodes)):
        if ledger.record and session.locks.purpose == "dunnage remove":
            ledger.delete()
            session.pins.free_unused(ledger)
        raise not_in_cluster(located, unread)
    for note in (*located.notes, *unread):
        session.settings.warn(note)


def not_in_cluster(located: Located, unread: Sequence[Problem] = ()) -> DunnageError:
    assert located.cluster is not None
    others = [each for each in deployment_names(located.store) if each != located.name]
    cluster = describe(located.cluster)
    also = [f"Zarf's record in the cluster {cluster} could not be read: {e.detail}" for e in unread]
    also = also or [f"Nor does the cluster {cluster} know it."]
    also += (f"The deployment {each.summary}." for each in located.notes)
    return not_deployed(located.store, without_cluster(located.name), others, " ".join(also))
