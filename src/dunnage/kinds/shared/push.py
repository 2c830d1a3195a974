"""What the kinds that push to the servers of a `zarf-state` have in common."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Literal

from dunnage.cluster.client import Cluster
from dunnage.cluster.connect import connect
from dunnage.cluster.zarf.state import ZarfState, load_state
from dunnage.errors import DunnageError
from dunnage.events import ResourceProgress
from dunnage.protocol.changes import Change, NodePlan
from dunnage.protocol.steps import Run


def initialised_cluster(run: Run) -> tuple[Cluster, ZarfState]:
    target = run.context.cluster
    if not target or not (state := load_state(cluster := connect(target))):
        raise DunnageError(
            "the cluster has no zarf-state, so there is nowhere to push to",
            remedy="Run `dunnage init`, or deploy with --connected to push nothing.",
        )
    run.redactor.add(state.secrets())
    return cluster, state


def node_plan(run: Run, changes: Iterable[Change] = (), notes: Iterable[str] = ()) -> NodePlan:
    step = run.step
    return NodePlan(
        node=step.node,
        kind=step.kind,
        destroy=step.verb == "plan-destroy",
        changes=tuple(changes),
        notes=tuple(notes),
    )


def planned_changes(run: Run) -> dict[str, Change]:
    assert run.step.planned is not None
    return {change.address: change for change in run.step.planned.plan.changes}


@contextmanager
def reporting(run: Run, addresses: Iterable[str]) -> Iterator[Callable[[str], None]]:
    """Yields what marks one as pushed. Those that are left at the end have failed."""
    started, pending = time.monotonic(), list(addresses)

    def report(address: str, stage: Literal["started", "finished", "failed"]) -> None:
        seconds = time.monotonic() - started
        run.emit(
            ResourceProgress(
                node=run.step.node, address=address, action="push", stage=stage, seconds=seconds
            )
        )

    def finish(address: str) -> None:
        pending.remove(address)
        report(address, "finished")

    for address in pending:
        report(address, "started")
    try:
        yield finish
    finally:
        for address in pending:
            report(address, "failed")
