"""`sign`, `verify` and `generate_key`."""

from __future__ import annotations

from pathlib import Path
from typing import Unpack

from dunnage import disk
from dunnage.archive import keys, signatures
from dunnage.archive.content_store import Blob, ContentStore
from dunnage.archive.names import BUNDLE, DEFINITION
from dunnage.archive.package import Contents
from dunnage.archive.rewrite import splice
from dunnage.archive.writer import ArchiveEntry, write_archive
from dunnage.definition.locate import is_definition
from dunnage.errors import DunnageError
from dunnage.frozen import Frozen
from dunnage.packager.open import identify, open_package
from dunnage.packager.options import (
    PackageOptions,
    Password,
    StrPath,
    explaining_os_errors,
)
from dunnage.packager.settings import (
    OpenSettings,
)
from dunnage.packager.signing_key import open_key, password_from
from dunnage.packager.verify_signature import check_before_signing, is_signed, open_verified
from dunnage.state.records import PackageId


class Verified(Frozen):
    package: PackageId
    key: str
    """The SHA-256 of the public key, in DER."""
    entries: int


@explaining_os_errors()
def generate_key(
    folder: StrPath = ".", *, password: Password = None, overwrite: bool = False
) -> tuple[Path, Path]:
    """Write cosign.key and cosign.pub, and return their paths."""
    private, public = Path(folder, "cosign.key"), Path(folder, "cosign.pub")
    for path in (private, public):
        if path.exists() and not overwrite:
            remedy = (
                "Move it away, or replace it with --overwrite. A lost key cannot be made again."
            )
            raise DunnageError(f"{path} exists already", remedy=remedy)
    if (text := password_from(password)) is None:
        raise DunnageError(
            "the new key needs a password, and there is no terminal to ask on",
            remedy="Set COSIGN_PASSWORD. It may be empty.",
        )
    sealed, published = keys.generate(text)
    disk.write_private(private, sealed)
    with disk.replacing(public, mode=0o644) as stream:
        stream.write(published)
    return private, public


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
    """Sign an archive in place, or into the folder `output`. Return the signed one's path."""
    settings = OpenSettings.of(options)
    path, emit = Path(source), settings.emit
    if "://" in f"{source} {output}" or path.suffix.startswith(".part"):
        raise DunnageError(
            "only a whole archive on disk can be signed",
            remedy="Give --signing-key to `create` or to `publish`.",
        )
    if path.exists() and is_definition(path):
        raise DunnageError(f"{path} is no archive", remedy="Use `create --signing-key`.")
    with open_verified(path, settings, to_read=True) as (contents, _):
        if is_signed(contents) and not overwrite:
            raise DunnageError(f"{path} is signed already", remedy="--overwrite signs it anew.")
        check_before_signing(contents, path, settings.signature)
        key = open_key(signing_key, password)
        contents.verify(emit)  # a signature must not vouch for a damaged copy
        target = Path(output, path.name) if output else path.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        definition, bundle = signatures.signed(contents.definition, key)
        if not splice(path, target, {DEFINITION: definition, BUNDLE: bundle}, emit):
            _repack(contents, contents.checksums_text, target, definition, bundle, settings)
    return target if output else path


@explaining_os_errors()
def verify(source: StrPath, **options: Unpack[PackageOptions]) -> Verified:
    """Check the signature against `key`, and then every entry."""
    options["verification"] = "always"
    settings = OpenSettings.of(options)
    with open_package(source, settings, to_read=True) as package:
        package.contents.verify(settings.emit)
        key = signatures.fingerprint(keys.parse_public(package.verification.key, "the key"))
        return Verified(package=identify(package), key=key, entries=len(package.contents.checksums))


def _repack(
    contents: Contents,
    checksums: bytes,
    target: Path,
    definition: bytes,
    bundle: bytes,
    settings: OpenSettings,
) -> None:
    emit = settings.emit
    with settings.scratch() as scratch:
        content = ContentStore(scratch)
        contents.unpack(contents.checksums, content, emit)
        blobs = {BUNDLE: content.add_bytes(bundle)}
        for name, digest in contents.checksums.items():
            blobs[name] = Blob(digest=digest, size=contents.size(name))
        write_archive(
            target,
            definition=definition,
            entries={
                name: ArchiveEntry(content.path(blob.digest), blob) for name, blob in blobs.items()
            },
            frame_cache=None,
            emit=emit,
            checksums=checksums,
        )
