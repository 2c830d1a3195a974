"""Trying again, when another writer came first or the server is away."""

from __future__ import annotations

import random
import time
from collections.abc import Callable
from typing import TypeVar

from dunnage.state.store import Conflict, Unreachable

Result = TypeVar("Result")

PATIENCE_SECONDS = 45.0
"""Enough for an API server to restart."""
_MOST_RACES = 30


class Raced(Conflict):
    """An object changed between two requests. Reading it again tells whether that matters."""

    def __init__(self, what: str) -> None:
        super().__init__(f"{what} keeps changing", remedy="Run the command again.")


def patiently(attempt: Callable[[], Result], patience: Callable[[], float]) -> Result:
    """`attempt` has to start by reading, since the last one may have worked without an answer."""
    started, races = time.monotonic(), 0
    while True:
        try:
            return attempt()
        except Raced:
            races += 1
            if races == _MOST_RACES:
                raise
            time.sleep(random.uniform(0, 0.02 * races))
        except Unreachable:
            if time.monotonic() - started >= patience():
                raise
            time.sleep(1)
