"""Copying a part's state into the cluster for a pod that cannot reach its store, and back."""

from __future__ import annotations

import json

from dunnage.errors import DunnageError
from dunnage.runners.pod.exchange import PodExchange, StepResponse
from dunnage.state.pod_runs import LOST_APPLY, StepPodRun
from dunnage.state.stores.base import Store, Stored
from dunnage.state.stores.copy import RECORD, node_folder, write_checked


def items_of(store: Store, deployment: str, slot: str) -> dict[str, Stored]:
    """All that a kind keeps for a part, by key."""
    folder = node_folder(deployment, slot)
    found = {key: store.get(key) for key in store.keys(folder) if key != f"{folder}/{RECORD}"}
    return {key: stored for key, stored in found.items() if stored}


def copy_back(pod_run: StepPodRun, exchange: PodExchange, store: Store) -> StepResponse | None:
    """Copy the state back once the pod has ended. This deletes nothing, so it can be repeated."""
    response = exchange.response()
    if (copied := pod_run.lent) is None:
        return response
    if not exchange.was_sent():
        if pod_run.creates:  # the request was sent, so its namespace has been deleted
            key = f"{node_folder(pod_run.deployment, pod_run.slot)}/{LOST_APPLY}"
            write_checked(store, key, json.dumps(pod_run.creates).encode())
        return response
    theirs = items_of(exchange.copy, pod_run.deployment, pod_run.slot)
    # Only a pod that finished can have meant a key to go.
    for key in (*theirs, *(copied.keys() - theirs.keys() if response else ())):
        new, ours = theirs.get(key), store.get(key)
        if _version(new) in (copied.get(key), _version(ours)):
            continue
        if _version(ours) != copied.get(key):
            raise DunnageError(
                f"{key} was changed both in the store {store.label} and by {pod_run.called}",
                detail=f"The pod's copy is in kubernetes://{pod_run.namespace}, "
                f"below runs/{pod_run.id}.",
                remedy="Nothing was overwritten. To keep the store's, run "
                f"`dunnage state unlock {pod_run.deployment} --force`.",
            )
        write_checked(store, key, new.data if new else None)
    return response


def _version(stored: Stored | None) -> str | None:
    return stored.version if stored else None
