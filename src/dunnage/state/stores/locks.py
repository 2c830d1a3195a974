"""A deployment's lock on a server. It is taken over only once all its holders are proven dead."""

from __future__ import annotations

import os
import secrets
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from pydantic import AwareDatetime

from dunnage import disk, formats, host
from dunnage.errors import DunnageError
from dunnage.frozen import Frozen
from dunnage.state.stores import lock_holders
from dunnage.state.stores.base import HeldLock, Locked, LockLost, StoreUnreachable
from dunnage.state.stores.lock_holders import Holder, HolderPod, Liveness
from dunnage.state.stores.retry import patiently
from dunnage.system import native

if TYPE_CHECKING:
    from dunnage.cluster.client import Cluster

HEARTBEAT_SECONDS = 10.0
_RELEASE_SECONDS = 5

# Each step opens the store anew, so what this process holds is kept apart from any one of them.
_held: dict[tuple[str, str], Holder] = {}
"""The locks that this process holds, by the store's identity and the deployment."""
SILENCE_SECONDS = 60


class Locks:
    def __init__(
        self, leases: Leases, identity: Callable[[], str], patience: Callable[[], float]
    ) -> None:
        self._leases, self._identity, self._patience = leases, identity, patience

    @contextmanager
    def hold(self, deployment: str, purpose: str) -> Iterator[HeldLock]:
        key = (self._identity(), deployment)
        if earlier := _held.get(key):  # even if it has lost the lock, it has not stopped
            raise Locked(
                f"the deployment {deployment} is locked by {earlier.describe()}",
                purpose=earlier.purpose,
                remedy="Wait for it to end, and try again.",
            )
        file = disk.private_folder(host.home_folder() / "locks") / secrets.token_hex(16)
        engine_lock = file.with_suffix(".engines")
        me = Holder(
            id=file.name,
            purpose=purpose,
            who=host.who(),
            since=datetime.now(UTC),
            process=os.getpid(),
            machine=lock_holders.this_machine(),
            process_lock=str(file),
            engine_lock=str(engine_lock),
            pod=(pod := lock_holders.this_pod()) and self.placed(pod),
        )
        left = threading.Event()
        with disk.locked(file):
            engine_lock.touch(0o600)
            try:
                self._change(deployment, lambda lock: self._taken(deployment, lock, me))
            except DunnageError as error:
                if not isinstance(error, StoreUnreachable):  # or the lock may be ours after all
                    me.remove_files()
                raise
            _held[key] = me
            threading.Thread(
                target=self._send_heartbeats, args=(deployment, me, left), daemon=True
            ).start()
            try:
                yield HeldLock(engine_lock)
            finally:
                del _held[key]
                left.set()
                if _engine_runs(me):
                    threading.Thread(
                        target=self._hold_for_engine, args=(deployment, me), daemon=True
                    ).start()
                else:
                    self._release(deployment, me)

    def share(self, deployment: str, other: Holder) -> None:
        """Add a holder to a lock of this process. The lock then lasts until both have ended."""
        me = _held[self._identity(), deployment]

        def shared(lock: StoredLock | None) -> StoredLock:
            if lock is None or not lock.has(me):
                raise _lost(deployment, lock)
            return lock if lock.has(other) else fresh(*lock.holders, other)

        self._change(deployment, shared)

    def dismiss(self, deployment: str, other: Holder) -> None:
        """Undo `share`, once that holder has ended."""
        self._release(deployment, other)

    def left_to_pods(self, deployment: str) -> bool:
        """Whether the only holders that may live are pods that a dead run had shared it with."""
        lock, _ = patiently(lambda: self._read(deployment), self._patience)
        return not lock or all(each.pod and not each.process for each, _ in self._living(lock))

    def placed(self, pod: HolderPod) -> HolderPod:
        """Add the pod's cluster, if it can be seen there. Only then can its end be proven."""
        with suppress(DunnageError):
            if found := self._leases.cluster():
                name, cluster = found
                own = not cluster.target.kubeconfig  # reached with this pod's service account
                if own or lock_holders.find_pod(pod, cluster):
                    return pod.model_copy(update={"cluster": name})
        return pod

    def pod_has_ended(self, holder: Holder) -> bool:
        found = self._leases.cluster()
        if not (found and holder.pod and found[0] == holder.pod.cluster):
            return False
        return lock_holders.liveness_in_cluster(holder, found[1]) == "dead"

    def is_mine(self, deployment: str) -> bool:
        """Whether this process has taken the lock."""
        return bool(_held) and (self._identity(), deployment) in _held

    def confirm(self, deployment: str) -> None:
        """Check, before a write, that this process still has the lock that it took."""
        if _held and (me := _held.get((self._identity(), deployment))):
            lock, _ = self._read(deployment)
            if lock is None or not lock.has(me):
                raise _lost(deployment, lock)

    def holder(self, deployment: str) -> str | None:
        lock, _ = patiently(lambda: self._read(deployment), self._patience)
        living = self._living(lock) if lock else []
        return describe(lock, living) if lock and living else None

    def free(self, deployment: str, *, force: bool) -> str | None:
        whose = None

        def freed(lock: StoredLock | None) -> None:
            nonlocal whose
            if lock is None:
                return
            living = self._living(lock)
            whose = describe(lock, living or [(each, "dead") for each in lock.holders])
            if living and not force and not abandoned(lock, living):
                raise Locked(
                    f"the deployment {deployment} is locked by {whose}",
                    detail="It seems to be running. Two runs at once can damage what they deploy.",
                    remedy=f"Wait for it to end, or for {SILENCE_SECONDS} seconds with no "
                    "heartbeat. If you know that it has ended, add --force.",
                )

        self._change(deployment, freed)
        return whose

    def _taken(self, deployment: str, lock: StoredLock | None, me: Holder) -> StoredLock:
        if lock is None:
            return fresh(me)
        if lock.has(me):  # only the answer was lost
            return lock
        if not (living := self._living(lock)):
            return fresh(me)
        remedy = "Wait for it to end, and try again."
        if any(liveness == "unknown" for _, liveness in living):
            if lock.silent:
                remedy = "Its engine may still be running, which cannot be checked from here."
            remedy += f" If you know that it has ended, run `dunnage state unlock {deployment}`."
        summary = f"the deployment {deployment} is locked by {describe(lock, living)}"
        raise Locked(summary, purpose=living[0][0].purpose, remedy=remedy)

    def _living(self, lock: StoredLock) -> list[tuple[Holder, Liveness]]:
        states = ((each, self._liveness(each, lock)) for each in lock.holders)
        return [(each, liveness) for each, liveness in states if liveness != "dead"]

    def _liveness(self, holder: Holder, lock: StoredLock) -> Liveness:
        liveness = lock_holders.liveness_on_this_machine(holder, silent=lock.silent)
        if liveness == "unknown" and holder.pod and holder.pod.cluster:
            return "dead" if self.pod_has_ended(holder) else "unknown"
        return liveness

    def _send_heartbeats(self, deployment: str, me: Holder, left: threading.Event) -> None:
        while not left.wait(HEARTBEAT_SECONDS):
            self._renew(deployment, me)

    def _hold_for_engine(self, deployment: str, me: Holder) -> None:
        """Keep the lock while an orphaned engine runs. If this process ends first, it stays."""
        while _engine_runs(me):
            self._renew(deployment, me)
            time.sleep(HEARTBEAT_SECONDS)
        self._release(deployment, me)

    def _renew(self, deployment: str, me: Holder) -> None:
        def renewed(lock: StoredLock | None) -> StoredLock | None:
            return fresh(*lock.holders) if lock and lock.has(me) else lock

        with suppress(DunnageError):  # a missed beat costs nothing, and a write checks first
            self._change(deployment, renewed, patience=0)

    def _release(self, deployment: str, me: Holder) -> None:
        def without_me(lock: StoredLock | None) -> StoredLock | None:
            if lock is None or not lock.has(me):
                return lock
            others = [each for each in lock.holders if each.id != me.id]
            return fresh(*others) if others else None

        # The run may have removed the server itself. If the lock stays, so does the proof.
        with suppress(DunnageError):
            self._change(deployment, without_me, patience=_RELEASE_SECONDS)
            me.remove_files()

    def _change(
        self,
        deployment: str,
        change: Callable[[StoredLock | None], StoredLock | None],
        patience: float | None = None,
    ) -> None:
        def attempt() -> None:
            old, tag = self._read(deployment)
            if (new := change(old)) is old:
                return
            if new is not None:
                self._leases.write(deployment, new, tag)
            elif tag:
                self._leases.remove(deployment, tag)
            for each in old.holders if old else ():
                gone = new is None or not new.has(each)
                if gone and lock_holders.liveness_on_this_machine(each, silent=True) == "dead":
                    each.remove_files()

        patiently(attempt, self._patience if patience is None else lambda: patience)

    def _read(self, deployment: str) -> tuple[StoredLock | None, str | None]:
        data, tag = self._leases.read(deployment)
        if data is None:
            return None, tag
        who = "a holder whose record cannot be read"
        try:
            with suppress(ValueError):
                if (lock := formats.parse(StoredLock, data, "whose lock")).holders:
                    return lock, tag
        except formats.NewerFormat as error:
            who = f"a later dunnage, {error.problems[0].summary}"
        # It counts as held, and can be forced.
        return fresh(Holder(id="", purpose="?", who=who, since=datetime.now(UTC))), tag


