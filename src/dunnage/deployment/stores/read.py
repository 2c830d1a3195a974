"""Reading a deployment's records wherever they live, with no lock."""

from __future__ import annotations

from contextlib import closing, suppress
from dataclasses import replace

from dunnage.cluster.connect import locate
from dunnage.cluster.target import ClusterTarget
from dunnage.deployment.clusters.select import find_again
from dunnage.deployment.settings import RunSettings
from dunnage.deployment.stores.locate import check_not_moving, cluster_store, find_store, follow
from dunnage.deployment.zarf.follow import follow_to_read, not_in_cluster
from dunnage.deployment.zarf.locate import locate_deployment
from dunnage.errors import DunnageError, Problem
from dunnage.state.deployments import check_name, is_recorded
from dunnage.state.ledger import Ledger
from dunnage.state.stores.base import Store


def open_ledger(
    name: str, settings: RunSettings, *, existing: bool = True, ambient: bool = True
) -> Ledger:
    """Read the records. If their cluster is down, this is the outside copy, and `notes` say so."""
    located = locate_deployment(name, settings, existing=existing, ambient=ambient)
    ledger = follow_to_read(ledger_in(located.store, located.name, settings), located)
    if existing and located.cluster and not ledger.record:
        raise not_in_cluster(located)
    return ledger


def open_and_warn(name: str, settings: RunSettings) -> Ledger:
    ledger = open_ledger(name, settings)
    for note in ledger.notes:
        settings.warn(note)
    return ledger


def open_other(ledger: Ledger, settings: RunSettings, name: str) -> Ledger:
    """Read a deployment that this one refers to. This one's own stores are searched first."""
    check_name(name)
    for store in filter(None, (ledger.outside, ledger.store)):
        if is_recorded(store, name):
            # The flags name this deployment's cluster, which need not be the other's.
            unnamed = replace(settings.cluster, kubeconfig=None, context=None)
            return ledger_in(store, name, replace(settings, cluster=unnamed))
    uses_ambient = not (ledger.foundation() or ledger.will_provide)
    return ledger_in(
        find_store(name, settings, existing=True, ambient=uses_ambient), name, settings
    )


def ledger_in(store: Store, name: str, settings: RunSettings) -> Ledger:
    ledger = Ledger(store, name, settings.cluster.access)
    target = ledger.placement.cluster
    if ledger.placement.phase != "forwarded" or target is None:
        check_not_moving(ledger)
        return ledger
    try:
        return follow(ledger, cluster_store(_reach(ledger, target, settings)), locked=False)
    except DunnageError as error:
        summary = f"this is the copy of {name} outside its cluster, which may be out of date"
        cause = replace(error.problems[0], remedy="")
        ledger.notes.append(Problem(summary, str(cause), error.problems[0].remedy, None, "warning"))
        return ledger


def _reach(outside: Ledger, target: ClusterTarget, settings: RunSettings) -> ClusterTarget:
    """Reach the cluster that has the records. Only renewing expired credentials takes the lock."""
    with suppress(DunnageError):
        if settings.cluster.is_named:
            return find_again(target, settings.cluster)
        if (found := locate(target.kubeconfig, target.context or None)).identity == target.identity:
            return found
    from dunnage.deployment.session import Session

    with outside.store.lock(outside.name, "dunnage status") as held:
        ledger = Ledger(outside.store, outside.name, outside.access)
        session = Session(ledger, settings, held, open_other)
        with closing(session.clusters.provided):
            return session.clusters.reach(target)
