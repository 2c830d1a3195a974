"""Whether a package that has just been opened may be used, by `key` and `verification`."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from dunnage.archive.names import SIGNATURES
from dunnage.archive.package import Contents
from dunnage.archive.reader import Archive
from dunnage.errors import DunnageError, Problem
from dunnage.events import Note, Warned, ignore
from dunnage.lifecycle.handling.locating import stored
from dunnage.lifecycle.options import PackageOptions, StrPath
from dunnage.sources.http import shown as shown_url

if TYPE_CHECKING:
    from dunnage.sources.oci.packages import RemotePackage

_MODES = ("never", "if-possible", "always")


@contextmanager
def trusted(
    source: StrPath, options: PackageOptions, *, to_read: bool = False
) -> Iterator[Archive | RemotePackage]:
    """A built package, before anything in it is acted on. `to_read` keeps quiet if all is well."""
    with stored(source, options, options.get("shasum")) as contents:
        _check(contents, source, options, to_read=to_read)
        yield contents


def _check(contents: Contents, source: StrPath, options: PackageOptions, *, to_read: bool) -> None:
    shown = shown_url(str(source)) if "://" in str(source) else str(source)
    key = options.get("key")
    mode, emit = _mode(options), options.get("on_event", ignore)
    if mode == "never":
        if key is not None:
            summary = f"the signature of {shown} was not checked, because --verify is never"
            emit(Warned(problem=Problem(summary, severity="warning")))
    elif key is not None:
        from dunnage.archive.signatures import check_signature

        check_signature(contents, str(key), shown)
        if not to_read:
            emit(Note(text=f"The signature matches {key}"))
    elif mode == "always":
        raise DunnageError(
            f"{shown} must be verified, and "
            + ("no key was given" if is_signed(contents) else "it is not signed"),
            remedy="Name a signed package, and its maker's public key with --key.",
        )
    elif not to_read and is_signed(contents):
        summary = "the package is signed, and its signature was not checked"
        remedy = "Name its maker's public key with --key."
        emit(Warned(problem=Problem(summary, remedy=remedy, severity="warning")))


def check_folder(source: StrPath, options: PackageOptions) -> None:
    mode = _mode(options)
    if mode == "always" or (mode != "never" and options.get("key") is not None):
        raise DunnageError(
            f"{source} is a definition, so it has no signature to check",
            remedy="Name a signed archive, or leave out --key and --verify.",
        )


def is_signed(contents: Contents) -> bool:
    return any(contents.provenance(name) is not None for name in SIGNATURES)


def _mode(options: PackageOptions) -> str:
    if (mode := options.get("verification") or "if-possible") not in _MODES:
        raise DunnageError(f"'{mode}' is no way to verify", remedy=f"Use {', '.join(_MODES)}.")
    return mode
