"""Checking a package's signature when it is opened, by the options `key` and `verification`.

Whether it may replace what a deployment has is decided later, in `deployment_key.py`.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from dunnage.archive.names import SIGNATURES
from dunnage.archive.package import Contents, Verification
from dunnage.archive.reader import Archive
from dunnage.errors import DunnageError, Problem
from dunnage.events import Note, Warned
from dunnage.packager.locate import label_of, open_built
from dunnage.packager.options import StrPath
from dunnage.packager.settings import OpenSettings, SignaturePolicy
from dunnage.process.redaction import without_url_secrets

if TYPE_CHECKING:
    from dunnage.oci.packages import RemotePackage


@contextmanager
def open_verified(
    source: StrPath, settings: OpenSettings, *, to_read: bool = False
) -> Iterator[tuple[Archive | RemotePackage, Verification]]:
    """Open a built package and check its signature. With `to_read`, a match is not reported."""
    with open_built(source, settings, settings.shasum) as contents:
        yield contents, _check(contents, source, settings, to_read=to_read)


def _check(
    contents: Contents, source: StrPath, settings: OpenSettings, *, to_read: bool
) -> Verification:
    shown, emit = label_of(source), settings.emit
    key, mode = settings.signature.key, settings.signature.mode
    if mode == "never":
        if key is not None:
            summary = f"the signature of {shown} was not checked, because --verify is never"
            emit(Warned(problem=Problem(summary, severity="warning")))
        return Verification(shown, skipped=True)
    if key is not None:
        from dunnage.archive.keyless import KeylessSigner
        from dunnage.archive.signatures import check_signature

        signer = key if isinstance(key, KeylessSigner) else str(key)
        public_key = check_signature(contents, signer, shown)
        if not to_read:
            emit(Note(text=f"The signature matches {without_url_secrets(str(key))}"))
        return Verification(shown, key=public_key)
    if mode == "always":
        raise DunnageError(
            f"{shown} must be verified, and "
            + ("no key was given" if is_signed(contents) else "it is not signed"),
            remedy="Name a signed package, and its author's public key with --key.",
        )
    return Verification(shown)


def check_unsigned_directory(source: StrPath, policy: SignaturePolicy) -> Verification:
    """Refuse a definition if a signature is required, before anything in it runs."""
    if policy.mode == "always" or (policy.mode != "never" and policy.key is not None):
        raise DunnageError(
            f"{source} is a definition, so it has no signature to check",
            detail="--key, --verify or a config file's package.verify demands a signature.",
            remedy="Name a signed archive, or continue without a signature with --verify never.",
        )
    return Verification(str(source), skipped=policy.mode == "never")


def check_before_signing(contents: Contents, source: StrPath, policy: SignaturePolicy) -> None:
    """Refuse to replace a signature that shows the package to have been altered."""
    from dunnage.archive.signatures import check_unaltered

    if policy.mode != "never":
        check_unaltered(contents, label_of(source))


def is_signed(contents: Contents) -> bool:
    return any(contents.provenance(name) is not None for name in SIGNATURES)
