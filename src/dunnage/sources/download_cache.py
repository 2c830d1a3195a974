"""The cache of downloads: a content store that evicts what was used longest ago."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from dunnage import disk
from dunnage.archive.content_store import ContentStore
from dunnage.archive.manifest import Carried
from dunnage.errors import DunnageError
from dunnage.system import native

HELPERS = "helpers"
"""The directory that lists the fetched helpers, such as Helm. Offline commands need those."""
_LIMIT_VARIABLE, _USUAL_LIMIT_GB = "DUNNAGE_CACHE_GB", 20
_LONGEST_BUILD_SECONDS = 24 * 3600
_FETCHED_BY_TOOLS = ("helm", "syft", "conda")

# A process holds a shared lock on the cache that it last used, until it ends.
_held: dict[Path, BinaryIO] = {}
_holding = threading.Lock()


class DownloadCache(ContentStore):
    def __init__(self, cache: Path) -> None:
        super().__init__(cache / "content")
        self._cache, self._marks = cache, cache / "used"
        self._used: set[str] = set()

    def _place(self, digest: str) -> Path:
        """A mark holds the time of the last use. The blob's own times show if it was altered."""
        path = super()._place(digest)
        if digest not in self._used:
            self._used.add(digest)
            with suppress(OSError):  # the cache may be read-only
                self._hold()
                (disk.private_folder(self._marks) / digest).touch()
        return path

    def trim(self, keep: Iterable[str] = ()) -> int:
        """Evict what is over the limit, but not `keep` or what was used through this object."""
        limit = _limit()
        self._used.update(keep)
        with suppress(OSError), self._exclusively() as is_alone:
            return self._evict(limit, is_alone=is_alone)
        return 0

    def clear(self) -> int:
        """Evict all that no other command may be using. Return the bytes freed."""
        with self._exclusively() as is_alone:
            for name in _FETCHED_BY_TOOLS if is_alone else ():
                disk.remove_tree(self._cache / name)
            return self._evict(0, is_alone=is_alone)

    def _evict(self, room: int, *, is_alone: bool) -> int:
        marks = {each.name: each.stat().st_mtime for each in self._marks.glob("*")}
        blobs = {each.name: each.stat() for each in self.root.glob("sha256/[!.]*")}
        if sum(each.st_size for each in blobs.values()) <= room:
            return 0
        last_use = {digest: marks.get(digest, each.st_mtime) for digest, each in blobs.items()}
        keep = self._used | set(self._helpers())
        if not is_alone:
            recent = time.time() - _LONGEST_BUILD_SECONDS
            keep.update(digest for digest, when in (last_use | marks).items() if when > recent)
        for digest in sorted(blobs, key=lambda each: (each not in keep, -last_use[each])):
            room -= blobs[digest].st_size
            keep.update([digest] * (room >= 0))
        for digest in marks.keys() - keep:
            (self._marks / digest).unlink(missing_ok=True)
        return self.collect(only=blobs.keys() - keep)

    def _helpers(self) -> Iterator[str]:
        for listing in (self._cache / HELPERS).glob("*.json"):
            with suppress(ValueError):
                files = Carried.model_validate_json(listing.read_bytes()).files
                yield from (blob.digest for blob in files.values())

    def _hold(self) -> int:
        with _holding:
            if self._cache not in _held:
                while _held:
                    _held.popitem()[1].close()
                _held[self._cache] = (disk.private_folder(self._cache) / "in-use").open("ab")
                native.lock(_held[self._cache].fileno(), shared=True)
            return _held[self._cache].fileno()

    @contextmanager
    def _exclusively(self) -> Iterator[bool]:
        """Keep other processes out, and yield True, unless one is using the cache already."""
        descriptor = self._hold()
        try:
            if not (is_alone := native.lock(descriptor, wait=False)):
                native.lock(descriptor, shared=True)  # the failed attempt has given it up
            yield is_alone
        finally:
            native.lock(descriptor, shared=True)


def _limit() -> int:
    written = os.environ.get(_LIMIT_VARIABLE) or str(_USUAL_LIMIT_GB)
    try:
        return int(float(written) * 10**9)
    except (ValueError, OverflowError):
        raise DunnageError(
            f"{_LIMIT_VARIABLE} is {written!r}, which is not a number",
            remedy=f"Set it to the gigabytes that downloads may take, such as {_USUAL_LIMIT_GB}.",
        ) from None