def _engine_runs(holder: Holder) -> bool:
    with suppress(FileNotFoundError):
        return native.is_held(Path(holder.engine_lock))
    return False


def _lost(deployment: str, lock: StoredLock | None) -> LockLost:
    return LockLost(
        f"this run has lost its lock on the deployment {deployment}, and records nothing more",
        detail=f"It is now held by {lock.holders[0].describe()}."
        if lock
        else "Someone freed it, as `dunnage state unlock` does.",
        remedy="Once no other run is under way, run the same command again on this machine, "
        "which has the engine's own copy of the state.",
    )


class StoredLock(Frozen):
    format: int = formats.STORE
    holders: tuple[Holder, ...] = ()
    """It lasts while any of them lives."""
    heartbeat: AwareDatetime

    def has(self, holder: Holder) -> bool:
        return any(each.id == holder.id for each in self.holders)

    @property
    def quiet_seconds(self) -> int:
        return max(0, int((datetime.now(UTC) - self.heartbeat).total_seconds()))

    @property
    def silent(self) -> bool:
        return self.quiet_seconds > SILENCE_SECONDS


class Leases(Protocol):
    """Where locks are kept. A change raises `Raced` unless `tag` is still that of the object."""

    def read(self, deployment: str) -> tuple[bytes | None, str | None]:
        """Return a lock's JSON and its object's tag."""

    def write(self, deployment: str, lock: StoredLock, tag: str | None) -> None: ...

    def remove(self, deployment: str, tag: str) -> None: ...

    def cluster(self) -> tuple[str, Cluster] | None:
        """Return the cluster in which to look for a holder's pod, with its unique name."""


def fresh(*held_by: Holder) -> StoredLock:
    return StoredLock(holders=held_by, heartbeat=datetime.now(UTC))


def abandoned(lock: StoredLock, living: list[tuple[Holder, Liveness]]) -> bool:
    return lock.silent and all(liveness == "unknown" for _, liveness in living)


def describe(lock: StoredLock, found: list[tuple[Holder, Liveness]]) -> str:
    words = " and ".join(
        "an engine that is still finishing the " * (liveness == "engine") + each.describe()
        for each, liveness in found
    )
    if all(liveness != "unknown" for _, liveness in found):
        return words
    seconds = lock.quiet_seconds
    sizes = ((86400, "days"), (3600, "hours"), (60, "minutes"))
    spans = (f"{seconds // size} {unit}" for size, unit in sizes if seconds >= 2 * size)
    return f"{words}, whose last heartbeat was {next(spans, f'{seconds} s')} ago"
