"""A lock as a server keeps it, and what it tells of its holders."""

from __future__ import annotations

from datetime import UTC, datetime
from typing import TYPE_CHECKING, Protocol

from pydantic import AwareDatetime

from dunnage import formats
from dunnage.frozen import Frozen
from dunnage.state.stores.lock_holders import Fate, Holder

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
        """A lock's JSON, and its object's tag."""

    def write(self, deployment: str, lock: StoredLock, tag: str | None) -> None: ...

    def remove(self, deployment: str, tag: str) -> None: ...

    def cluster(self) -> tuple[str, Cluster] | None:
        """Where to ask after a pod, with a name that no other cluster has."""


def fresh(*held_by: Holder) -> StoredLock:
    return StoredLock(holders=held_by, heartbeat=datetime.now(UTC))


def abandoned(lock: StoredLock, living: list[tuple[Holder, Fate]]) -> bool:
    return lock.silent and all(fate == "unknown" for _, fate in living)


def describe(lock: StoredLock, found: list[tuple[Holder, Fate]]) -> str:
    words = " and ".join(
        "an engine that is still finishing the " * (fate == "engine") + each.describe()
        for each, fate in found
    )
    if all(fate != "unknown" for _, fate in found):
        return words
    seconds = lock.quiet_seconds
    sizes = ((86400, "days"), (3600, "hours"), (60, "minutes"))
    spans = (f"{seconds // size} {unit}" for size, unit in sizes if seconds >= 2 * size)
    return f"{words}, whose last heartbeat was {next(spans, f'{seconds} s')} ago"
