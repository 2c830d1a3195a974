"""The copy outside a cluster: the state of what outlives the cluster, and summaries of the rest."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal

from dunnage.errors import DunnageError, Problem
from dunnage.state.encryption.convert import keep_encrypted
from dunnage.state.ledger import Ledger
from dunnage.state.placement.layer_stores import LayerStoreUnavailable, naming_store, summarise
from dunnage.state.placement.lineage import LINEAGE, Copy
from dunnage.state.placement.model import CLUSTER_STORE, in_own_cluster
from dunnage.state.stores.base import RECORD, clear_folder, node_folder, overwrite, write_folder

Side = Literal["outside", "cluster"]


def compare_copies(ledger: Ledger) -> Iterator[Problem]:
    """Report the copies that disagree, changing nothing."""
    for slot, outside, inside in _pairs(ledger):
        if not _winner(ledger, outside, inside):
            yield _disagreement(ledger, slot, outside, inside)


def reconcile(ledger: Ledger, keep: Side | None = None) -> list[str]:
    """Catch up each copy that is only behind, and say so. `keep` decides where two disagree."""
    pairs = [(*pair, _winner(ledger, *pair[1:])) for pair in _pairs(ledger)]
    if not keep and (open_ones := [_disagreement(ledger, *p[:3]) for p in pairs if not p[3]]):
        raise DunnageError.of(open_ones)
    notes = []
    twins = {(o.store, i.store) for _, o, i, _ in pairs}
    for one, other in {(ledger.outside, ledger.store), *twins} if ledger.outside else ():
        keep_encrypted(one, other)
        keep_encrypted(other, one)
    for slot, outside, inside, proven in pairs:
        side = proven or keep
        winner, loser = (outside, inside) if side == "outside" else (inside, outside)
        if (record := winner.record) is None:
            clear_folder(loser.store, node_folder(ledger.name, slot))
            continue
        if not proven:
            winner.set_aside(loser)
            notes.append(f"kept the {side} copy of {record.name}")
        elif winner.digest != loser.digest:
            notes.append(f"caught up the copy of {record.name} in {loser.store.label}")
        ledger.layers.setdefault(slot, record.layer)
        winner.pass_to(loser)
        ledger.take_from(slot, record)
        if notes:
            ledger.publish(slot)
    return notes


def refresh(ledger: Ledger) -> None:
    """Bring the outside copy up to what this run has done."""
    if not (outside := ledger.outside) or ledger.record is None:
        return
    name, outliving = ledger.name, ledger.outliving()
    before = Ledger(outside, name)
    for slot, node in ledger.nodes.items():
        folder, home = node_folder(name, slot), ledger.home_of(slot)
        was_whole = slot in before.nodes and not before.nodes[slot].kept_in
        if slot in ledger.twinned:
            if Copy(outside, folder).has_changed:
                ledger.publish(slot)
        elif slot in outliving and in_own_cluster(home):
            if not (node.kept_in or was_whole):
                Copy(ledger.open(home), folder).pass_to(Copy(outside, folder))
                ledger.take_from(slot, node)
            continue
        if slot in outliving and in_own_cluster(home):
            continue
        ledger.twinned.discard(slot)
        summary = summarise(node, home or CLUSTER_STORE, ledger.version_of(slot))
        if before.nodes.get(slot) != summary or outside.children(folder) != [RECORD]:
            write_folder(outside, folder, {RECORD: summary.model_dump_json().encode()})
    for slot, node in before.nodes.items():
        if slot not in ledger.nodes and node.kept_in:
            clear_folder(outside, node_folder(name, slot))
    overwrite(outside, f"deployments/{name}/{RECORD}", ledger.record.model_dump_json().encode())
    chosen = {layer: a for layer, a in ledger.placement.chosen.items() if not in_own_cluster(a)}
    before.placement = before.placement.with_(chosen=chosen)
    before.save_placement()
    overwrite(outside, f"deployments/{name}/drift.json", None)
    clear_folder(outside, f"deployments/{name}/sources")


def _pairs(ledger: Ledger) -> Iterator[tuple[str, Copy, Copy]]:
    """Yield the outside and inside copies of each node that this identity may read."""
    if not (outside := ledger.outside):
        return
    outliving, forbidden = ledger.outliving(), set[str]()
    for slot, node in Ledger(outside, ledger.name).nodes.items():
        ledger.layers.setdefault(slot, node.layer)
        home, folder = ledger.home_of(slot), node_folder(ledger.name, slot)
        if node.kept_in or not in_own_cluster(home) or home in forbidden:
            continue
        was_twinned = LINEAGE in outside.children(folder)
        if slot in ledger.nodes and not (slot in outliving or was_twinned):
            continue  # what a move has yet to delete
        try:
            with naming_store(home, node.name):
                inside = Copy(ledger.open(home), folder)
        except LayerStoreUnavailable:
            forbidden.add(home)
        else:
            yield slot, Copy(outside, folder), inside


def _winner(ledger: Ledger, outside: Copy, inside: Copy) -> Side | None:
    if outside.digest == inside.digest or inside.is_behind(outside):
        return "outside"
    if outside.is_behind(inside):
        return "cluster"
    gone = outside.record and outside.record.slot not in ledger.nodes and not outside.has_changed
    return "cluster" if gone and _deployed_since(ledger) else None


def _deployed_since(ledger: Ledger) -> bool:
    assert ledger.outside is not None
    records = (Ledger(ledger.outside, ledger.name).record, ledger.record)
    ours, theirs = (each.history[-1].number if each and each.history else 0 for each in records)
    return theirs > ours


def _disagreement(ledger: Ledger, slot: str, outside: Copy, inside: Copy) -> Problem:
    record = outside.record or inside.record
    return Problem(
        f"the two copies of the state of {record.name if record else slot} disagree",
        detail=f"Outside, in {outside.store.label}: {outside.describe()}\n"
        f"In the cluster, in {inside.store.label}: {inside.describe()}",
        remedy=f"Choose with `dunnage state choose {ledger.name} outside` or "
        f"`dunnage state choose {ledger.name} cluster`. The other state is set aside.",
    )
