"""What keeps records, locks and engine state."""

from __future__ import annotations

from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from dunnage.errors import DunnageError


@dataclass(frozen=True)
class Stored:
    data: bytes
    version: str


@dataclass(frozen=True)
class Held:
    """A deployment's lock, while this process has it."""

    engine_lock: Path
    """A child that locks this file keeps the deployment locked for as long as it lives."""


class Conflict(DunnageError):
    """Someone else changed a key between our reading and our writing it."""


class Locked(DunnageError):
    """Another run holds the deployment."""


class Store(Protocol):
    """Keys are paths with `/`. Every change is a compare-and-swap on the version last seen."""

    @property
    def address(self) -> str:
        """Opens this same store again."""

    def get(self, key: str) -> Stored | None: ...

    def put(self, key: str, data: bytes, *, expected: str | None) -> str:
        """Return the new version. An `expected` of None means that the key must not exist."""

    def delete(self, key: str, *, expected: str) -> None: ...

    def children(self, prefix: str) -> list[str]:
        """The names one level below `prefix`, sorted."""

    def lock(self, deployment: str, purpose: str) -> AbstractContextManager[Held]:
        """Take the lock at once, or raise `Locked`, naming the holder."""

    def holder(self, deployment: str) -> str | None:
        """Who has the lock, in words."""


def overwrite(store: Store, key: str, data: bytes | None) -> None:
    """Set or delete a key that only the holder of the deployment's lock writes."""
    stored = store.get(key)
    if data is None:
        if stored:
            store.delete(key, expected=stored.version)
    elif stored is None or stored.data != data:
        store.put(key, data, expected=stored.version if stored else None)
