"""Polling and retrying. Every pause ends as soon as the user asks to stop."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Iterator
from itertools import count, takewhile
from typing import TypeVar

from dunnage.errors import DunnageError
from dunnage.process.stop import Stop

T = TypeVar("T")


class Transient(DunnageError):
    """A failure that may not happen again."""

    retry_after: float = 0
    """The shortest pause that the server asked for, in seconds."""


def within(seconds: float, every: float | None = None) -> Iterator[float]:
    """Yield pauses until `seconds` from now.

    Without `every`, a pause is a tenth of the time spent so far, but between 0.1 s and 1 s.
    """
    began = time.monotonic()
    spent = takewhile(lambda each: each < seconds, (time.monotonic() - began for _ in count()))
    return (min(every or min(max(each / 10, 0.1), 1), seconds - each) for each in spent)


def poll(timeout: float, stop: Stop, every: float | None = None) -> Iterator[None]:
    """Yield at once, and again after each pause, until `timeout`. A stop raises `Interrupted`."""
    pauses = within(timeout, every)
    stop.check()
    yield
    for pause in pauses:
        stop.sleep(pause)
        stop.check()
        yield


def retry(
    work: Callable[[], T],
    pauses: Iterable[float],
    stop: Stop,
    *,
    when: Callable[[DunnageError], bool] = lambda error: isinstance(error, Transient),
    on_retry: Callable[[DunnageError], object] = lambda _: None,
) -> T:
    """Call `work` again after each pause, for as long as it raises an error that `when` accepts.

    The last error is raised when no pause is left. The first attempt is made even after a stop,
    so that cleanup can use this too.
    """
    remaining = iter(pauses)
    while True:
        try:
            return work()
        except DunnageError as error:
            if not when(error) or (pause := next(remaining, None)) is None:
                raise
            on_retry(error)
            stop.sleep(max(pause, error.retry_after if isinstance(error, Transient) else 0))
        stop.check()
