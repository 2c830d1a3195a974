"""The private keys that this process was given, with which it opens encrypted stores and files."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from types import FunctionType
from typing import Any

from dunnage.errors import DunnageError
from dunnage.secret_names import is_private_key

VARIABLE = "DUNNAGE_IDENTITY"
POD_SECRET, POD_SECRET_KEY = "dunnage-identity", "identity"
"""Where a Package's pod finds its key, in its own namespace."""

Identities = str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | None
"""Each is the path of an identity file, or its text."""

# Not a context variable, since each step opens its store anew, in a thread of its own.
_given: list[str] = []


@contextmanager
def using(identities: Identities) -> Iterator[None]:
    """Offer these identities until the block ends, beside those of the environment."""
    listed = [identities] if isinstance(identities, str | os.PathLike) else identities or ()
    added = [os.fspath(each) for each in listed]
    _given.extend(added)
    try:
        yield
    finally:
        for each in added:
            _given.remove(each)


def taking_identity(verb: Any) -> Any:
    """Make a verb of the Python API use the identities in its keyword `identity`."""

    @functools.wraps(verb)
    def with_identity(*arguments: Any, **keywords: Any) -> Any:
        with using(keywords.get("identity")):
            return verb(*arguments, **keywords)

    return with_identity if isinstance(verb, FunctionType) else verb


def given() -> list[str]:
    """List every identity, as a path or as text."""
    ambient = os.environ.get(VARIABLE, "")
    listed = [ambient] if is_private_key(ambient) else ambient.split(os.pathsep)
    return list(dict.fromkeys(filter(None, (*_given, *listed))))


def name_of(identity: str) -> str:
    return "the identity that was given as text" if is_private_key(identity) else identity


def read_identity(identity: str) -> list[Any]:
    """Parse what `age-keygen` writes, or an SSH private key. No error repeats any of it."""
    import pyrage

    from dunnage import disk, host

    text = identity if is_private_key(identity) else disk.read_text(host.typed_path(identity))
    try:
        if "PRIVATE KEY" in text:
            return [pyrage.ssh.Identity.from_buffer(f"{text.strip()}\n".encode())]
        if keys := [pyrage.x25519.Identity.from_str(line) for line in key_lines(text)]:
            return keys
    except pyrage.IdentityError:
        pass
    raise DunnageError(
        f"{name_of(identity)} is not an age identity, or an SSH key without a passphrase"
    )


def key_lines(text: str) -> list[str]:
    """The lines of an identity or recipients file, without comments."""
    return [line for line in map(str.strip, text.splitlines()) if line and line[0] != "#"]
