"""A store's keyring: its data key, wrapped for each recipient, and the keys that came before."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import pyrage

from dunnage.errors import DunnageError
from dunnage.frozen import Frozen
from dunnage.process.environment import in_pod
from dunnage.state.encryption import identities, kms
from dunnage.state.encryption.envelope import DataKey, damaged, fields_of
from dunnage.state.encryption.recipients import age_recipient
from dunnage.state.stores.base import CLEAR, KEYRING, NoKey


class _Wrapping(Frozen):
    """The part of a keyring that is in clear."""

    recipients: tuple[str, ...]
    """Only to be shown. The list that counts is encrypted."""
    for_age: str = ""
    """The data key as an age file, for all age and SSH recipients."""
    for_kms: tuple[kms.WrappedKey, ...] = ()


class _Contents(Frozen):
    """The part of a keyring that is encrypted with the data key, and so cannot be edited."""

    recipients: tuple[str, ...]
    removed: tuple[str, ...] = ()
    earlier: dict[str, str] = {}
    """Earlier data keys by their IDs. They open a bucket's old versions, for recovery."""
    replacing: tuple[str, ...] = ()
    """Until every value has the new key: the IDs of those that it may still have, or `CLEAR`."""


@dataclass(frozen=True)
class Keyring:
    current: DataKey
    wrapping: _Wrapping
    contents: _Contents

    @classmethod
    def of_one_key(cls, key: DataKey) -> Keyring:
        """A keyring that is never stored, for a key that its users get in another way."""
        return cls(key, _Wrapping(recipients=()), _Contents(recipients=()))

    @classmethod
    def succeeding(cls, old: Keyring | None, recipients: Collection[str], profile: str) -> Keyring:
        """A keyring with a new data key, which still accepts the values that `old` does."""
        key, listed = DataKey.generate(), tuple(sorted(recipients))
        public = [age_recipient(each) for each in listed if not kms.is_arn(each)]
        secret = f"{key.secret}\n".encode()
        wrapping = _Wrapping(
            recipients=listed,
            for_age=pyrage.encrypt(secret, public, armored=True).decode() if public else "",
            for_kms=tuple(kms.wrap(e, key.secret, profile) for e in listed if kms.is_arn(e)),
        )
        if old is None:
            return cls(key, wrapping, _Contents(recipients=listed, replacing=(CLEAR,)))
        contents = _Contents(
            recipients=listed,
            removed=tuple(sorted({*old.contents.removed, *old.recipients} - {*listed})),
            earlier=old.contents.earlier | {old.current.id: old.current.secret},
            replacing=(*old.contents.replacing, old.current.id),
        )
        return cls(key, wrapping, contents)

    @classmethod
    def unlock(cls, data: bytes, what: str, profile: str = "") -> Keyring:
        """Open the stored keyring of `what` with this process's identities, or else with KMS."""
        called = f"the keyring of {what}"
        fields = fields_of(data, called)
        try:
            wrapping = _Wrapping.model_validate(fields)
            key = DataKey(fields["key"], _unwrap(wrapping, what, profile))
            contents = _Contents.model_validate_json(key.decrypt(KEYRING, fields["age"], called))
        except ValueError:
            raise damaged(called) from None
        return cls(key, wrapping, contents)

    def stored_form(self) -> bytes:
        contents = self.contents.model_dump_json().encode()
        return self.current.encrypt(KEYRING, contents, **self.wrapping.model_dump())

    @property
    def recipients(self) -> tuple[str, ...]:
        return self.contents.recipients

    @property
    def is_unfinished(self) -> bool:
        return bool(self.contents.replacing)

    def finished(self) -> Keyring:
        contents = self.contents.model_copy(update={"replacing": ()})
        return Keyring(self.current, self.wrapping, contents)

    def accepts(self, key_id: str) -> bool:
        """Whether a value may have this key. A removed recipient can still use an earlier one."""
        return key_id in (self.current.id, *self.contents.replacing)

    def key(self, key_id: str) -> DataKey | None:
        secret = self.contents.earlier.get(key_id)
        earlier = DataKey(key_id, secret) if secret else None
        return self.current if key_id == self.current.id else earlier


def _unwrap(wrapping: _Wrapping, what: str, profile: str) -> str:
    reasons: list[str] = []
    for identity, keys in _readable_identities(reasons) if wrapping.for_age else ():
        with suppress(pyrage.DecryptError, OSError):
            return str(pyrage.decrypt(wrapping.for_age.encode(), keys).decode().strip())
        reasons.append(f"{identities.name_of(identity)} is the key of none of them")
    for wrapped in wrapping.for_kms:
        try:
            return kms.unwrap(wrapped, profile)
        except DunnageError as error:
            reasons.append(error.problems[0].summary)
    raise NoKey(
        f"{what} is encrypted, and " + ("no key here opens it" if reasons else "no key was given"),
        detail="\n".join([f"It is encrypted to {', '.join(wrapping.recipients)}", *reasons]),
        remedy=_how_to_give_a_key(wrapping),
    )


def _readable_identities(reasons: list[str]) -> Iterator[tuple[str, list[Any]]]:
    for identity in identities.given():
        try:
            yield identity, identities.read_identity(identity)
        except DunnageError as error:
            reasons.append(error.problems[0].summary)


def _how_to_give_a_key(wrapping: _Wrapping) -> str:
    by_age = f"Name a recipient's private key with --identity FILE or {identities.VARIABLE}."
    if in_pod():
        by_age = (
            f"Put a recipient's private key in the Secret {identities.POD_SECRET} of this "
            f"namespace, under the key `{identities.POD_SECRET_KEY}`."
        )
    by_kms = "For KMS, give AWS credentials that have kms:Decrypt on the key."
    return " ".join([by_age] * bool(wrapping.for_age) + [by_kms] * bool(wrapping.for_kms))
