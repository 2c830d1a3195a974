"""The locks that a command holds on a deployment, in each store that has its records."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from dunnage.deployment.settings import RunSettings
from dunnage.errors import Problem
from dunnage.events import Note
from dunnage.process.retry import poll, retry, within
from dunnage.state.pod_runs import StepPodRun, dispatches
from dunnage.state.stores.base import Forbidden, HeldLock, Locked, Store
from dunnage.state.stores.remote import RemoteStore

CLEANING = "dunnage clean"
CHECKING = "dunnage drift"
_CLEANING_SECONDS = 60


class HeldLocks(ExitStack):
    """Releases its locks on exit. `purpose` is the command, as others are told who holds them."""

    def __init__(self, name: str, purpose: str, settings: RunSettings, held: HeldLock) -> None:
        super().__init__()
        self._name, self.purpose, self._settings = name, purpose, settings
        self.held = self._outside = held
        self.in_cluster = self.enter_context(ExitStack())

    def hold(self, store: Store, *, in_cluster: bool = False) -> None:
        """Lock the deployment in one more store."""
        stack = self.in_cluster if in_cluster else self
        self.held = stack.enter_context(
            lock_after_pods(store, self._name, self.purpose, self._settings)
        )
        if not in_cluster:
            self._outside = self.held

    def release_cluster(self) -> None:
        """Release the cluster's lock before the cluster is destroyed."""
        self.in_cluster.close()
        self.held = self._outside


@contextmanager
def lock_after_pods(
    store: Store, name: str, purpose: str, settings: RunSettings
) -> Iterator[HeldLock]:
    """Take the store's lock. If only the step pods of a dead command hold it, wait for them."""
    with ExitStack() as stack:
        try:
            held = retry(  # `clean` holds each lock for a moment, and must not make a deploy fail
                lambda: stack.enter_context(store.lock(name, purpose)),
                () if purpose == CLEANING else within(_CLEANING_SECONDS, every=0.1),
                settings.stop,
                when=lambda error: isinstance(error, Locked) and error.purpose == CLEANING,
            )
        except Forbidden:
            if purpose != CHECKING:
                raise
            held = stack.enter_context(_reading(store, name, settings))
        except Locked:
            if not (isinstance(store, RemoteStore) and store.locks.left_to_pods(name)):
                raise
            away = dispatches(store, name)
            for each in away:
                settings.emit(waiting_note(each))
            for _ in poll(max((each.wait_seconds for each in away), default=0), settings.stop):
                if not store.holder(name):
                    break
            held = stack.enter_context(store.lock(name, purpose))
        yield held


@contextmanager
def _reading(store: Store, name: str, settings: RunSettings) -> Iterator[HeldLock]:
    """Do without the lock, for a check by someone who may only read the store."""

    def check_free() -> None:
        if holder := store.holder(name):
            summary = f"the deployment {name} is locked by {holder}"
            raise Locked(summary, remedy="Wait for it to end, and try again.")

    check_free()
    settings.warn(Problem(f"you may only read {store.label}, so the check is not saved there"))
    with tempfile.NamedTemporaryFile(prefix="dunnage-engines-") as file:
        yield HeldLock(Path(file.name), read_only=True)
    check_free()  # what a deploy has half done would pass for drift


def waiting_note(dispatch: StepPodRun) -> Note:
    return Note(text=f"waiting for {dispatch.called}, of an earlier run", node=dispatch.node)
