"""Reports the progress of one transfer."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Self

from dunnage.archive.tar import Chunk
from dunnage.events import Emit, Transfer

_STEP = 4 << 20


class Meter:
    """Emits `Transfer` events: at the start, every few megabytes, and at the end or on failure."""

    def __init__(self, emit: Emit, label: str, total: int) -> None:
        self._emit, self._label, self._total = emit, label, total
        self._done = self._reported = 0

    def __enter__(self) -> Self:
        self._report()
        return self

    def __exit__(self, *_: object) -> None:
        self._report(finished=True)

    def advance(self, size: int) -> None:
        self._done += size
        if self._done - self._reported >= _STEP:
            self._report()

    def counting(self, chunks: Iterable[Chunk]) -> Iterator[Chunk]:
        for chunk in chunks:
            yield chunk
            self.advance(len(chunk))

    def restart(self) -> None:
        self._done = self._reported = 0

    def _report(self, *, finished: bool = False) -> None:
        self._reported = self._done
        self._emit(
            Transfer(label=self._label, done=self._done, total=self._total, finished=finished)
        )
