"""The key of one step in a pod, for when a store is encrypted. The pod gets no store's key.

The pod makes a key pair and prints the public half. The command line encrypts the run's key to it,
so nothing that the cluster keeps can open what the two exchange.
"""

from __future__ import annotations

import base64
import os
from collections.abc import Iterable

from dunnage.errors import DunnageError
from dunnage.state.encryption.envelope import DataKey, fields_of, to_envelope
from dunnage.state.encryption.files import decrypt_file, encrypt_file
from dunnage.state.stores.base import Store

ASKS_FOR_KEY = "DUNNAGE_STEP_ENCRYPTED"
"""It is set in a pod that has to ask for a key."""
KEY_LINE = "dunnage key "
"""A line of the pod's log: this, and then its public key."""
_ID = "run"


def new_run_key(stores: Iterable[Store]) -> tuple[DataKey | None, str]:
    """Make a key if any store is encrypted. The text is for a later command's `recover_run_key`."""
    if not (encrypted := [each for each in stores if each.keyring(fresh=True)]):
        return None, ""
    key = DataKey(_ID, DataKey.generate().secret)
    return key, base64.b64encode(encrypt_file(key.secret.encode(), encrypted)).decode()


def recover_run_key(kept: str, pod: str) -> DataKey | None:
    if not kept:
        return None
    return DataKey(_ID, decrypt_file(base64.b64decode(kept), f"the data of {pod}").decode())


def encrypt_for_pod(key: DataKey, public_key: str) -> bytes:
    import pyrage

    try:
        recipient = pyrage.x25519.Recipient.from_str(public_key)
    except pyrage.RecipientError as error:
        raise DunnageError("the pod printed a damaged key", remedy="Try again.") from error
    armored = pyrage.encrypt(key.secret.encode(), [recipient], armored=True)
    return to_envelope(key="pod", age=armored.decode())


class PodKeyPair:
    """It exists only in the pod's memory."""

    def __init__(self) -> None:
        import pyrage

        self._identity = pyrage.x25519.Identity.generate()
        self.line = f"{KEY_LINE}{self._identity.to_public()}"

    @classmethod
    def if_asked(cls) -> PodKeyPair | None:
        return cls() if os.environ.get(ASKS_FOR_KEY) else None

    def decrypt(self, envelope: bytes) -> DataKey:
        import pyrage

        ciphertext = fields_of(envelope, "the run's key")["age"].encode()
        try:
            return DataKey(_ID, pyrage.decrypt(ciphertext, [self._identity]).decode())
        except pyrage.DecryptError as error:
            raise DunnageError("the run's key was not encrypted for this pod") from error
