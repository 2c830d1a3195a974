"""A backup on disk: a zip of one deployment's keys, with a manifest that holds their checksums."""

from __future__ import annotations

import hashlib
import io
import re
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import BinaryIO

from dunnage import disk, formats, limits
from dunnage.archive import errors, extract
from dunnage.archive.content_store import chunks_of
from dunnage.errors import DunnageError
from dunnage.frozen import Frozen
from dunnage.state.deployments import check_name
from dunnage.state.encryption.envelope import is_envelope, to_envelope
from dunnage.state.encryption.files import decrypt_file, encrypt_file
from dunnage.state.records import PackageId
from dunnage.state.stores.base import Store

_MANIFEST = "dunnage-backup.json"
_ENCRYPTED = "encrypted.json"
"""In an encrypted backup: the whole clear zip file. The manifest then has only a format."""
_LARGEST = 2 << 30
# No part starts with a dot or holds a separator of any system, so none leads upward.
_PART = r"[^./\\:\x00-\x1f][^/\\:\x00-\x1f]{0,254}"
_ENTRY = re.compile(rf"(?:sources/|nodes/{_PART}/)?{_PART}")


class BackupManifest(Frozen):
    format: int = formats.BACKUP
    deployment: str
    package: PackageId
    made: datetime
    who: str
    id: str = ""
    store: str = ""
    """The identity of the main store that it was made from."""
    workspace: str = ""
    """The name of its workspaces' directory."""
    layer_stores: dict[str, str] = {}
    """Only to be shown. A restore writes to no store that its user did not name."""
    moved_in: bool = False
    move_in: bool = True
    states: tuple[str, ...] = ()
    """The nodes whose engine state it holds."""
    not_held: tuple[str, ...] = ()
    """What a restore does not bring back, in words."""
    recipients: dict[str, tuple[str, ...]] = {}
    """Those of each encrypted store, by its layer. The main store's name is empty."""
    checksums: dict[str, str] = {}
    """The SHA-256 of each entry."""


def write_backup(
    path: Path, manifest: BackupManifest, entries: Mapping[str, bytes], stores: Iterable[Store] = ()
) -> None:
    """Write a backup, encrypted as `stores` are. `entries` are named from the deployment down."""
    checksums = {name: hashlib.sha256(data).hexdigest() for name, data in sorted(entries.items())}
    listed = manifest.model_copy(update={"checksums": checksums}).model_dump_json(indent=2)
    limits.check_size(
        len(listed.encode()) + sum(map(len, entries.values())), _LARGEST, "the backup"
    )
    data = encrypt_file(_zipped({_MANIFEST: listed.encode(), **entries}, manifest.made), stores)
    if is_envelope(data):
        data = _zipped({_MANIFEST: to_envelope(), _ENCRYPTED: data}, manifest.made)
    with disk.replacing(path) as stream:
        stream.write(data)


def _zipped(entries: Mapping[str, bytes], made: datetime) -> bytes:
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        for name, data in entries.items():
            info = zipfile.ZipInfo(name, made.timetuple()[:6])
            info.external_attr = 0o100600 << 16  # private when unpacked by hand, too
            archive.writestr(info, data, zipfile.ZIP_DEFLATED)
    return stream.getvalue()


def is_backup(path: Path) -> bool:
    if not (path.is_file() and zipfile.is_zipfile(path)):
        return False
    unreadable = suppress(*extract.DAMAGE, errors.Malformed, OSError)
    with unreadable, path.open("rb") as stream, extract.open_zip(stream) as archive:
        return _MANIFEST in archive.namelist()
    return False


def _is_entry_name(name: str) -> bool:
    return bool(_ENTRY.fullmatch(name)) and name not in ("nodes", "sources", _MANIFEST)


def read_backup(path: Path) -> tuple[BackupManifest, dict[str, bytes]]:
    """Read a backup, and check all of it before returning any."""
    clear = clear_backup(path)
    with _opened(path, io.BytesIO(clear) if clear else path.open("rb")) as archive:
        manifest = _manifest_in(archive, path)
        return manifest, _entries_in(archive, manifest)


def clear_backup(path: Path) -> bytes | None:
    """Decrypt a backup to the zip file that it holds. Return None if it is not encrypted."""
    with _opened(path, path.open("rb")) as archive:
        if sorted(archive.namelist()) != [_MANIFEST, _ENCRYPTED]:
            return None
        return decrypt_file(_content(archive, _ENCRYPTED), f"the backup {path}")


@contextmanager
def _opened(path: Path, stream: BinaryIO) -> Iterator[zipfile.ZipFile]:
    with stream, errors.naming(path):
        try:
            with extract.open_zip(stream, extract.SizeBudget(_LARGEST)) as archive:
                yield archive
        except (*extract.DAMAGE, OSError, ValueError) as e:
            raise damaged(path, str(e).partition("\n")[0]) from e


def damaged(path: Path, why: str) -> DunnageError:
    return DunnageError(
        f"{path} is damaged, or is not a backup of dunnage's",
        detail=why,
        remedy="Nothing was changed. Give a file that `dunnage state backup` wrote.",
    )


def _manifest_in(archive: zipfile.ZipFile, path: Path) -> BackupManifest:
    if _MANIFEST not in archive.namelist():
        raise ValueError(f"It has no {_MANIFEST}.")
    limits.check_size(archive.getinfo(_MANIFEST).file_size, limits.MAX_SOURCE, _MANIFEST)
    manifest = formats.parse(BackupManifest, _content(archive, _MANIFEST), f"the backup {path}")
    check_name(manifest.deployment)
    return manifest


def _content(archive: zipfile.ZipFile, name: str) -> bytes:
    with archive.open(name) as stream:
        return b"".join(chunks_of(stream))


def _entries_in(archive: zipfile.ZipFile, manifest: BackupManifest) -> dict[str, bytes]:
    held = {name for name in archive.namelist() if name != _MANIFEST and not name.endswith("/")}
    entries = {}
    for name in sorted(held | manifest.checksums.keys()):
        if not _is_entry_name(name):
            raise ValueError(f"{name!r} is not a place in a deployment's store.")
        if name not in held or name not in manifest.checksums:
            raise ValueError(f"{name} is {'not in its manifest' if name in held else 'missing'}.")
        entries[name] = _content(archive, name)
        if hashlib.sha256(entries[name]).hexdigest() != manifest.checksums[name]:
            raise ValueError(f"{name} does not match its checksum.")
    return entries
