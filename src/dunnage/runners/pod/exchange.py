"""What the command line and a step pod exchange through a store: request, response and state."""

from __future__ import annotations

import json
from collections.abc import Sequence

from pydantic import ConfigDict

from dunnage.errors import DunnageError
from dunnage.frozen import Frozen
from dunnage.protocol.steps import Step, StepResult
from dunnage.runners.pod.blobs import BlobSource
from dunnage.state.encryption.envelope import DataKey
from dunnage.state.encryption.keyring import Keyring
from dunnage.state.pod_runs import LOST_APPLY, StepPodRun
from dunnage.state.stores.base import (
    POD_RUNS,
    RECORD,
    Store,
    Stored,
    node_folder,
    overwrite,
    write_checked,
)
from dunnage.state.stores.kubernetes import ClusterStore

GREETING = "dunnage step "
"""The first line of a pod's log is this, followed by its version."""


class StepRequest(Frozen):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    step: Step
    depot: BlobSource
    """Where the pod downloads code and programs. Like `lent`, kit images read it by this name."""
    lent: bool
    """Whether the pod works on a copy of the part's state, because it cannot use the store."""
    environment: dict[str, str] = {}
    """What `--pass-env` names."""
    files: dict[str, bytes] = {}
    """Files to write in the pod, by their paths below DUNNAGE_HOME."""
    kubeconfig: str = ""
    """The kubeconfig of the cluster that the package provides."""


class StepResponse(Frozen):
    result: StepResult
    logs: dict[str, str] = {}
    """The log files that its problems name, by their paths in the pod."""


class PodExchange:
    """One run's keys in the store of the runner's namespace. `key` encrypts them all."""

    def __init__(self, store: ClusterStore, run: str, key: DataKey | None = None) -> None:
        self._store, self._folder = _RunStore(store, key), f"{POD_RUNS}/{run}"
        self._request = f"{self._folder}/errand.json"
        self._response = f"{self._folder}/answer.json"
        self._run_key = f"{self._folder}/key.json"
        self.copy = _RunStore(store, key, f"{self._folder}/copy/")

    def send_key(self, envelope: bytes) -> None:
        self._store.put_raw(self._run_key, envelope, expected=None)

    def sent_key(self) -> bytes | None:
        stored = self._store.get_raw(self._run_key)
        return stored.data if stored else None

    def send(self, request: StepRequest) -> None:
        self._store.put(self._request, request.model_dump_json().encode(), expected=None)

    def was_sent(self) -> bool:
        return self._request in self._store.keys(self._folder)

    def request(self) -> StepRequest | None:
        stored = self._store.get(self._request)
        return StepRequest.model_validate_json(stored.data) if stored else None

    def reply(self, response: StepResponse) -> None:
        overwrite(self._store, self._response, response.model_dump_json().encode())

    def response(self) -> StepResponse | None:
        stored = self._store.get(self._response)
        return StepResponse.model_validate_json(stored.data) if stored else None

    def clear(self) -> None:
        """Delete the request first, so that a partly deleted copy is never taken for complete."""
        for key in sorted(self._store.keys(self._folder), key=lambda key: key != self._request):
            if stored := self._store.get_raw(key):
                self._store.delete_raw(key, expected=stored.version)


class _RunStore(ClusterStore):
    """The keys of a store below `prefix`, as a store. A run's own key replaces the store's."""

    def __init__(self, store: ClusterStore, key: DataKey | None, prefix: str = "") -> None:
        super().__init__(store.target, store.namespace)
        self._prefix, self._own = prefix, Keyring.of_one_key(key) if key else None

    def keyring(self, *, fresh: bool = False) -> Keyring | None:
        return self._own or super().keyring(fresh=fresh)

    def get(self, key: str) -> Stored | None:
        return super().get(self._prefix + key)

    def get_many(self, keys: Sequence[str]) -> list[Stored | None]:
        return [self.get(key) for key in keys]

    def put(self, key: str, data: bytes, *, expected: str | None) -> str:
        return super().put(self._prefix + key, data, expected=expected)

    def delete(self, key: str, *, expected: str) -> None:
        super().delete(self._prefix + key, expected=expected)

    def keys(self, prefix: str = "") -> list[str]:
        return [key.removeprefix(self._prefix) for key in super().keys(self._prefix + prefix)]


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
