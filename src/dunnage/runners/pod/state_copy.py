"""Lending a node's state to a pod that cannot reach its store, and taking it back."""

from __future__ import annotations

import json

from dunnage.errors import DunnageError
from dunnage.runners.pod.exchange import PodExchange, StepResponse
from dunnage.state.pod_runs import LOST_APPLY, StepPodRun
from dunnage.state.stores.base import Store, Stored
from dunnage.state.stores.copy import RECORD, node_folder, write_checked


def items_of(store: Store, deployment: str, slot: str) -> dict[str, Stored]:
    """All that a kind keeps for a node, by key."""
    folder = node_folder(deployment, slot)
    found = {key: store.get(key) for key in store.keys(folder) if key != f"{folder}/{RECORD}"}
    return {key: stored for key, stored in found.items() if stored}


def bring_home(dispatch: StepPodRun, mailbox: PodExchange, home: Store) -> StepResponse | None:
    """Once the pod has ended. It deletes nothing in the cluster, so it can be repeated."""
    answer = mailbox.answer()
    if (lent := dispatch.lent) is None:
        return answer
    if not mailbox.was_sent():
        if dispatch.creates:  # it was, so its namespace has been deleted
            key = f"{node_folder(dispatch.deployment, dispatch.slot)}/{LOST_APPLY}"
            write_checked(home, key, json.dumps(dispatch.creates).encode())
        return answer
    theirs = items_of(mailbox.copy, dispatch.deployment, dispatch.slot)
    # Only a pod that finished can have meant a key to go.
    for key in (*theirs, *(lent.keys() - theirs.keys() if answer else ())):
        new, ours = theirs.get(key), home.get(key)
        if _version(new) in (lent.get(key), _version(ours)):
            continue
        if _version(ours) != lent.get(key):
            raise DunnageError(
                f"{key} was changed both in the store {home.label} and by {dispatch.called}",
                detail=f"The pod's copy is in kubernetes://{dispatch.namespace}, "
                f"below runs/{dispatch.id}.",
                remedy="Nothing was overwritten. To keep the store's, run "
                f"`dunnage state unlock {dispatch.deployment} --force`.",
            )
        write_checked(home, key, new.data if new else None)
    return answer


def _version(stored: Stored | None) -> str | None:
    return stored.version if stored else None
