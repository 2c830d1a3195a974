"""`dunnage sign`: signs an archive."""

from __future__ import annotations

from pathlib import Path
from typing import Unpack

from dunnage.archive import keys, signatures
from dunnage.archive.content_store import ContentStore
from dunnage.archive.names import CHECKSUMS
from dunnage.archive.rewrite import copy_package, splice
from dunnage.definition.locate import is_definition
from dunnage.errors import DunnageError
from dunnage.packager.options import PackageOptions, Password, StrPath, explaining_os_errors
from dunnage.packager.settings import OpenSettings
from dunnage.packager.verify_signature import check_before_signing, is_signed, open_verified


@explaining_os_errors()
def sign(
    source: StrPath,
    *,
    signing_key: StrPath,
    password: Password = None,
    output: StrPath | None = None,
    overwrite: bool = False,
    **options: Unpack[PackageOptions],
) -> Path:
    """Sign an archive in place, or into the directory `output`. Return the signed one's path."""
    settings = OpenSettings.of(options)
    path, emit = Path(source), settings.emit
    if "://" in f"{source} {output}" or path.suffix.startswith(".part"):
        raise DunnageError(
            "only a whole archive on disk can be signed",
            remedy="Give --signing-key to `create` or to `publish`.",
        )
    if path.exists() and is_definition(path):
        raise DunnageError(f"{path} is not an archive", remedy="Use `create --signing-key`.")
    with open_verified(path, settings, to_read=True) as (contents, _):
        if is_signed(contents) and not overwrite:
            raise DunnageError(f"{path} is signed already", remedy="--overwrite signs it again.")
        check_before_signing(contents, path, settings.signature)
        key = keys.read_private(str(signing_key), password)
        contents.verify(emit)  # a signature must not vouch for a damaged copy
        target = Path(output, path.name) if output else path.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        signed = signatures.signed(contents.definition, key)
        if not splice(path, target, signed, emit):
            with settings.scratch() as scratch:
                unlisted = signed | {CHECKSUMS: contents.checksums_text}
                copy_package(contents, unlisted, target, ContentStore(scratch), emit)
    return target if output else path
