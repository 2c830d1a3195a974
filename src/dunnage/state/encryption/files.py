"""Encrypted files, such as saved plans and backups. Each holds a copy of its store's keyring."""

from __future__ import annotations

import json
from collections.abc import Iterable

from dunnage.state.encryption.envelope import damaged, fields_of, is_envelope
from dunnage.state.stores.base import Store

_NAME = "file"


def encrypt_file(data: bytes, stores: Iterable[Store], **in_clear: str) -> bytes:
    """Encrypt data from these stores, so that reading it takes a key of each encrypted one.

    If none is encrypted, the data is returned as it is. `in_clear` become keys of the envelope.
    """
    keyrings = filter(None, (each.keyring(fresh=True) for each in stores))
    for keyring in {each.recipients: each for each in keyrings}.values():
        copy = json.loads(keyring.stored_form())
        data = keyring.current.encrypt(_NAME, data, **in_clear, keyring=copy)
    return data


def decrypt_file(data: bytes, what: str) -> bytes:
    """Undo `encrypt_file`, with no store. Data in clear is returned as it is."""
    while is_envelope(data):
        from dunnage.state.encryption.keyring import Keyring

        fields = fields_of(data, what)
        if "keyring" not in fields:
            raise damaged(what)
        keyring = Keyring.unlock(json.dumps(fields["keyring"]).encode(), what)
        data = keyring.current.decrypt(_NAME, fields["age"], what)
    return data
