"""The record that a deployment's store holds while one of its steps runs in a pod.

It is written before the pod is made, and deleted once the pod's state is copied back. Whoever
takes the deployment's lock deals with any such record first.
"""

from __future__ import annotations

from pydantic import Field

from dunnage import formats
from dunnage.cluster.target import ClusterTarget
from dunnage.frozen import Frozen
from dunnage.state.stores.base import Store, damaged_record, overwrite, read_stored

LOST_APPLY = "lost-apply.json"
"""In a node's directory: the `creates` of a pod whose copy of the state was lost."""


class StepPodRun(Frozen):
    format: int = formats.RECORD
    id: str
    deployment: str
    node: str
    slot: str
    verb: str
    cluster: ClusterTarget
    namespace: str
    pod: str
    wait_seconds: int
    """How long a later run waits for the pod."""
    lent: dict[str, str] | None = None
    """The versions of the keys that the pod has a copy of. None if it uses the store itself."""
    creates: dict[str, str] = {}
    """Once the pod has its step: the type at each address that it is to create."""
    run_key: str = Field("", exclude_if=lambda key: not key)
    """The key of its data in the cluster, encrypted as the stores are. Empty if they are not."""

    @property
    def called(self) -> str:
        return f"the pod {self.namespace}/{self.pod}"

    @property
    def changes(self) -> bool:
        return self.verb in ("apply", "destroy")

    def save(self, store: Store) -> None:
        overwrite(store, self._key, self.model_dump_json().encode())

    def drop(self, store: Store) -> None:
        overwrite(store, self._key, None)

    @property
    def _key(self) -> str:
        return f"{_folder(self.deployment)}/{self.id}.json"


def dispatches(store: Store, deployment: str) -> list[StepPodRun]:
    found = []
    for key in store.keys(_folder(deployment)):
        try:
            if dispatch := read_stored(store, key, StepPodRun):
                found.append(dispatch)
        except ValueError as error:
            raise damaged_record(store, key) from error
    return found


def _folder(deployment: str) -> str:
    return f"deployments/{deployment}/pods"
