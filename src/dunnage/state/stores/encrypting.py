"""The base of every store, which encrypts and decrypts values once the store has a keyring."""

from __future__ import annotations

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from dunnage.errors import DunnageError
from dunnage.state.encryption.envelope import Unreadable, fields_of, is_envelope
from dunnage.state.stores.base import (
    CLEAR,
    KEYRING,
    Conflict,
    NoKey,
    Stored,
    changed_meanwhile,
    version_of,
)

if TYPE_CHECKING:
    from dunnage.state.encryption.keyring import Keyring


class EncryptingStore(ABC):
    """A subclass keeps raw bytes. Callers see only clear data, and the versions of that."""

    label: str
    aws_profile = ""

    def __init__(self) -> None:
        self.was_read = False
        self._keyring: Keyring | None = None
        self._keyring_version: str | None = None
        self._reading_keyring = threading.RLock()
        self._raw_versions: dict[tuple[str, str], str] = {}
        """By a key and the version of its clear data."""

    @abstractmethod
    def get_raw(self, key: str) -> Stored | None: ...

    @abstractmethod
    def put_raw(self, key: str, data: bytes, *, expected: str | None) -> str: ...

    @abstractmethod
    def put_clear(self, key: str, data: bytes, *, expected: str | None) -> str | None:
        """Like `put_raw`, but write nothing and return None if the store has a keyring by now."""

    @abstractmethod
    def delete_raw(self, key: str, *, expected: str) -> None: ...

    def get_many_raw(self, keys: Sequence[str]) -> list[Stored | None]:
        return [self.get_raw(key) for key in keys]

    def prepare_encryption(self) -> None:
        return

    def stop_clear_writes(self) -> None:
        """Make each `put_clear` that is under way land now or never. The keyring is saved."""
        return

    def keyring(self, *, fresh: bool = False) -> Keyring | None:
        with self._reading_keyring:
            if fresh or not self.was_read:
                raw = self.get_raw(KEYRING)
                if raw is None and self._keyring:
                    raise _keyring_lost(self.label)
                if raw and raw.version != self._keyring_version:
                    from dunnage.state.encryption.keyring import Keyring

                    what = f"the store {self.label}"
                    self._keyring = Keyring.unlock(raw.data, what, self.aws_profile)
                    self._keyring_version = raw.version
                self.was_read = True
            return self._keyring

    def save_keyring(self, keyring: Keyring, *, replacing: Keyring | None) -> None:
        with self._reading_keyring:
            if self._keyring != replacing:
                raise changed_meanwhile(KEYRING, self.label)
            version = self.put_raw(KEYRING, keyring.stored_form(), expected=self._keyring_version)
            self._keyring, self._keyring_version = keyring, version

    def get(self, key: str) -> Stored | None:
        self.keyring()  # without its key, a store must not pass for an empty one
        return self._decrypted(key, self.get_raw(key))

    def get_many(self, keys: Sequence[str]) -> list[Stored | None]:
        self.keyring()
        return list(map(self._decrypted, keys, self.get_many_raw(keys)))

    def put(self, key: str, data: bytes, *, expected: str | None) -> str:
        if expected is None:
            self._create(key, data)
        else:
            # A keyring need not be read again: a rotation changes the raw version.
            self._swap(key, expected, lambda raw: self._write_value(key, data, self.keyring(), raw))
        return version_of(data)

    def delete(self, key: str, *, expected: str) -> None:
        self._swap(key, expected, lambda raw: self.delete_raw(key, expected=raw))

    def _decrypted(self, key: str, raw: Stored | None) -> Stored | None:
        try:
            return raw and self._decrypt(key, raw)
        except Unreadable:  # a conversion may have run between reading the keyring and the value
            self.keyring(fresh=True)
            return (again := self.get_raw(key)) and self._decrypt(key, again)

    def _decrypt(self, key: str, raw: Stored) -> Stored:
        data = decrypt_value(self.label, key, raw.data, keyring := self.keyring())
        if keyring is None:
            return raw
        self._raw_versions[key, version := version_of(data)] = raw.version
        return Stored(data, version)

    def _write_value(self, key: str, data: bytes, keyring: Keyring | None, over: str | None) -> str:
        if keyring is None:
            if version := self.put_clear(key, data, expected=over):
                return version
            if not (keyring := self.keyring(fresh=True)):
                raise _keyring_lost(self.label)
        written = self.put_raw(key, keyring.current.encrypt(key, data), expected=over)
        self._raw_versions[key, version_of(data)] = written
        return written

    def _create(self, key: str, data: bytes) -> None:
        """Write a new key. A rotation that began meanwhile may not have listed it."""
        before = self.keyring(fresh=self._keyring is not None)
        written = self._write_value(key, data, before, None)
        if written == version_of(data):  # it is in clear, so any conversion is yet to list it
            return
        try:
            after = self.keyring(fresh=True)
        except NoKey:
            with suppress(Conflict):
                self.delete_raw(key, expected=written)
            raise
        except DunnageError:
            return  # the write itself succeeded, and the caller must know that
        if after and (before is None or after.current != before.current):
            with suppress(Conflict):  # the conversion has found it after all
                self._write_value(key, data, after, written)

    def _swap(self, key: str, expected: str, change: Callable[[str], object]) -> None:
        """Call `change` with the raw version of the value whose clear version is `expected`."""
        if self.keyring() and (key, expected) not in self._raw_versions:
            self._check_version(key, expected)
        while True:
            tried = self._raw_versions.get((key, expected), expected)
            try:
                change(tried)
                return
            except Conflict:
                self._check_version(key, expected)  # if it passes, it was only encrypted anew
                if self._raw_versions.get((key, expected), expected) == tried:
                    raise

    def _check_version(self, key: str, expected: str) -> None:
        if not (stored := self._decrypted(key, self.get_raw(key))) or stored.version != expected:
            raise changed_meanwhile(key, self.label)


def key_id_of(raw: bytes, what: str) -> str:
    """Return the ID of the data key that a raw value has, or `CLEAR`."""
    return str(fields_of(raw, what)["key"]) if is_envelope(raw) else CLEAR


def decrypt_value(
    label: str, key: str, raw: bytes, keyring: Keyring | None, *, lenient: bool = False
) -> bytes:
    """Return a value's clear data. `lenient` also accepts one in clear, or with an earlier key."""
    what = f"{key} in the store {label}"
    if not is_envelope(raw):
        if keyring and not (lenient or keyring.accepts(CLEAR)):
            raise _planted(f"{what} is in clear, though the store is encrypted")
        return raw
    fields = fields_of(raw, what)
    if keyring is None:
        raise _keyring_lost(label)
    if not (data_key := keyring.key(fields["key"])):
        raise Unreadable(
            f"{what} is encrypted with a key that the store does not have",
            remedy=f"Bring back that value or the {KEYRING} that belongs with it. Or delete it, "
            "and run `dunnage state restore`.",
        )
    if not (lenient or keyring.accepts(data_key.id)):
        raise _planted(f"{what} is encrypted with a key that has been replaced")
    return data_key.decrypt(key, fields["age"], what)


def _planted(summary: str) -> Unreadable:
    return Unreadable(
        summary,
        detail="Someone put it there by hand, or with an earlier dunnage.",
        remedy="If you trust it, take it in with `dunnage state encrypt --force`. Otherwise "
        "delete it, and run `dunnage state restore`.",
    )


def _keyring_lost(label: str) -> Unreadable:
    return Unreadable(
        f"the store {label} is encrypted, and its {KEYRING} is missing",
        remedy="Bring that file back, or restore a backup into another store.",
    )
