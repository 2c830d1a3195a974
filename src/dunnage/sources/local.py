"""Adds programs that are already on this machine to a build, reading each only once."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

from dunnage.archive import errors, frames
from dunnage.archive.content_store import Blob, blob_of
from dunnage.sources.bundles import Bundle, Key, fingerprint, noted, recall, remember
from dunnage.sources.downloads import reporting
from dunnage.sources.fetcher import Fetcher

Digest = Callable[[Iterable[bytes]], Blob]


def keep(path: Path, fetcher: Fetcher) -> Blob:
    """Copy a file into the cache, so that later builds have it when it is gone."""

    def copy(chunks: Iterable[bytes]) -> Blob:
        errors.check_space(fetcher.content.root, path.stat().st_size, f"copy {path}")
        return fetcher.content.add(chunks)

    return fetcher.once(("keep", path), lambda: _identify(path, recall, copy, fetcher))


def borrow(path: Path, fetcher: Fetcher) -> Blob:
    """Use a file in place for this build. Whatever reads it again checks its digest."""

    def learn() -> Blob:
        blob = _identify(path, noted, blob_of, fetcher)
        fetcher.content.borrow(blob, path)
        return blob

    return fetcher.once(("borrow", path), learn)


def _identify(
    path: Path, find: Callable[[Key, Fetcher], Bundle | None], digest: Digest, fetcher: Fetcher
) -> Blob:
    with errors.disk_errors(f"read {path}"):
        identity, status = fingerprint(path), path.stat()
    with fetcher.content.in_turn({f"file-{status.st_dev}-{status.st_ino}": status.st_size}):
        if known := find(("local file", identity), fetcher):
            return known.files[""]
        blob = _read(path, digest, fetcher)
        if fingerprint(path) == identity:
            remember(("local file", identity), Bundle(files={"": blob}), fetcher)
    return blob


def _read(path: Path, digest: Digest, fetcher: Fetcher) -> Blob:
    with errors.disk_errors(f"read {path}"):
        before = path.stat()
        stream = path.open("rb")
    with stream:
        size = before.st_size
        pieces = iter(partial(stream.read, frames.FRAME_SIZE), b"")
        chunks = reporting(pieces, path.name, size, fetcher)
        if fetcher.frames and size >= frames.LARGE_ENTRY:
            blob = fetcher.frames.fill(chunks, size, digest)
        else:
            blob = digest(chunks)
    if (blob.size, path.stat().st_mtime_ns) != (size, before.st_mtime_ns):
        raise errors.changed_while_packing(path)
    return blob
