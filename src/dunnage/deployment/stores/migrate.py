"""Moving records and state between stores: copy, verify, switch, and only then delete."""

from __future__ import annotations

import hashlib

from dunnage.deployment.revisions import copy_sources, source_homes
from dunnage.errors import DunnageError
from dunnage.state.consumers import copy_uses
from dunnage.state.encryption.convert import keep_encrypted
from dunnage.state.ledger import Ledger
from dunnage.state.placement.layer_stores import naming_store, summarise
from dunnage.state.placement.model import in_own_cluster
from dunnage.state.pod_runs import dispatches
from dunnage.state.records import NodeRecord
from dunnage.state.stores.base import (
    RECORD,
    clear_folder,
    node_folder,
    read_folder,
    write_checked,
    write_folder,
)


def misplaced(ledger: Ledger) -> list[str]:
    """The slots that are not in their layer's store."""
    if ledger.placement.phase == "forwarded":
        return []  # this is only the outside copy
    address_of = ledger.placement.address_of
    return [s for s, node in ledger.nodes.items() if ledger.home_of(s) != address_of(node.layer)]


def check_movable(ledger: Ledger, *, prepare: bool = False) -> None:
    """Check the stores that nodes are to move to. `prepare` encrypts those that need it."""
    for slot in misplaced(ledger):
        layer = ledger.nodes[slot].layer
        ledger.load([slot])
        with naming_store(address := ledger.placement.address_of(layer), f"the layer {layer}"):
            target = ledger.stores.claim(address, ledger.placement, write=False)
            keep_encrypted(ledger.store_of(slot), target, write=prepare)


def arrange(ledger: Ledger) -> list[str]:
    """Put each node in its layer's store, and return the layers that moved.

    What the main store says of a node is the switch: its summary, or its whole record.
    """
    check_movable(ledger, prepare=True)
    slots, placement = misplaced(ledger), ledger.placement
    layers = list(dict.fromkeys(ledger.nodes[slot].layer for slot in slots))
    if slots:
        touched = {*map(ledger.home_of, slots), *map(placement.address_of, layers)}
        ledger.placement = placement.with_(untidy=tuple(sorted({*placement.untidy, *touched})))
    ledger.save_placement()
    for slot in slots:
        _copy_node(ledger, ledger, slot)
    if slots:
        homes = {slot: placement.address_of(ledger.nodes[slot].layer) for slot in slots}
        ledger.twinned -= {slot for slot in slots if not in_own_cluster(homes[slot])}
        ledger.reopen(ledger.store)
    if ledger.placement.untidy:
        copy_sources(ledger, ledger)
        if check := ledger.last_drift():
            ledger.save_drift(check)
        _tidy(ledger)
    return layers


def copy_all(old: Ledger, new: Ledger) -> None:
    """Give another main store all of a deployment. A layer's own store is left as it is."""
    assert old.record is not None
    name = old.name
    if away := dispatches(old.store, name):  # its note would be left behind, and its state with it
        raise DunnageError(
            f"{away[0].called} has work on {away[0].node} that has not been recovered",
            remedy="Nothing was moved. Run the command again, as someone who may use that "
            "component's store.",
        )
    for slot in old.nodes:
        _copy_node(old, new, slot)
    for slot in old.unclaimed:
        folder = node_folder(name, slot)
        write_folder(new.store, folder, read_folder(old.store, folder))
    for slot in {*new.nodes, *new.unclaimed} - {*old.nodes, *old.unclaimed}:
        clear_folder(new.store, node_folder(name, slot))
    copy_sources(old, new)
    copy_uses(old.store, new.store, name)
    write_checked(new.store, f"deployments/{name}/{RECORD}", old.record.model_dump_json().encode())
    new.reopen(new.store)
    if check := old.last_drift():
        new.save_drift(check)


def _copy_node(old: Ledger, new: Ledger, slot: str) -> None:
    node, folder = old.nodes[slot], node_folder(old.name, slot)
    address = new.placement.address_of(node.layer)
    summary = summarise(node, address, old.version_of(slot))
    if address != old.home_of(slot) or in_own_cluster(address):
        with naming_store(old.home_of(slot), f"the layer {node.layer}"):
            source = old.store_of(slot)
            items = read_folder(source, folder)
        if RECORD not in items:
            raise DunnageError(f"the store {source.label} has no record of {node.name}")
        with naming_store(address, f"the layer {node.layer}"):
            target = new.open_to_write(address)
            if target.identity != source.identity:
                write_folder(target, folder, items)
        if target.identity == new.store.identity:
            return
        whole = NodeRecord.model_validate_json(items[RECORD])
        summary = summarise(whole, address, hashlib.sha256(items[RECORD]).hexdigest())
    write_checked(new.store, f"{folder}/{RECORD}", summary.model_dump_json().encode())


def _tidy(ledger: Ledger) -> None:
    """Delete from the stores that a move has touched whatever is now kept in another."""
    name = ledger.name
    for address in ledger.placement.untidy:
        with naming_store(address, "what a move has left"):
            store = ledger.stores.claim(address, ledger.placement, write=False)
            is_main = store.identity == ledger.store.identity
            for slot in set(store.children(f"deployments/{name}/nodes")) & ledger.nodes.keys():
                if ledger.open(ledger.home_of(slot)).identity != store.identity:
                    clear_folder(store, node_folder(name, slot), sparing=[RECORD] * is_main)
            if not is_main:
                here = [
                    f"{key}.json"
                    for key, home in source_homes(ledger).items()
                    if ledger.open(home).identity == store.identity
                ]
                clear_folder(store, f"deployments/{name}/sources", sparing=here)
                ledger.stores.release(address)
    ledger.placement = ledger.placement.with_(untidy=())
    ledger.save_placement()
