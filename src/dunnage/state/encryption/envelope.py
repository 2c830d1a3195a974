"""One encrypted value: an age file inside JSON, with a `format` that 0.1.0 refuses."""

from __future__ import annotations

import gzip
import json
import os
import zlib
from dataclasses import dataclass, field
from typing import Any

from dunnage import formats, limits
from dunnage.errors import DunnageError

_START = b'{"format":2,"encrypted":'
_LARGEST = 4 << 30  # a backup, in the envelopes of several stores


class Unreadable(DunnageError):
    """A value is not what a holder of the data key wrote under that name."""


def is_envelope(data: bytes) -> bool:
    return data.startswith(_START)


def to_envelope(**fields: Any) -> bytes:
    whole = {"format": 2, "encrypted": formats.ENCRYPTED, **fields}
    return json.dumps(whole, separators=(",", ":")).encode()


def fields_of(data: bytes, what: str) -> dict[str, Any]:
    """Parse an envelope. `key` names its data key, and `age` is the ciphertext."""
    try:
        fields = dict(limits.load_json(data, what))
        if (found := int(fields["encrypted"])) > formats.ENCRYPTED:
            raise formats.newer_format(f"the encryption of {what}", found, formats.ENCRYPTED)
        return fields | {"key": str(fields["key"]), "age": str(fields["age"])}
    except (ValueError, KeyError, TypeError, OverflowError) as error:
        raise damaged(what) from error


def damaged(what: str, detail: str = "") -> Unreadable:
    return Unreadable(
        f"{what} is damaged, or was changed by someone without its key",
        detail=detail,
        remedy="Bring back an earlier copy of it. In a store, you can also delete it and run "
        "`dunnage state restore`.",
    )


@dataclass(frozen=True)
class DataKey:
    """An age identity whose public half is secret too, so that only its holders can encrypt."""

    id: str
    secret: str = field(repr=False)

    @classmethod
    def generate(cls) -> DataKey:
        import pyrage

        return cls(os.urandom(8).hex(), str(pyrage.x25519.Identity.generate()))

    def encrypt(self, name: str, data: bytes, **fields: Any) -> bytes:
        """Make an envelope. The name is encrypted with the data, so values cannot be swapped."""
        import pyrage

        recipient = pyrage.x25519.Identity.from_str(self.secret).to_public()
        packed = gzip.compress(f"{name}\n".encode() + data, compresslevel=6, mtime=0)
        armored = pyrage.encrypt(packed, [recipient], armored=True).decode()
        return to_envelope(key=self.id, **fields, age=armored)

    def decrypt(self, name: str | None, ciphertext: str, what: str) -> bytes:
        """Decrypt an envelope's `age`. It must have been written as `name`, if that is given."""
        import pyrage

        try:
            identity = pyrage.x25519.Identity.from_str(self.secret)
            clear = limits.gunzip(pyrage.decrypt(ciphertext.encode(), [identity]), _LARGEST, what)
        except (
            pyrage.DecryptError,
            pyrage.IdentityError,
            OSError,
            EOFError,
            ValueError,
            zlib.error,
        ) as error:
            raise damaged(what) from error
        written_as, _, data = clear.partition(b"\n")
        if name is not None and written_as != name.encode():
            raise damaged(what, f"It was written as {written_as.decode(errors='replace')}.")
        return data
