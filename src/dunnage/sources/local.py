"""Programs that are on this machine already, each read once to hash and to compress it."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

from dunnage.archive import faults, frames
from dunnage.archive.content import Blob, blob_of
from dunnage.errors import DunnageError
from dunnage.sources.bundles import Bundle, cached, fingerprint, noted, remember
from dunnage.sources.downloads import reporting
from dunnage.sources.fetcher import Fetcher


def keep(path: Path, fetcher: Fetcher) -> Blob:
    """Copy a file into the cache, so that later builds have it when it is gone."""
    with faults.disk_errors(f"read {path}"):
        identity = fingerprint(path)

    def copy() -> Bundle:
        faults.check_space(fetcher.content.root, path.stat().st_size, f"copy {path}")
        return Bundle(files={"program": _read(path, fetcher.content.add, fetcher)})

    return cached(("installed", identity), copy, fetcher).files["program"]


def borrow(path: Path, fetcher: Fetcher) -> Blob:
    """Let this build use a file where it lies. Whatever reads it again checks its digest."""
    with faults.disk_errors(f"read {path}"):
        key = ("digest", fingerprint(path))

    def learn() -> Blob:
        bundle = noted(key, fetcher)
        bundle = bundle or remember(key, Bundle(files={"": _read(path, blob_of, fetcher)}), fetcher)
        fetcher.content.borrow(bundle.files[""], path)
        return bundle.files[""]

    return fetcher.once(key, learn)


def _read(path: Path, digest: Callable[[Iterable[bytes]], Blob], fetcher: Fetcher) -> Blob:
    with faults.disk_errors(f"read {path}"):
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
        raise DunnageError(
            f"{path} changed while it was being packed",
            remedy="Stop whatever writes to it, and run the command again.",
        )
    return blob
