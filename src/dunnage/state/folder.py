"""The store in a local folder."""

from __future__ import annotations

import hashlib
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

from dunnage import disk, host
from dunnage.errors import DunnageError
from dunnage.state.store import Conflict, Held, Locked, Stored
from dunnage.system import native


class FolderStore:
    def __init__(self, root: Path) -> None:
        if root.exists() and not root.is_dir():
            raise DunnageError(f"the store {root} is not a folder", remedy="Check --store.")
        self._root = root

    @property
    def address(self) -> str:
        return str(self._root)

    def get(self, key: str) -> Stored | None:
        try:
            data = (self._root / key).read_bytes()
        except FileNotFoundError:
            return None
        return Stored(data, hashlib.sha256(data).hexdigest())

    def put(self, key: str, data: bytes, *, expected: str | None) -> str:
        with self._unchanged(key, expected):
            disk.write_private(self._root / key, data)
        return hashlib.sha256(data).hexdigest()

    def delete(self, key: str, *, expected: str) -> None:
        with self._unchanged(key, expected):
            (self._root / key).unlink()
            with suppress(OSError):  # stops at the first folder that holds something else
                for parent in Path(key).parents[:-1]:
                    (self._root / parent).rmdir()

    def children(self, prefix: str) -> list[str]:
        return sorted(path.name for path in (self._root / prefix).glob("[!.]*"))

    @contextmanager
    def _unchanged(self, key: str, expected: str | None) -> Iterator[None]:
        with disk.locked(disk.private_folder(self._root / "locks") / ".writing"):
            stored = self.get(key)
            if (stored.version if stored else None) != expected:
                raise Conflict(
                    f"{key} in the store {self._root} was changed by someone else during this run",
                    remedy="Nothing was overwritten. Run the command again.",
                )
            yield

    @contextmanager
    def lock(self, deployment: str, purpose: str) -> Iterator[Held]:
        path = disk.private_folder(self._root / "locks") / deployment
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
        try:
            # `holder` takes the lock for an instant to test it, so one refusal proves nothing.
            for delay in (0, 0.02, 0.05, 0.1):
                time.sleep(delay)
                if taken := native.lock(descriptor, wait=False):
                    break
            if holder := self._orphaned_engine(path) if taken else _signature_in(path):
                raise Locked(
                    f"the deployment {deployment} is locked by {holder}",
                    remedy="Wait for it to end, and try again. The lock frees itself.",
                )
            since = datetime.now(UTC).strftime("%Y-%m-%d %H:%M:%S UTC")
            signature = f"`{purpose}` of {host.who()} (process {os.getpid()}, since {since})"
            os.ftruncate(descriptor, 0)
            os.write(descriptor, signature.encode())
            yield Held(_engine_lock(path))
        finally:
            os.close(descriptor)

    def holder(self, deployment: str) -> str | None:
        path = self._root / "locks" / deployment
        if not path.exists():
            return None
        with path.open("rb") as stream:
            if not native.lock(stream.fileno(), shared=True, wait=False):
                return _signature_in(path)
            return self._orphaned_engine(path)

    def _orphaned_engine(self, path: Path) -> str | None:
        if _engine_lock(path).exists() and native.is_held(_engine_lock(path)):
            return f"an engine that is still finishing the {_signature_in(path)}"
        return None


def _engine_lock(path: Path) -> Path:
    return path.with_name(f"{path.name}.engines")


def _signature_in(path: Path) -> str:
    return path.read_text(errors="replace") or "another run"
