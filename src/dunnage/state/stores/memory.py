"""A store that never touches a disk, so that a backup can be read like any other."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import AbstractContextManager

from dunnage.errors import DunnageError
from dunnage.state.stores.base import HeldLock, Stored, version_of
from dunnage.state.stores.encrypting import EncryptingStore


class ReadOnlyStore(EncryptingStore):
    def __init__(self, label: str, data: Mapping[str, bytes]) -> None:
        super().__init__()
        self.label = self.address = label
        self.identity, self._data = f"memory:{label}", data

    def get_raw(self, key: str) -> Stored | None:
        data = self._data.get(key)
        return None if data is None else Stored(data, version_of(data))

    def keys(self, prefix: str = "") -> list[str]:
        return sorted(key for key in self._data if key.startswith(_folder(prefix)))

    def children(self, prefix: str) -> list[str]:
        below = (key.removeprefix(_folder(prefix)) for key in self.keys(prefix))
        return sorted({key.partition("/")[0] for key in below})

    def put_raw(self, key: str, data: bytes, *, expected: str | None) -> str:
        raise self._refusal()

    def put_clear(self, key: str, data: bytes, *, expected: str | None) -> str | None:
        raise self._refusal()

    def delete_raw(self, key: str, *, expected: str) -> None:
        raise self._refusal()

    def lock(self, deployment: str, purpose: str) -> AbstractContextManager[HeldLock]:
        raise self._refusal()

    def holder(self, deployment: str) -> str | None:
        return None

    def unlock(self, deployment: str, *, force: bool = False) -> str | None:
        return None

    def _refusal(self) -> DunnageError:
        return DunnageError(f"{self.label} can only be read")


def _folder(prefix: str) -> str:
    return f"{prefix.rstrip('/')}/".lstrip("/")
