"""Reading a deployment's records wherever they live, with no lock."""

from __future__ import annotations

from contextlib import closing, suppress
from dataclasses import replace

from dunnage.cluster.target import ClusterTarget
from dunnage.deployment.clusters.select import find_again
from dunnage.deployment.stores.locate import (
    access_of,
    check_whole,
    cluster_store,
    find_store,
    follow,
)
from dunnage.errors import DunnageError, Problem
from dunnage.packager.options import Options
from dunnage.state.deployments import check_name, is_recorded
from dunnage.state.ledger import Ledger
from dunnage.state.placement.layer_stores import naming_store
from dunnage.state.placement.model import in_own_cluster
from dunnage.state.stores.base import Store


def open_ledger(
    name: str, options: Options, *, existing: bool = True, ambient: bool = True
) -> Ledger:
    """If its cluster is away, this is the outside copy, and the ledger's `notes` say so."""
    return ledger_in(find_store(name, options, existing=existing, ambient=ambient), name, options)


def open_other(ledger: Ledger, options: Options, name: str) -> Ledger:
    """A deployment that this one refers to: in one of this one's stores, or wherever it lives."""
    check_name(name)
    for store in filter(None, (ledger.outside, ledger.store)):
        if is_recorded(store, name):
            # The flags name this deployment's cluster, which need not be the other's.
            return ledger_in(store, name, {**options, "kubeconfig": None, "context": None})
    uses_ambient = not (ledger.foundation() or ledger.will_provide)
    return open_ledger(name, options, ambient=uses_ambient)


def ledger_in(store: Store, name: str, options: Options) -> Ledger:
    ledger = Ledger(store, name, access_of(options))
    target = ledger.placement.cluster
    if ledger.placement.phase != "forwarded" or target is None:
        check_whole(ledger)
        return ledger
    try:
        return follow(ledger, cluster_store(_reach(ledger, target, options)), locked=False)
    except DunnageError as error:
        summary = f"this is the copy of {name} outside its cluster, which may be out of date"
        cause = replace(error.problems[0], remedy="")
        ledger.notes.append(Problem(summary, str(cause), error.problems[0].remedy, None, "warning"))
        return ledger


def _reach(outside: Ledger, target: ClusterTarget, options: Options) -> ClusterTarget:
    """Credentials that have expired are renewed, and only that takes the lock."""
    with suppress(DunnageError):
        from dunnage.cluster.connect import locate

        named = options.get("kubeconfig") or options.get("context")
        if named:
            return find_again(target, options)
        if (found := locate(target.kubeconfig, target.context or None)).identity == target.identity:
            return found
    from dunnage.deployment.session import Session

    with outside.store.lock(outside.name, "dunnage status") as held:
        ledger = Ledger(outside.store, outside.name, outside.access)
        session = Session(ledger, held, options)
        with closing(session.provided):
            return session.reach(target)


def keys_of(ledger: Ledger) -> list[tuple[str, Store]]:
    """Every key of a deployment with each store that holds it, the main store first.

    A node that is kept apart has its summary in the main store, under the same key as its record.
    The outside copy is not listed.
    """
    found = [(key, ledger.store) for key in ledger.store.keys(f"deployments/{ledger.name}")]
    layers = {ledger.home_of(slot): node.layer for slot, node in ledger.nodes.items()}
    for address, layer in layers.items():
        if address and not (ledger.notes and in_own_cluster(address)):
            with naming_store(address, f"the layer {layer}"):
                store = ledger.open(address)
                found += ((key, store) for key in store.keys(f"deployments/{ledger.name}"))
    return found
