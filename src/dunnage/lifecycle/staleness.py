"""Noticing that an output has changed since a node took it. It reads records and nothing else."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Literal

from dunnage.definition.taken import Taken, part_at
from dunnage.errors import DunnageError
from dunnage.state.findings import DriftCheck, NodeDrift, StaleInput
from dunnage.state.ledger import Ledger
from dunnage.state.records import NodeRecord, digest_of

_ABSENT = object()


class Producers:
    """Those of one deployment's nodes. Each is opened once, and only if a node took from it."""

    def __init__(self, ledger: Ledger, open_other: Callable[[str], Ledger]) -> None:
        self._ledger, self._open_other = ledger, open_other
        self._opened: dict[str, Ledger | DunnageError] = {"": ledger}

    def stale_inputs(self, record: NodeRecord) -> tuple[StaleInput, ...]:
        return tuple(filter(None, (self._judge(record, each) for each in record.desired.taken)))

    def _judge(self, record: NodeRecord, taken: Taken) -> StaleInput | None:
        ledger, deployment = self._open(taken.deployment), taken.deployment or self._ledger.name
        state: Literal["changed", "gone", "unknown"]
        name, cure, reason = taken.node, self._redeploy(record), ""
        if isinstance(ledger, DunnageError):
            state, cure = "unknown", f"dunnage status {deployment}"
            reason = ledger.problems[0].summary
        else:
            producer = producer_of(taken, ledger)
            if producer and taken.path[0] in producer.withheld:
                try:
                    ledger.load([producer.slot])
                except DunnageError:
                    return None  # a secret that this identity may not read
                producer = ledger.nodes[producer.slot]
            values = {key: o.value for key, o in producer.outputs.items()} if producer else {}
            value = part_at(values, taken.path, _ABSENT)
            if value is not _ABSENT and digest_of(value) == taken.digest:
                return None
            state = "gone" if value is _ABSENT else "changed"
            name = producer.name if producer else name
        return StaleInput(
            input=taken.input,
            reference=taken.reference,
            deployment=deployment,
            node=name,
            state=state,
            reason=reason,
            cure=cure,
        )

    def _open(self, deployment: str) -> Ledger | DunnageError:
        if deployment not in self._opened:
            try:
                self._opened[deployment] = self._open_other(deployment)
            except DunnageError as error:
                self._opened[deployment] = error
        return self._opened[deployment]

    def _redeploy(self, record: NodeRecord) -> str:
        name = self._ledger.name
        named = f" --name {name}" if name != record.package.name else ""
        return f"dunnage deploy PKG{named} --layer {record.layer}"


def with_staleness(
    check: DriftCheck, records: Sequence[NodeRecord], producers: Producers
) -> DriftCheck:
    """A node that matches its record is still not in sync if the record's inputs are stale."""
    found = {each.node: each for each in check.nodes}
    for record in records:
        if stale := producers.stale_inputs(record):
            node = found.get(record.name) or NodeDrift(
                node=record.name, kind=record.kind, status="in-sync"
            )
            status = "stale" if node.status == "in-sync" else node.status
            found[record.name] = node.model_copy(update={"stale": stale, "status": status})
    nodes = tuple(found[each.name] for each in records if each.name in found)
    return check.model_copy(update={"nodes": nodes})


def producer_of(taken: Taken, ledger: Ledger) -> NodeRecord | None:
    """The node that the reference means today, or else the same one under a new name."""
    if (same := ledger.nodes.get(taken.slot)) and same.name == taken.node:
        return same
    named = (each for each in list(ledger.nodes.values()) if each.name == taken.node)
    return next(named, None) or same
