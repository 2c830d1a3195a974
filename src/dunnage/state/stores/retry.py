"""Retrying a store's request when another writer came first, or the server is down."""

from __future__ import annotations

import random
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import repeat
from typing import TypeVar

from dunnage.errors import DunnageError
from dunnage.process.retry import retry
from dunnage.process.stop import Stop
from dunnage.state.stores.base import Conflict, Forbidden, StoreUnreachable

Result = TypeVar("Result")

PATIENCE_SECONDS = 45.0
"""How long a server that is down is retried: enough for an API server to restart."""
_MOST_RACES = 30
_WAKING_SECONDS = 10
"""An API server that has just started refuses everyone until it has read its roles."""
_hurried = ContextVar("hurried", default=False)


class Raced(Conflict):
    """An object changed between two requests. Reading it again tells whether that matters."""

    def __init__(self, what: str) -> None:
        super().__init__(f"{what} keeps changing", remedy="Run the command again.")


@contextmanager
def without_waiting() -> Iterator[None]:
    """Fail at once if the server is down, for a caller that retries by itself."""
    token = _hurried.set(True)
    try:
        yield
    finally:
        _hurried.reset(token)


def patiently(attempt: Callable[[], Result], patience: Callable[[], float]) -> Result:
    """Retry `attempt` after a race, and for `patience()` seconds while the server is down.

    `attempt` must start by reading, since the last one may have worked without an answer.
    A stop does not end the retries, because state that is not saved is lost.
    """
    started = awake_by = time.monotonic()

    def until_no_race() -> Result:
        pauses = (random.uniform(0, 0.02 * number) for number in range(1, _MOST_RACES))
        return retry(attempt, pauses, Stop(), when=lambda error: isinstance(error, Raced))

    def may_recover(error: DunnageError) -> bool:
        nonlocal awake_by
        if not isinstance(error, StoreUnreachable):
            return isinstance(error, Forbidden) and time.monotonic() < awake_by
        awake_by = time.monotonic() + _WAKING_SECONDS
        return not _hurried.get() and time.monotonic() - started < patience()

    return retry(until_no_race, repeat(1), Stop(), when=may_recover)
