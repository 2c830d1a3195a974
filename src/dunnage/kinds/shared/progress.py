"""Reporting the progress of the changes that a step makes."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Literal

from dunnage.events import ResourceProgress
from dunnage.protocol.changes import Change
from dunnage.protocol.steps import Run

Stage = Literal["started", "finished", "failed"]


@contextmanager
def reporting(run: Run, changes: Iterable[Change]) -> Iterator[Callable[[str, Stage], None]]:
    """Report that the changes start, and yield a function that ends one by its address.

    The others end with the block: as failed if it raises, and otherwise as finished.
    """
    started, listed, ended = time.monotonic(), list(changes), set[str]()

    def report(some: Iterable[Change], stage: Stage) -> None:
        node, seconds = run.step.node, 0 if stage == "started" else time.monotonic() - started
        for each in some:
            run.emit(
                ResourceProgress(
                    node=node,
                    address=each.address,
                    action=each.action,
                    stage=stage,
                    seconds=seconds,
                )
            )

    def end(address: str, stage: Stage) -> None:
        ended.add(address)
        report((each for each in listed if each.address == address), stage)

    report(listed, "started")
    outcome: Stage = "failed"
    try:
        yield end
        outcome = "finished"
    finally:
        report((each for each in listed if each.address not in ended), outcome)
