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
from dunnage.events import Note, Warned, ignore
from dunnage.packager.locate import stored
from dunnage.packager.options import PackageOptions, StrPath
from dunnage.sources.http import shown as shown_url

if TYPE_CHECKING:
    from dunnage.oci.packages import RemotePackage

_MODES = ("never", "if-possible", "always")


@contextmanager
def trusted(
    source: StrPath, options: PackageOptions, *, to_read: bool = False
) -> Iterator[Archive | RemotePackage]:
    """Open a built package and check its signature. `to_read` keeps quiet if all is well."""
    with verified(source, options, to_read=to_read) as (contents, _):
        yield contents


@contextmanager
def verified(
    source: StrPath, options: PackageOptions, *, to_read: bool = False
) -> Iterator[tuple[Archive | RemotePackage, Verification]]:
    """Like `trusted`, and also give the result of the check."""
    with stored(source, options, options.get("shasum")) as contents:
        yield contents, _check(contents, source, options, to_read=to_read)


def _check(
    contents: Contents, source: StrPath, options: PackageOptions, *, to_read: bool
) -> Verification:
    shown, key = _shown(source), options.get("key")
    mode, emit = _mode(options), options.get("on_event", ignore)
    if mode == "never":
        if key is not None:
            summary = f"the signature of {shown} was not checked, because --verify is never"
            emit(Warned(problem=Problem(summary, severity="warning")))
        return Verification(shown, skipped=True)
    if key is not None:
        from dunnage.archive.signatures import check_signature

        public_key = check_signature(contents, str(key), shown)
        if not to_read:
            emit(Note(text=f"The signature matches {key}"))
        return Verification(shown, key=public_key)
    if mode == "always":
        raise DunnageError(
            f"{shown} must be verified, and "
            + ("no key was given" if is_signed(contents) else "it is not signed"),
            remedy="Name a signed package, and its author's public key with --key.",
        )
    return Verification(shown)


def check_folder(source: StrPath, options: PackageOptions) -> Verification:
    """Refuse a folder where a signature is demanded, before anything in it runs."""
    mode = _mode(options)
    if mode == "always" or (mode != "never" and options.get("key") is not None):
        raise DunnageError(
            f"{source} is a definition, so it has no signature to check",
            detail="--key, --verify or a config file's package.verify demands a signature.",
            remedy="Name a signed archive, or go on without a signature with --verify never.",
        )
    return Verification(str(source), skipped=mode == "never")


def check_before_signing(contents: Contents, source: StrPath, options: PackageOptions) -> None:
    """Refuse to replace a signature that shows the package to have been altered."""
    from dunnage.archive.signatures import check_unaltered

    if _mode(options) != "never":
        check_unaltered(contents, _shown(source))


def is_signed(contents: Contents) -> bool:
    return any(contents.provenance(name) is not None for name in SIGNATURES)


def _shown(source: StrPath) -> str:
    return shown_url(str(source)) if "://" in str(source) else str(source)


def _mode(options: PackageOptions) -> str:
    if (mode := options.get("verification") or "if-possible") not in _MODES:
        raise DunnageError(f"'{mode}' is no way to verify", remedy=f"Use {', '.join(_MODES)}.")
    return mode
