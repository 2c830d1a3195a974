"""Signing with the user's key, for `create`, `publish` and `sign`."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import replace

from dunnage.archive import keys, signatures
from dunnage.archive.assemble import Assembly
from dunnage.archive.names import BUNDLE, DEFINITION, SIGNATURES
from dunnage.packager.options import Password, StrPath


def open_key(place: StrPath, password: Password) -> keys.PrivateKey:
    return keys.read_private(str(place), lambda: password_from(password) or "")


def signed_assembly(assembly: Assembly, key: keys.PrivateKey) -> Assembly:
    definition, bundle = signatures.signed(assembly.definition, key)
    entries = {**assembly.entries, BUNDLE: assembly.content.add_bytes(bundle)}
    return replace(assembly, definition=definition, entries=entries)


def signed_entries(
    unlisted: Mapping[str, bytes], signing_key: StrPath, password: Password
) -> dict[str, bytes]:
    """Sign the entries that checksums.txt does not cover, replacing any other signature."""
    definition, bundle = signatures.signed(unlisted[DEFINITION], open_key(signing_key, password))
    kept = {name: data for name, data in unlisted.items() if name not in SIGNATURES}
    return kept | {DEFINITION: definition, BUNDLE: bundle}


def password_from(given: Password) -> str | None:
    """Return the password: the given text, or else COSIGN_PASSWORD, or else by asking."""
    if isinstance(given, str):
        return given
    ambient = os.environ.get("COSIGN_PASSWORD")
    return given() if given and ambient is None else ambient
