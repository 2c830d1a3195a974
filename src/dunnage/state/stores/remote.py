"""The base of the S3 and Kubernetes stores: locks, and a compare-and-swap that is safe to retry."""

from __future__ import annotations

import secrets
from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

from dunnage import formats
from dunnage.process.environment import pod_grace_seconds
from dunnage.state.encryption.envelope import is_envelope
from dunnage.state.stores.base import KEYRING, HeldLock, Stored, changed_meanwhile, version_of
from dunnage.state.stores.encrypting import EncryptingStore
from dunnage.state.stores.locks import Leases, Locks
from dunnage.state.stores.retry import PATIENCE_SECONDS, patiently

ENCRYPTED_FORMAT = f"encrypted-{formats.ENCRYPTED}"
"""The format of an encrypted object. A dunnage that cannot encrypt refuses it by this name."""


@dataclass(frozen=True)
class ObjectHead:
    """What the server has for a key, without the data."""

    version: str | None = None
    """None if the key has no value, though an object may stand in its place."""
    write: str = ""
    """Names the write that made it."""
    tag: str | None = None
    """What the server compares. None if there is no object."""
    chunked: bool = False


class RemoteStore(EncryptingStore):
    """A store on a server. A subclass raises `Raced` or `StoreUnreachable` to get a retry."""

    def __init__(self) -> None:
        super().__init__()
        # Writes that were given up on and may have landed, with the version that each replaces.
        self._unanswered: dict[str, str | None] = {}

    @property
    @abstractmethod
    def identity(self) -> str: ...

    @abstractmethod
    def _head(self, key: str) -> ObjectHead: ...

    @abstractmethod
    def _read(self, key: str) -> Stored | None: ...

    @abstractmethod
    def _write(self, key: str, data: bytes, write: str, over: ObjectHead) -> None: ...

    @abstractmethod
    def _reserve(self, key: str, over: ObjectHead) -> ObjectHead:
        """Put an object with a tag of its own in a key's place. It reads as missing."""

    @abstractmethod
    def _drop_reserved(self) -> None: ...

    @abstractmethod
    def _remove(self, key: str, head: ObjectHead) -> None: ...

    @abstractmethod
    def _list(self, prefix: str) -> list[str]: ...

    @abstractmethod
    def _leases(self) -> Leases: ...

    @abstractmethod
    def _tidy(self, prefix: str) -> None:
        """Clear away what a writer that was killed left below `prefix`."""

    @abstractmethod
    def _answered(self) -> bool:
        """Whether this process has heard from the server."""

    def _patience(self) -> float:
        """Return how long to retry: 0 if the server never answered, and is likely misnamed."""
        # What a pod has not stored dies with it, so it tries until its grace period must be over.
        return max(PATIENCE_SECONDS, pod_grace_seconds()) if self._answered() else 0

    @cached_property
    def locks(self) -> Locks:
        return Locks(self._leases(), lambda: self.identity, self._patience)

    def get_raw(self, key: str) -> Stored | None:
        return patiently(lambda: self._read(key), self._patience)

    def put_raw(self, key: str, data: bytes, *, expected: str | None) -> str:
        self._put_if(key, data, expected, lambda head: head)
        return version_of(data)

    def put_clear(self, key: str, data: bytes, *, expected: str | None) -> str | None:
        """A server has no transaction over two objects, so the write replaces one in any case.

        That object is there before the keyring is looked for. A conversion that begins later finds
        and changes it, and the write's condition then fails.
        """

        def unless_encrypted(head: ObjectHead) -> ObjectHead | None:
            # `expected` does not tell: an earlier write may have landed without an answer.
            if is_new := head.version is None:
                head = self._reserve(key, head)
            elif self.locks.is_mine(_deployment_of(key)):  # a conversion takes that lock
                return head
            if self._read(KEYRING) is None:
                return head
            if is_new:
                self._remove(key, head)
            return None

        return version_of(data) if self._put_if(key, data, expected, unless_encrypted) else None

    def stop_clear_writes(self) -> None:
        patiently(self._drop_reserved, self._patience)

    def _put_if(
        self,
        key: str,
        data: bytes,
        expected: str | None,
        prepare: Callable[[ObjectHead], ObjectHead | None],
    ) -> bool:
        """Before each attempt, `prepare` gives the object to replace, or None to write nothing."""
        write = secrets.token_hex(8)

        def attempt() -> bool:
            head = self._head(key)
            if head.write != write:  # or else it landed, and only the answer was lost
                self._check(key, head, expected)
                if (over := prepare(head)) is None:
                    return False
                self._unanswered[write] = expected
                self._write(key, data, write, over)
            return True

        is_written = patiently(attempt, self._patience)
        self._unanswered.pop(write, None)
        return is_written

    def delete_raw(self, key: str, *, expected: str) -> None:
        sent = False

        def attempt() -> None:
            nonlocal sent
            head = self._head(key)
            if head.version is not None or not sent:
                self._check(key, head, expected)
                sent = True
                self._remove(key, head)

        patiently(attempt, self._patience)

    def keys(self, prefix: str = "") -> list[str]:
        listed = patiently(lambda: self._list(prefix.strip("/")), self._patience)
        # Segments of a key become directories on this machine, and others may write to the server.
        return sorted(key for key in listed if not {".", ".."} & set(key.split("/")))

    def children(self, prefix: str) -> list[str]:
        depth = len([part for part in prefix.split("/") if part])
        return sorted({key.split("/")[depth] for key in self.keys(prefix)})

    @contextmanager
    def lock(self, deployment: str, purpose: str) -> Iterator[HeldLock]:
        with self.locks.hold(deployment, purpose) as held:
            self._tidy(f"deployments/{deployment}")
            yield held

    def holder(self, deployment: str) -> str | None:
        return self.locks.holder(deployment)

    def unlock(self, deployment: str, *, force: bool = False) -> str | None:
        return self.locks.free(deployment, force=force)

    def _check(self, key: str, head: ObjectHead, expected: str | None) -> None:
        if deployment := _deployment_of(key):
            self.locks.confirm(deployment)
        # A caller whose last write failed cannot know of the version that it made after all.
        if expected not in (head.version, self._unanswered.get(head.write, head.version)):
            raise changed_meanwhile(key, self.label)


def _deployment_of(key: str) -> str:
    folder, _, rest = key.partition("/")
    return rest.partition("/")[0] if folder == "deployments" else ""


def format_of(data: bytes) -> str:
    return ENCRYPTED_FORMAT if is_envelope(data) else str(formats.STORE)


def check_format(found: str, what: str) -> None:
    number = found.removeprefix("encrypted-")
    known = formats.STORE if number == found else formats.ENCRYPTED
    if not (number.isdecimal() and int(number) <= known):
        raise formats.newer_format(what, found, known)
