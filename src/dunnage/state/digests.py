"""Digests by which a later run can tell that an input has changed."""

from __future__ import annotations

import hashlib
from functools import lru_cache
from typing import Any

from dunnage.state.records import digest_of

_SLOW = "scrypt:"


def input_digest(value: Any, salt: str, *, secret: bool) -> str:
    """Digest an input. A secret gets a slow hash, since a fast one lets it be guessed."""
    return _stretched(digest_of(value), salt) if secret else digest_of(value)


def matches(digest: str, value: Any, salt: str) -> bool:
    return digest == input_digest(value, salt, secret=digest.startswith(_SLOW))


@lru_cache(maxsize=256)
def _stretched(digest: str, salt: str) -> str:
    return _SLOW + hashlib.scrypt(digest.encode(), salt=salt.encode(), n=1 << 14, r=8, p=1).hex()
