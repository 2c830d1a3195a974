"""The store in a local directory."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

from dunnage import disk, host
from dunnage.errors import DunnageError
from dunnage.state.stores.base import (
    KEYRING,
    Forbidden,
    HeldLock,
    Locked,
    Stored,
    changed_meanwhile,
    version_of,
)
from dunnage.state.stores.encrypting import EncryptingStore
from dunnage.system import native

_FEWEST_ATTEMPTS, _MOST_ATTEMPTS = 8, 500


class FolderStore(EncryptingStore):
    def __init__(self, root: Path) -> None:
        super().__init__()
        with suppress(PermissionError):  # the first use says so
            if root.exists() and not root.is_dir():
                raise DunnageError(f"the store {root} is not a directory", remedy="Check --store.")
        self._root = root
        self.address = self.label = self.identity = str(root)

    def get_raw(self, key: str) -> Stored | None:
        try:
            with self._permitted():
                data = self._path(key).read_bytes()
        except FileNotFoundError:
            return None
        return Stored(data, version_of(data))

    def put_raw(self, key: str, data: bytes, *, expected: str | None) -> str:
        with self._unchanged(key, expected):
            disk.write_private(self._path(key), data)
        return version_of(data)

    def put_clear(self, key: str, data: bytes, *, expected: str | None) -> str | None:
        with self._unchanged(key, expected):  # the keyring is written under this same lock
            if self.get_raw(KEYRING):
                return None
            disk.write_private(self._path(key), data)
        return version_of(data)

    def delete_raw(self, key: str, *, expected: str) -> None:
        with self._unchanged(key, expected):
            # Nobody else writes now, so these are a killed writer's. They may hold secrets.
            for partial in self._path(key).parent.glob(".partial-*"):
                partial.unlink()
            self._path(key).unlink()
            with suppress(OSError):  # stops at the first directory that holds something else
                for parent in Path(key).parents[:-1]:
                    (self._root / parent).rmdir()

    def children(self, prefix: str) -> list[str]:
        try:
            with self._permitted():  # `glob` would take an unreadable directory for an empty one
                names = [path.name for path in (self._root / prefix).iterdir()]
        except (FileNotFoundError, NotADirectoryError):
            return []
        return sorted(name for name in names if name[0] != "." and (prefix or name != "locks"))

    def keys(self, prefix: str = "") -> list[str]:
        found = []
        for name in self.children(prefix):
            key = f"{prefix.rstrip('/')}/{name}".lstrip("/")
            with self._permitted():
                found += self.keys(key) if (self._root / key).is_dir() else [key]
        return sorted(found)

    def prepare_encryption(self) -> None:
        """Put a directory in place of the file that 0.1.0 locks, so that all its writes fail."""
        with self._writing() as lock:
            for partial in (self._root / "deployments").rglob(".partial-*"):
                partial.unlink()  # a killed writer's, in clear
            if lock.name == ".writing":
                lock.unlink()
                lock.mkdir(0o700)

    def _path(self, key: str) -> Path:
        if key.startswith("/") or ".." in key.split("/"):
            raise DunnageError(f"{key!r} is not a place in the store {self.label}")
        return self._root / key

    @contextmanager
    def _permitted(self) -> Iterator[None]:
        try:
            yield
        except PermissionError as error:
            raise Forbidden(
                f"you may not use the store {self._root}",
                detail=f"{error.strerror}: {error.filename}",
                remedy="Check the directory's owner and permissions, or use another --store.",
            ) from error

    @contextmanager
    def _writing(self) -> Iterator[Path]:
        """Take the lock that every write takes, and yield its file."""
        with self._permitted():
            path = disk.private_folder(self._root / "locks") / ".writing"
            with ExitStack() as stack:
                if not path.is_dir():
                    stack.enter_context(disk.locked(path))
                if path.is_dir():  # it may have become one while this waited
                    stack.enter_context(disk.locked(path := path / "encrypted"))
                yield path

    @contextmanager
    def _unchanged(self, key: str, expected: str | None) -> Iterator[None]:
        with self._writing():
            stored = self.get_raw(key)
            if (stored.version if stored else None) != expected:
                raise changed_meanwhile(key, self.label)
            yield

    @contextmanager
    def lock(self, deployment: str, purpose: str) -> Iterator[HeldLock]:
        with self._permitted():
            path = disk.private_folder(self._root / "locks") / deployment
            descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
        try:
            taken = _take(descriptor, path)
            if holder := self._orphaned_engine(path) if taken else _signature_in(path):
                raise Locked(
                    f"the deployment {deployment} is locked by {holder}",
                    purpose=_purpose_in(path),
                    remedy="Wait for it to end, and try again. The lock frees itself.",
                )
            since = datetime.now(UTC).strftime("%Y-%m-%d %H:%M:%S UTC")
            signature = f"`{purpose}` of {host.who()} (process {os.getpid()}, since {since})"
            os.ftruncate(descriptor, 0)
            os.write(descriptor, signature.encode())
            yield HeldLock(_engine_lock(path))
        finally:
            os.close(descriptor)

    def holder(self, deployment: str) -> str | None:
        path = self._root / "locks" / deployment
        with suppress(FileNotFoundError), self._permitted():
            return _signature_in(path) if _is_taken(path) else self._orphaned_engine(path)
        return None

    def unlock(self, deployment: str, *, force: bool = False) -> str | None:
        if holder := self.holder(deployment):
            raise Locked(
                f"the deployment {deployment} is locked by {holder}, which is still running",
                remedy="Wait for it, or end that process. The lock then frees itself.",
            )
        return None

    def _orphaned_engine(self, path: Path) -> str | None:
        if _engine_lock(path).exists() and native.is_held(_engine_lock(path)):
            return f"an engine that is still finishing the {_signature_in(path)}"
        return None


def _take(descriptor: int, path: Path) -> bool:
    """Take the lock, in several tries: `_is_taken` holds it briefly while it checks."""
    for attempt in range(_MOST_ATTEMPTS):
        if native.lock(descriptor, wait=False):
            return True
        if attempt >= _FEWEST_ATTEMPTS and _is_taken(path):  # by now its holder has signed it
            break
        time.sleep(0.02)
    return False


def _is_taken(path: Path) -> bool:
    with path.open("rb") as stream:
        return not native.lock(stream.fileno(), shared=True, wait=False)


def _engine_lock(path: Path) -> Path:
    return path.with_name(f"{path.name}.engines")


def _purpose_in(path: Path) -> str:
    """Return the holder's command, which the lock file gives first, in backquotes."""
    return _signature_in(path).partition("`")[2].partition("`")[0]


def _signature_in(path: Path) -> str:
    return path.read_text("utf-8", "replace") or "another run"
