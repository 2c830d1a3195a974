"""Trying again, when another writer came first or the server is away."""

from __future__ import annotations

import random
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from dunnage.process.environment import pod_grace_seconds
from dunnage.state.stores.base import Conflict, Forbidden, StoreUnreachable

Result = TypeVar("Result")

PATIENCE_SECONDS = 45.0
"""Enough for an API server to restart."""
_MOST_RACES = 30
_WAKING_SECONDS = 10
"""An API server that has just started refuses everyone until it has read its roles."""
_hurried = ContextVar("hurried", default=False)


class Raced(Conflict):
    """An object changed between two requests. Reading it again tells whether that matters."""

    def __init__(self, what: str) -> None:
        super().__init__(f"{what} keeps changing", remedy="Run the command again.")


grace_seconds = pod_grace_seconds


@contextmanager
def without_waiting() -> Iterator[None]:
    """For a caller that has a program to watch, and that tries again by itself."""
    token = _hurried.set(True)
    try:
        yield
    finally:
        _hurried.reset(token)


def patiently(attempt: Callable[[], Result], patience: Callable[[], float]) -> Result:
    """`attempt` has to start by reading, since the last one may have worked without an answer."""
    started, races = time.monotonic(), 0
    awake_by = started
    while True:
        try:
            return attempt()
        except Raced:
            races += 1
            if races == _MOST_RACES:
                raise
            time.sleep(random.uniform(0, 0.02 * races))
        except StoreUnreachable:
            if _hurried.get() or time.monotonic() - started >= patience():
                raise
            awake_by = time.monotonic() + _WAKING_SECONDS
            time.sleep(1)
        except Forbidden:
            if time.monotonic() >= awake_by:
                raise
            time.sleep(1)
