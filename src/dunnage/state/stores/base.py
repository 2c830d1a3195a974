"""The interface of a store for records, locks and state, its errors, and checked copying."""

from __future__ import annotations

import hashlib
from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from dunnage import formats
from dunnage.errors import DunnageError

if TYPE_CHECKING:
    from dunnage.state.encryption.keyring import Keyring

RECORD = "record.json"
KEYRING = "dunnage-encryption.json"
"""At the top of a store that is encrypted."""
CLEAR = "clear"
"""Stands for the ID of a data key, where a value has none."""
POD_RUNS, POD_PLAN_KEY = "runs", "keys/plans"
"""What step pods keep in their namespace's store, beside `deployments`."""


@dataclass(frozen=True)
class Stored:
    data: bytes
    version: str


@dataclass(frozen=True)
class HeldLock:
    """A deployment's lock, while this process has it."""

    engine_lock: Path
    """A child that locks this file keeps the deployment locked for as long as it lives."""
    read_only: bool = False
    """The user may only read the store, so this stands in for a lock that nobody else has."""


class Conflict(DunnageError):
    """Someone else changed a key between our reading and our writing it."""


class Locked(DunnageError):
    """Another run holds the deployment's lock."""

    def __init__(self, summary: str, *, purpose: str = "", detail: str = "", remedy: str = ""):
        super().__init__(summary, detail=detail, remedy=remedy)
        self.purpose = purpose
        """The command that the holder is running, if that is known."""


class LockLost(DunnageError):
    """Someone else freed this run's lock, so it may write no more."""


class Forbidden(DunnageError):
    """This identity may not do that in the store. It says nothing of what is there."""


class NoKey(DunnageError):
    """A store or file is encrypted, and no key of this process opens it."""


class StoreUnreachable(DunnageError):
    """The store's server did not answer, or is not working."""


class Store(Protocol):
    """A key-value store. Keys are paths, and every change is a compare-and-swap on a version.

    A version is the SHA-256 of the clear data, so it holds for a copy in another store too.
    """

    aws_profile: str
    """The profile with which KMS is asked for its key."""
    was_read: bool
    """Whether this process has read from it, and so knows whether it is encrypted."""

    @property
    def address(self) -> str:
        """The address that opens this same store again, in any process of this machine."""

    @property
    def label(self) -> str:
        """The short form of the address, for people."""

    @property
    def identity(self) -> str:
        """A name that is equal for one store, however it is reached."""

    def get(self, key: str) -> Stored | None: ...

    def get_many(self, keys: Sequence[str]) -> list[Stored | None]:
        """Like `get` for each, without a round trip after every one if the store can help it."""

    def put(self, key: str, data: bytes, *, expected: str | None) -> str:
        """Write a key and return its new version. If `expected` is None, it must not exist."""

    def delete(self, key: str, *, expected: str) -> None: ...

    def children(self, prefix: str) -> list[str]:
        """The names one level below `prefix`, sorted."""

    def keys(self, prefix: str = "") -> list[str]:
        """All the whole keys below `prefix`, sorted, in one listing. Locks are not among them."""

    def keyring(self, *, fresh: bool = False) -> Keyring | None:
        """Return its keys, or None if it is in clear. They are read once, unless `fresh`."""

    def save_keyring(self, keyring: Keyring, *, replacing: Keyring | None) -> None:
        """Write its keyring, unless someone else has since `replacing` was read."""

    def stop_clear_writes(self) -> None:
        """Call this once the keyring is saved. No new key is created in clear afterwards."""

    def prepare_encryption(self) -> None:
        """Shut out a dunnage that cannot encrypt, as far as this kind of store can."""

    def get_raw(self, key: str) -> Stored | None:
        """Like `get`, without decrypting. The version is that of the raw bytes."""

    def get_many_raw(self, keys: Sequence[str]) -> list[Stored | None]: ...

    def put_raw(self, key: str, data: bytes, *, expected: str | None) -> str: ...

    def lock(self, deployment: str, purpose: str) -> AbstractContextManager[HeldLock]:
        """Take the lock at once, or raise `Locked`, naming the holder."""

    def holder(self, deployment: str) -> str | None:
        """Describe who has the lock, or return None."""

    def unlock(self, deployment: str, *, force: bool = False) -> str | None:
        """Free the lock, and return whose it was, or None if there was none.

        Raise `Locked` if its holder shows signs of life, unless `force` is given. A local lock
        is the kernel's: its holder is certainly alive, and not even `force` frees it.
        """


def version_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def changed_meanwhile(key: str, label: str) -> Conflict:
    return Conflict(
        f"{key} in the store {label} was changed by someone else during this run",
        remedy="Nothing was overwritten. Run the command again.",
    )


def read_stored(store: Store, key: str, model: type[formats.Model]) -> formats.Model | None:
    """Parse a key. Damage raises ValueError, and a newer format is always refused."""
    stored = store.get(key)
    return formats.parse(model, stored.data, called(store, key)) if stored else None


def called(store: Store, key: str) -> str:
    return f"the record {key} in the store {store.label}"


def damaged_record(store: Store, key: str) -> DunnageError:
    return DunnageError(
        f"{called(store, key)} is damaged", remedy="Restore it from a backup. Nothing was changed."
    )


def overwrite(store: Store, key: str, data: bytes | None) -> None:
    """Set or delete a key that only the holder of the deployment's lock writes."""
    stored = store.get(key)
    if data is None:
        if stored:
            store.delete(key, expected=stored.version)
    elif stored is None or stored.data != data:
        store.put(key, data, expected=stored.version if stored else None)


def node_folder(deployment: str, slot: str) -> str:
    return f"deployments/{deployment}/nodes/{slot}"


def read_folder(store: Store, folder: str) -> dict[str, bytes]:
    found = {item: store.get(f"{folder}/{item}") for item in store.children(folder)}
    return {item: stored.data for item, stored in found.items() if stored}


def write_checked(store: Store, key: str, data: bytes | None) -> None:
    overwrite(store, key, data)
    stored = store.get(key)
    if (stored.data if stored else None) != data:
        raise DunnageError(
            f"the store {store.label} does not return the {key} that was written to it",
            remedy="The original is untouched. Fix that store, and run the command again.",
        )


def write_folder(
    store: Store, folder: str, items: Mapping[str, bytes], *, sparing: Collection[str] = ()
) -> None:
    """Make a directory hold exactly `items`. The record is written last, as the commit."""
    every = {*store.children(folder), *items}.difference(sparing)
    for item in sorted(every, key=lambda item: (item == RECORD, item)):
        write_checked(store, f"{folder}/{item}", items.get(item))


def clear_folder(store: Store, folder: str, *, sparing: Collection[str] = ()) -> None:
    # The record goes last, so that a removal that was cut short can be repeated.
    for item in sorted(store.children(folder), key=lambda item: item == RECORD):
        if item not in sparing:
            overwrite(store, f"{folder}/{item}", None)
