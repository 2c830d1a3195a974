"""The context that one build downloads with: its cache, its lock file and its progress events."""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, cast

from dunnage.archive.content_store import ContentStore
from dunnage.events import Emit, ignore
from dunnage.process.stop import Stop
from dunnage.sources.download_cache import DownloadCache
from dunnage.sources.lock import LockFile

if TYPE_CHECKING:
    from dunnage.archive.frame_cache import FrameCache

T = TypeVar("T")


class Fetcher:
    def __init__(
        self,
        *,
        cache: Path,
        scratch: Path,
        lock: LockFile | None = None,
        emit: Emit = ignore,
        frames: FrameCache | None = None,
    ) -> None:
        self.cache = cache
        self.scratch = scratch
        self.content: ContentStore = DownloadCache(cache)
        self.frames = frames
        """Given if a compressed archive follows, so that a file is compressed as it is hashed."""
        self.lock = lock or LockFile()
        self.emit = emit
        self.stop = Stop()
        """Ends the transfers of other threads, which Ctrl-C does not reach."""
        self._results: dict[Hashable, Any] = {}
        self._guards: dict[Hashable, threading.Lock] = {}

    def once(self, key: Hashable, work: Callable[[], T]) -> T:
        """Do `work` once in this build, however many components and threads ask for it."""
        with self._guards.setdefault(key, threading.Lock()):
            if key not in self._results:
                self._results[key] = work()
            return cast("T", self._results[key])
