"""The user's request to stop, and the signals that make one."""

from __future__ import annotations

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from dunnage.errors import Interrupted
from dunnage.system import native

_SIGNALS = (signal.SIGINT, signal.SIGTERM, native.HANG_UP)


class Stop:
    """Counts requests to stop. It holds no lock, so a signal handler may use it at any moment."""

    def __init__(self, outer: Stop | None = None) -> None:
        """A request to `outer` is one to this too, and not the other way round."""
        self._outer, self._own, self._overlooked = outer, 0, 0
        self._raising = False

    @property
    def requests(self) -> int:
        return max(self._own, self._outer.requests - self._overlooked if self._outer else 0)

    @property
    def requested(self) -> bool:
        return self.requests > 0

    @property
    def abandoned(self) -> bool:
        """Whether the user will wait no longer. Children are then left to finish by themselves."""
        return self.requests > 2

    def afresh(self) -> Stop:
        """Return a `Stop` that sees only later requests."""
        later = Stop(self)
        later._overlooked = self.requests
        return later

    def request(self) -> None:
        self._own += 1

    def check(self) -> None:
        if self.requested:
            raise Interrupted("interrupted", remedy="Run the same command again to resume.")

    def sleep(self, seconds: float) -> None:
        """Wait, unless a stop is requested first."""
        deadline = time.monotonic() + seconds
        while not self.requested and (left := deadline - time.monotonic()) > 0:
            time.sleep(min(left, 0.05))

    @contextmanager
    def on_signals(self) -> Iterator[None]:
        """Turn Ctrl-C, SIGTERM and a closed terminal into requests, in the main thread."""
        if threading.current_thread() is not threading.main_thread():
            yield
            return
        before = {number: signal.getsignal(number) for number in _SIGNALS}
        if before[native.HANG_UP] == signal.SIG_IGN:  # nohup asked for that
            del before[native.HANG_UP]
        for number in before:
            signal.signal(number, self._handle)
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)

    @contextmanager
    def raising(self) -> Iterator[None]:
        """Make a signal raise `Interrupted`, so that it also ends a wait at a prompt."""
        self._raising = True
        try:
            yield
        finally:
            self._raising = False

    def _handle(self, number: int, frame: object) -> None:
        # Only a repeated Ctrl-C counts. A supervisor's repeated SIGTERM is one request.
        if number == signal.SIGINT or not self.requested:
            self.request()
        if self._raising:
            self._raising = False
            self.check()
