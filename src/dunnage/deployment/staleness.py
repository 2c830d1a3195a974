"""Noticing that an input has changed since a node took it. It starts no engine."""

from __future__ import annotations

import stat
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Literal

from dunnage import disk
from dunnage.definition.consumed_outputs import ConsumedOutput, part_at
from dunnage.deployment.suggested_commands import access_to, completed, redeploy_command
from dunnage.errors import DunnageError, Problem, from_os_error
from dunnage.state.digests import matches
from dunnage.state.drift import DriftCheck, NodeDrift, StaleInput
from dunnage.state.ledger import Ledger
from dunnage.state.records import NodeRecord

_ABSENT, _NOT_HERE = object(), object()


class Producers:
    """The deployments whose outputs this one uses. Each is opened once, on demand."""

    def __init__(self, ledger: Ledger, open_other: Callable[[str], Ledger]) -> None:
        self._ledger, self._open_other = ledger, open_other
        self._opened: dict[str, Ledger | DunnageError] = {"": ledger}

    def stale_inputs(self, record: NodeRecord) -> tuple[StaleInput, ...]:
        stored = (each for each in record.desired.taken if each.digest)  # not an ephemeral one
        return tuple(filter(None, (self._stale_input(record, each) for each in stored)))

    def _stale_input(self, record: NodeRecord, taken: ConsumedOutput) -> StaleInput | None:
        deployment = taken.deployment or self._ledger.name
        state: Literal["changed", "gone", "unknown"]
        name, cure, reason = taken.node, "", ""
        try:
            name, value = _in_file(taken) if taken.origin == "file" else self._produced(taken)
        except DunnageError as error:
            state, reason = "unknown", error.problems[0].summary
            if taken.origin != "file":
                cure = completed(f"dunnage status {deployment}", access_to(self._ledger))
        else:
            if value is _NOT_HERE:
                return None
            if value is not _ABSENT and matches(taken.digest, value, taken.reference):
                return None
            state = "gone" if value is _ABSENT else "changed"
        return StaleInput(
            input=taken.input,
            reference=taken.reference,
            deployment=deployment,
            node=name,
            file=str(taken.path[0]) if taken.origin == "file" else None,
            state=state,
            reason=reason,
            cure=cure or redeploy_command(self._ledger, record),
        )

    def _produced(self, taken: ConsumedOutput) -> tuple[str, Any]:
        """The producer's name, and the value that it has now."""
        if isinstance(ledger := self._open(taken.deployment), DunnageError):
            raise ledger
        if taken.deployment and ledger.notes:  # only a copy that may be behind could be read
            raise DunnageError.of(ledger.notes)
        if (producer := producer_of(taken, ledger)) is None:
            return taken.node, _ABSENT
        value = _value_in(producer, taken)
        withheld = taken.origin == "output" and taken.path[0] in producer.withheld
        if producer.kept_in and (withheld or value is _ABSENT):
            ledger.load([producer.slot])  # a summary leaves out secrets
            value = _value_in(ledger.nodes[producer.slot], taken)
        return producer.name, value

    def _open(self, deployment: str) -> Ledger | DunnageError:
        if deployment not in self._opened:
            try:
                self._opened[deployment] = self._open_other(deployment)
            except DunnageError as error:
                self._opened[deployment] = error
        return self._opened[deployment]


def _value_in(producer: NodeRecord, taken: ConsumedOutput) -> Any:
    if taken.origin == "values":
        return part_at(producer.values, taken.path, _ABSENT)
    named = producer.variables if taken.origin == "variable" else producer.outputs
    return part_at({key: each.value for key, each in named.items()}, taken.path, _ABSENT)


def _in_file(taken: ConsumedOutput) -> tuple[str, Any]:
    """Read a file variable again. If the file is absent here, the recorded value stands."""
    path = Path(str(taken.path[0]))
    try:
        if not stat.S_ISREG(path.stat().st_mode):  # a pipe gave its value once
            return "", _NOT_HERE
    except (FileNotFoundError, NotADirectoryError):
        return "", _NOT_HERE
    except OSError as error:
        raise from_os_error(error) from error
    return "", _NOT_HERE if path.parts[1] in ("dev", "proc") else disk.read_text(path)


def with_staleness(
    check: DriftCheck, records: Sequence[NodeRecord], producers: Producers
) -> DriftCheck:
    """Add stale inputs to a check. A node with one is not in sync, even without drift."""
    found = {each.node: each for each in check.nodes}
    for record in records:
        if stale := producers.stale_inputs(record):
            node = found.get(record.name) or NodeDrift(
                node=record.name, kind=record.kind, status="in-sync", checked=check.checked
            )
            status = "stale" if node.status == "in-sync" else node.status
            unread = [
                Problem(f"{each.input} {each.describe()}", node=record.name)
                for each in stale
                if each.state == "unknown"
            ]
            update = {
                "stale": stale,
                "status": status,
                "problems": tuple(dict.fromkeys([*node.problems, *unread])),
            }
            if unread and status != "drifted":  # drift can still be fixed
                update["status"] = "unknown"
            found[record.name] = node.model_copy(update=update)
    nodes = tuple(found[each.name] for each in records if each.name in found)
    return check.model_copy(update={"nodes": nodes})


def producer_of(taken: ConsumedOutput, ledger: Ledger) -> NodeRecord | None:
    """The node that the reference means today, or else the same one under a new name."""
    if (same := ledger.nodes.get(taken.slot)) and same.name == taken.node:
        return same
    named = (each for each in list(ledger.nodes.values()) if each.name == taken.node)
    return next(named, None) or same
