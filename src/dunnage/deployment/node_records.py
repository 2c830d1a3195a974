"""Selecting, ordering, updating and deleting the records of nodes."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dunnage import disk
from dunnage.definition.graph import find_cycle
from dunnage.definition.selection import check_layers, matching_parts
from dunnage.definition.values import merge_values
from dunnage.deployment.revision_details import causes_of
from dunnage.errors import DunnageError
from dunnage.protocol.changes import Change
from dunnage.protocol.steps import Applied, StepResult
from dunnage.state.ledger import Ledger
from dunnage.state.records import HOST_KEYS, LEFT_IN, NodeRecord, now
from dunnage.state.revision_details import CAUSES

if TYPE_CHECKING:
    from dunnage.deployment.session import Session


def choose_records(
    records: Sequence[NodeRecord], components: Sequence[str], layers: Sequence[str]
) -> list[NodeRecord]:
    wanted = matching_parts(components, {record.name for record in records})
    check_layers(layers, {record.layer for record in records})
    chosen = {
        record.slot: record
        for record in records
        if record.name in wanted and (not layers or record.layer in layers)
    }
    if records and not chosen:
        raise DunnageError("no component is selected", remedy="Check --components and --layer.")
    return list(chosen.values())


def recorded_graph(ledger: Ledger) -> dict[str, list[str]]:
    """What each slot waits for."""
    nodes = ledger.nodes
    graph = {r.slot: [slot for slot in r.needs if slot in nodes] for r in ledger.in_order()}
    # Parts from two versions may disagree about their order. The newer record decides.
    while cycle := find_cycle(graph):
        oldest = min(range(len(cycle) - 1), key=lambda index: nodes[cycle[index]].updated)
        graph[cycle[oldest]].remove(cycle[oldest + 1])
    return graph


def with_what_was_set(record: NodeRecord, siblings: Iterable[NodeRecord]) -> NodeRecord:
    """The record, with the variables and values that its component's later actions set."""
    desired = record.desired
    if desired.context is None:
        return record
    variables, values = dict(desired.variables), desired.values
    for other in sorted(siblings, key=lambda each: each.position):
        variables |= other.variables
        values = merge_values(values, other.values)
        if other.desired.context:  # a later stage also saw the component's outputs
            variables = other.desired.variables | variables
    secrets = (*desired.secrets, *(each.value for each in variables.values() if each.sensitive))
    return record.with_desired(variables=variables, values=values, secrets=secrets)


def record_outcome(
    session: Session, record: NodeRecord, applied: Applied | None, **update: Any
) -> None:
    """Save a node's record with what a step reported, and with the fields of `update`."""
    applied = applied and session.revealer.concealed(record, applied)
    if applied and applied.outputs is not None:
        facts = record.facts | applied.facts
        update |= {"outputs": applied.outputs, "resources": applied.resources, "facts": facts}
    if applied and applied.provides:
        update["provides"] = applied.provides
    if applied and (applied.variables or applied.values or update.get("status") == "deployed"):
        update |= {"variables": applied.variables, "values": applied.values}
    if update.get("status") == "removing" or record.status == "removing":
        update["fix_owes"] = None  # a fix must not bring back what is half removed
    session.ledger.save_node(record := record.model_copy(update=update | {"updated": now()}))
    if update.get("status") in ("applying", "removing"):
        session.zarf_secrets.before_step(record)


def record_result(
    session: Session, slot: str, verb: str, result: StepResult, planned: Sequence[Change] = ()
) -> None:
    """Save how an apply or a destroy ended. A destroyed node stays `removing` until forgotten."""
    record = session.ledger.nodes[slot]
    inherited = record.inherited if record.partial else ()  # what they made may still exist
    update: dict[str, Any] = (
        {"status": "deployed", "inherited": inherited} if verb == "apply" else {}
    )
    facts = {name: fact for name, fact in record.facts.items() if name != CAUSES}
    if result.problems:
        update = {"status": "interrupted" if result.interrupted else "failed"}
        causes = causes_of(session, result.problems, planned)
        facts[CAUSES] = [each.model_dump(mode="json") for each in causes]
    record_outcome(session, record.model_copy(update={"facts": facts}), result.applied, **update)


def forget_node(ledger: Ledger, workspaces: Path, slot: str) -> None:
    """Delete a destroyed node's record and workspace. Its dependents inherit its dependencies."""
    gone = ledger.nodes[slot]
    # Renamed first, so that a half-deleted workspace is never taken for one that is ready.
    doomed = workspaces / f".{slot}.gone"
    disk.remove_tree(doomed)
    with suppress(FileNotFoundError):
        disk.remove_tree((workspaces / slot).rename(doomed))
    keys = {name: each for name, each in gone.facts.items() if name.startswith(HOST_KEYS)}
    for other in list(ledger.nodes.values()) if keys else ():
        if other.owner == gone.owner and other is not gone:
            ledger.save_node(other.model_copy(update={"facts": keys | other.facts}))
    leaves = any(name.startswith(LEFT_IN) for name in gone.facts)
    for other in list(ledger.nodes.values()) if leaves else ():
        holders = tuple(f"{name}/" for name in other.facts if name.startswith(LEFT_IN))
        left = {name: each for name, each in gone.facts.items() if name.startswith(holders)}
        if left and other.slot != slot:
            ledger.save_node(other.model_copy(update={"facts": other.facts | left}))
    for other in [each for each in list(ledger.nodes.values()) if slot in each.needs]:
        needs = {*other.needs, *gone.needs} - {slot, other.slot}
        uses = tuple(each for each in other.uses if each != slot)
        update = {"needs": tuple(sorted(needs)), "uses": uses}
        ledger.save_node(other.model_copy(update=update))
    ledger.delete_node(slot)
    if not ledger.nodes:  # what its nodes shared goes with the last of them
        disk.remove_tree(workspaces / ".temp")
    with suppress(OSError):
        workspaces.rmdir()
