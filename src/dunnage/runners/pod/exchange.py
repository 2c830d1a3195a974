"""What the command line and a step pod pass each other. All but events go through a store."""

from __future__ import annotations

from pydantic import ConfigDict

from dunnage.frozen import Frozen
from dunnage.protocol.steps import Step, StepResult
from dunnage.runners.pod.blobs import BlobSource
from dunnage.state.stores.base import Stored, overwrite
from dunnage.state.stores.kubernetes import ClusterStore

GREETING = "dunnage step "
"""With its version, the first line of a pod's log."""


class StepRequest(Frozen):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    step: Step
    depot: BlobSource
    lent: bool
    """The node's own store is out of the pod's reach, so it works on a copy."""
    environment: dict[str, str] = {}
    """What `--pass-env` names."""
    files: dict[str, bytes] = {}
    """By their paths below DUNNAGE_HOME."""
    kubeconfig: str = ""
    """Of the cluster that the package provides."""


class StepResponse(Frozen):
    result: StepResult
    logs: dict[str, str] = {}
    """Those that its problems name, by their paths in the pod."""


class PodExchange:
    """One run's keys in the store of the runner's namespace."""

    def __init__(self, store: ClusterStore, run: str) -> None:
        self._store, self._folder = store, f"runs/{run}"
        self._errand, self._answer = f"{self._folder}/errand.json", f"{self._folder}/answer.json"
        self.copy = _Below(store, f"{self._folder}/copy")

    def send(self, errand: StepRequest) -> None:
        self._store.put(self._errand, errand.model_dump_json().encode(), expected=None)

    def was_sent(self) -> bool:
        return self._errand in self._store.keys(self._folder)

    def errand(self) -> StepRequest | None:
        stored = self._store.get(self._errand)
        return StepRequest.model_validate_json(stored.data) if stored else None

    def reply(self, answer: StepResponse) -> None:
        overwrite(self._store, self._answer, answer.model_dump_json().encode())

    def answer(self) -> StepResponse | None:
        stored = self._store.get(self._answer)
        return StepResponse.model_validate_json(stored.data) if stored else None

    def clear(self) -> None:
        """The errand goes first, so that what is left of the copy is never taken for whole."""
        for key in sorted(self._store.keys(self._folder), key=lambda key: key != self._errand):
            overwrite(self._store, key, None)


class _Below(ClusterStore):
    """A folder of a store, as a store."""

    def __init__(self, store: ClusterStore, folder: str) -> None:
        super().__init__(store.target, store.namespace)
        self._prefix = f"{folder}/"

    def get(self, key: str) -> Stored | None:
        return super().get(self._prefix + key)

    def put(self, key: str, data: bytes, *, expected: str | None) -> str:
        return super().put(self._prefix + key, data, expected=expected)

    def delete(self, key: str, *, expected: str) -> None:
        super().delete(self._prefix + key, expected=expected)

    def keys(self, prefix: str = "") -> list[str]:
        return [key.removeprefix(self._prefix) for key in super().keys(self._prefix + prefix)]
