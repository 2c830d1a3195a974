"""Checking the unpacked providers once, so that the engine need not hash them at each start."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from dunnage import disk
from dunnage.archive.content_store import Blob, ContentStore
from dunnage.errors import DunnageError
from dunnage.sources.bundles import fingerprint
from dunnage.state.records import digest_of

_CHECKED, _LOCK = ".checked", "providers.lock"
_HASHES = re.compile(r"(?m)^\s*hashes\s*=\s*\[[^\]]*\]\n")


def check_mirror(
    content: ContentStore, mirror: Path, files: Mapping[str, Blob], links: Mapping[str, str]
) -> None:
    """Refuse providers that differ from the package's. They are read again after any change."""
    if not files:
        return
    # The others wait for the first one's result. The lock outlasts a mirror that is deleted.
    with disk.locked(content.root / _LOCK):
        stamp = mirror / _CHECKED
        found = {
            path.relative_to(mirror).as_posix(): path
            for path in mirror.glob("*/**/*")
            if path.is_symlink() or not path.is_dir()
        }
        seen = digest_of({name: _identity(path) for name, path in found.items()})
        if stamp.is_file() and stamp.read_text() == seen:
            return
        wanted = {name: blob.digest for name, blob in files.items()} | dict(links)
        altered = [name for name in wanted | found if wanted.get(name) != _content(found.get(name))]
        if not altered:
            stamp.write_text(seen)
            return
        for name in (each for each in altered if each in files):
            with suppress(OSError):
                if (blob := content.path(files[name].digest)).samefile(mirror / name):
                    blob.unlink()
        disk.remove_tree(mirror)
    raise DunnageError(
        f"the provider's file {altered[0]} was altered after it was unpacked",
        detail=f"It lay in {mirror}. It was not run, and has been deleted.",
        remedy="Find out what changed it. Then deploy the package again, which unpacks it afresh.",
    )


def _identity(path: Path) -> object:
    return str(path.readlink()) if path.is_symlink() else fingerprint(path)


def _content(path: Path | None) -> str | None:
    """A file's digest, or a link's target."""
    if path is None:
        return None
    if path.is_symlink():
        return os.readlink(path)  # noqa: PTH115
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def drop_hashes(lock_file: Path) -> None:
    """Leave only the versions in a staged lock file. `init` writes the hashes back."""
    text = lock_file.read_text(encoding="utf-8") if lock_file.is_file() else ""
    if (edited := _HASHES.sub("", text)) != text:
        disk.write_private(lock_file, edited.encode(), durable=False)
