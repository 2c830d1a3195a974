"""Runs transfers in parallel, under one progress bar."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from typing import TypeVar

from dunnage.archive.progress import Meter
from dunnage.events import Emit
from dunnage.oci.manifests import Descriptor
from dunnage.process.stop import Stop

A = TypeVar("A")
T = TypeVar("T")

CONCURRENCY = 6


def together(work: Callable[[A], T], items: Iterable[A], *, stop: Stop | None = None) -> list[T]:
    """Run `work` on all items in parallel, and keep their order. None starts after a failure."""
    pool = ThreadPoolExecutor(CONCURRENCY)
    try:
        futures = [pool.submit(work, item) for item in items]
        wait(futures, return_when=FIRST_EXCEPTION)
    except KeyboardInterrupt:
        if stop:
            stop.request()  # Ctrl-C does not reach the threads
        raise
    finally:
        pool.shutdown(cancel_futures=True)
    return [future.result() for future in futures if not future.cancelled()]


class TransferTotal(Meter):
    """Adds up the progress of several threads."""

    def __init__(self, emit: Emit, label: str, blobs: Iterable[Descriptor]) -> None:
        sizes = {blob.digest: blob.size for blob in blobs}
        super().__init__(emit, label, sum(sizes.values()))
        self._reached = dict.fromkeys(sizes, 0)
        self._guard = threading.Lock()

    def reach(self, blob: Descriptor, done: int) -> None:
        with self._guard:
            if done > self._reached[blob.digest]:
                self.advance(done - self._reached[blob.digest])
                self._reached[blob.digest] = done
