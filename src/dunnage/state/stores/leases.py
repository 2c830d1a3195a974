"""A lock as a server stores it, and what it tells of its holders."""

from __future__ import annotations

from datetime import UTC, datetime
from typing import TYPE_CHECKING, Protocol

from pydantic import AwareDatetime

from dunnage import formats
from dunnage.frozen import Frozen
from dunnage.state.stores.lock_holders import Holder, Liveness

if TYPE_CHECKING:
    from dunnage.cluster.client import Cluster

SILENCE_SECONDS = 60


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
