"""One deployment's records in a store."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Collection, Iterable, Mapping
from itertools import count
from typing import TypeVar

from dunnage import formats
from dunnage.errors import DunnageError, Problem, suggest
from dunnage.state.consumers import copy_uses
from dunnage.state.deployments import check_name, node_key
from dunnage.state.drift import DriftCheck
from dunnage.state.placement.layer_stores import (
    ClusterAccess,
    LayerStores,
    amended,
    naming_store,
    summarise,
    without_values,
)
from dunnage.state.placement.lineage import Copy
from dunnage.state.placement.model import in_own_cluster, read_placement, write_placement
from dunnage.state.records import DeploymentRecord, NodeRecord, Revision
from dunnage.state.stores.base import (
    RECORD,
    Store,
    Stored,
    called,
    clear_folder,
    damaged_record,
    node_folder,
    overwrite,
    read_stored,
)

Record = TypeVar("Record", DeploymentRecord, NodeRecord)


def _lies_outside(node: NodeRecord) -> bool:
    return not (node.in_cluster or node.fleeting)


class Ledger:
    """A deployment's records. A node outside the main `store` is a summary until it is loaded."""

    def __init__(self, store: Store, name: str, access: ClusterAccess | None = None) -> None:
        check_name(name)
        self.name, self.access = name, access or {}
        self._key = f"deployments/{name}/{RECORD}"
        self._drift_key = f"deployments/{name}/drift.json"
        self.layers: dict[str, str] = {}
        """By slot and lowest first, for the package that is being deployed, like `shares`."""
        self.shares: dict[str, tuple[str, ...]] = {}
        self.will_provide = False
        """That package provides a cluster, so the shell's is none of its business."""
        self.outside: Store | None = None
        """The store that it came from, once it has moved into its cluster."""
        self.twinned: set[str] = set()
        """The slots that are worked on there, and then copied into the cluster."""
        self.notes: list[Problem] = []
        """What a reader should know about how far these records can be trusted."""
        self.reread(store)

    def reread(self, store: Store) -> None:
        """Read all records or none, since a missing node would be taken for a removed one."""
        before = dict(vars(self))
        try:
            self._read_records(store)
        except BaseException:
            vars(self).update(before)
            raise

    def _read_records(self, store: Store) -> None:
        self.store, self.stores = store, LayerStores(store, self.name, self.access)
        self.placement = self._placed = read_placement(store, self.name)
        self._versions: dict[str, str] = {}
        self._digests: dict[str, str] = {}
        self._homes: dict[str, str] = {}
        self._unsaved: dict[str, NodeRecord | None] | None = None
        """By slot, what `correct` has replaced or taken out."""
        self.record = self._read(store, self._key, DeploymentRecord)
        self.nodes: dict[str, NodeRecord] = {}
        """By slot."""
        self.unclaimed: list[str] = []
        """Slots that hold imported state and no record yet."""
        slots = store.children(f"deployments/{self.name}/nodes")
        keys = [self._record_key(slot) for slot in slots]
        for slot, key, stored in zip(slots, keys, store.get_many(keys), strict=True):
            if node := self._parse(store, key, stored, NodeRecord):
                self.nodes[slot], self._homes[slot] = node, node.kept_in
                if node.kept_in:
                    self._digests[key] = node.kept_as
            else:
                self.unclaimed.append(slot)

    @property
    def history(self) -> tuple[Revision, ...]:
        return self.record.history if self.record else ()

    def correct(self, record: DeploymentRecord, nodes: Mapping[str, NodeRecord | None]) -> None:
        """Replace records in memory, by slot. None takes one out. The first write saves them."""
        self._unsaved = (self._unsaved or {}) | dict(nodes)
        merged = (self.nodes | dict(nodes)).items()
        self.record, self.nodes = record, {slot: node for slot, node in merged if node}

    def _save_corrections(self) -> None:
        """The deployment's record is last if there is one, since it says that they are made."""
        if (unsaved := self._unsaved) is None:
            return
        assert self.record is not None
        self._unsaved = None
        if self._key not in self._versions:
            self.save(self.record)
        self.forget_drift([node.name for node in unsaved.values() if node])
        for slot, node in unsaved.items():
            if node:
                self.save_node(self.nodes[slot])
            else:
                self.delete_node(slot)
        self.save(self.record)

    def is_settled(self) -> bool:
        """Whether no revision was running when it was read, and none has begun since."""
        if not self.record or any(each.result == "running" for each in self.record.history):
            return False
        stored = self.store.get(self._key)
        return bool(stored and stored.version == self._versions.get(self._key))

    def reopen(self, store: Store) -> None:
        """Read the records again after a move. Those that are loaded in memory stay as they are."""
        whole = {slot: node for slot, node in self.nodes.items() if not node.kept_in}
        self.reread(store)
        self.load(whole.keys() & self.nodes.keys())
        self.nodes |= {slot: node for slot, node in whole.items() if slot in self.nodes}

    def in_order(self) -> list[NodeRecord]:
        return sorted(self.nodes.values(), key=lambda node: (node.position, node.name))

    def by_name(self) -> dict[str, NodeRecord]:
        return {node.name: node for node in self.in_order()}

    def node(self, name: str) -> NodeRecord:
        nodes = self.by_name()
        if name not in nodes:
            raise DunnageError(
                f"{self.name} has no deployed component '{name}'",
                remedy=suggest(name, nodes, noun="components"),
            )
        return nodes[name]

    def foundation(self) -> set[str]:
        """The slots of each node that provides a cluster, and of all that it comes after."""
        nodes = dict(self.nodes)
        found, frontier = set[str](), [slot for slot, node in nodes.items() if node.provides]
        while frontier:
            if (slot := frontier.pop()) in nodes and slot not in found:
                found.add(slot)
                frontier += nodes[slot].needs
        return found

    def outliving(self) -> set[str]:
        """The slots whose records must survive the loss of a cluster that it provides."""
        return self.foundation() | {n.slot for n in list(self.nodes.values()) if _lies_outside(n)}

    def _outlives(self, slot: str) -> bool:
        node = self.nodes.get(slot)
        return bool(node and (_lies_outside(node) or slot in self.foundation()))

    def free_slot(self, name: str) -> str:
        """Choose a slot for a new node. A renamed node may still hold the slot of that name."""
        base = re.sub(r"[^\w.-]", "+", name)
        slots = (base if number == 1 else f"{base}~{number}" for number in count(1))
        return next(slot for slot in slots if slot not in self.nodes)

    def version_of(self, slot: str) -> str:
        """The digest of a node's full record, which is the same in any store."""
        return self._digests.get(self._record_key(slot), "")

    def home_of(self, slot: str) -> str:
        """The address of the store that a node is in, or is to be in. Empty for the main one."""
        if slot in self._homes or slot in self.unclaimed:
            return self._homes.get(slot, "")
        return self.placement.address_of(self.layers.get(slot, ""))

    def store_of(self, slot: str) -> Store:
        """Where a node's record and state are read and written."""
        if self.outside and slot in self.twinned:
            return self.outside
        return self.open(self.home_of(slot))

    def open(self, address: str) -> Store:
        if address and self.placement.phase == "forwarded" and in_own_cluster(address):
            raise DunnageError("that store is in the cluster, which was not reached")
        return self.stores.open(address)

    def open_to_write(self, address: str) -> Store:
        self.save_placement()
        return self.stores.claim(address, self.placement)

    def load(self, slots: Iterable[str]) -> bool:
        """Read the full records of these nodes. Return whether any was only a summary."""
        loaded = False
        for slot in list(slots):
            node, home, key = self.nodes.get(slot), self.home_of(slot), self._record_key(slot)
            with naming_store(home, f"the layer {node.layer if node else self.layers.get(slot)}"):
                if node is None and home:
                    self.stores.claim(home, self.placement, write=False)
                elif node and node.kept_in:
                    if not (whole := self._read(self.store_of(slot), key, NodeRecord)):
                        remedy = "Restore it from a backup. Nothing was changed."
                        raise DunnageError(f"it has no record of {node.name}", remedy=remedy)
                    current = self._digests[key] == node.kept_as
                    self.nodes[slot], loaded = amended(whole, node) if current else whole, True
                elif node and slot in self.twinned:
                    self._read(self.store_of(slot), key, NodeRecord)
        return loaded

    def load_records(self, records: Iterable[NodeRecord]) -> list[NodeRecord]:
        """The full records of these nodes, some of which may be summaries."""
        self.load(slots := [each.slot for each in records])
        return [self.nodes[slot] for slot in slots]

    def take_from(self, slot: str, node: NodeRecord) -> None:
        """Use `node`, the outside copy's record, which has just been copied into the cluster."""
        self._homes[slot] = self.home_of(slot)
        self.twinned.add(slot)
        self.nodes[slot] = node
        self.load([slot])

    def save_placement(self) -> None:
        if self.placement != self._placed:
            write_placement(self.store, self.name, self.placement)
            self._placed = self.placement

    def save(self, record: DeploymentRecord) -> None:
        self._save_corrections()
        self._write(self.store, self._key, record)
        self.record = record

    def save_node(self, node: NodeRecord) -> None:
        self._save_corrections()
        slot, key = node.slot, self._record_key(node.slot)
        if node.kept_in:
            overwrite(self.store, key, node.model_dump_json().encode())
            self.nodes[slot] = node
            return
        home = self.home_of(slot)
        if home and slot not in self.nodes:
            # A run that was cut short before it wrote the summary had changed nothing yet.
            overwrite(self.open_to_write(home), key, None)
        self._write(self.store_of(slot), key, node)
        self.nodes[slot], self._homes[slot] = node, home
        self.publish(slot)

    def publish(self, slot: str) -> None:
        """Update a node's second copy and its summary, after its record or state has changed."""
        home, key = self.home_of(slot), self._record_key(slot)
        if slot in self.twinned:
            copy = Copy(self.store_of(slot), node_folder(self.name, slot))
            copy.stamp()
            copy.pass_to(Copy(self.open(home), node_folder(self.name, slot)))
        elif self.placement.cluster and self._outlives(slot):
            Copy(self.store_of(slot), node_folder(self.name, slot)).stamp()
        if home:
            summary = summarise(self.nodes[slot], home, self._digests[key])
            overwrite(self.store, key, summary.model_dump_json().encode())

    def delete_node(self, slot: str) -> None:
        self._save_corrections()
        folder, home = node_folder(self.name, slot), self.home_of(slot)
        if slot in self.twinned:
            clear_folder(self.store_of(slot), folder)
            self.twinned.discard(slot)
        clear_folder(self.store, folder)
        if home:  # after the summary, which must never lead to nothing
            clear_folder(self.open(home), folder)
        self._versions.pop(self._record_key(slot), None)
        self._homes.pop(slot, None)
        self.nodes.pop(slot, None)

    def last_drift(self) -> DriftCheck | None:
        try:
            check = read_stored(self.store, self._drift_key, DriftCheck)
        except ValueError:
            return None  # the next check writes it afresh
        if not (check and self._unsaved):
            return check
        seen = {each.name for each in self.nodes.values() if each.updated <= check.checked}
        kept = tuple(each for each in check.nodes if each.node in seen)
        return check.model_copy(update={"nodes": kept}) if kept else None

    def save_drift(self, check: DriftCheck) -> None:
        """Save a drift check. Earlier findings stay for the nodes that it left out."""
        if self._key not in self._versions:  # only the cluster records this deployment
            return
        earlier = self.last_drift()
        nodes = {each.node: each for each in (*(earlier.nodes if earlier else ()), *check.nodes)}
        kept = tuple(
            without_values(nodes[name]) if self.home_of(record.slot) else nodes[name]
            for name, record in self.by_name().items()
            if name in nodes
        )
        data = check.model_copy(update={"nodes": kept}).model_dump_json().encode()
        overwrite(self.store, self._drift_key, data)

    def forget_drift(self, names: Collection[str]) -> None:
        """Drop the drift findings of nodes that have been applied since."""
        if check := self.last_drift():
            kept = tuple(each for each in check.nodes if each.node not in names)
            data = check.model_copy(update={"nodes": kept}).model_dump_json().encode()
            overwrite(self.store, self._drift_key, data if kept else None)

    def delete(self) -> None:
        self._save_corrections()
        overwrite(self.store, self._drift_key, None)
        copy_uses(None, self.store, self.name)
        self.store.delete(self._key, expected=self._versions.pop(self._key))
        write_placement(self.store, self.name, None)
        self.record, self._placed = None, self.placement

    def _record_key(self, slot: str) -> str:
        return node_key(self.name, slot, RECORD)

    def _write(self, store: Store, key: str, record: DeploymentRecord | NodeRecord) -> None:
        data = record.model_dump_json().encode()
        self._versions[key] = store.put(key, data, expected=self._versions.get(key))
        self._digests[key] = hashlib.sha256(data).hexdigest()

    def _read(self, store: Store, key: str, model: type[Record]) -> Record | None:
        return self._parse(store, key, store.get(key), model)

    def _parse(
        self, store: Store, key: str, stored: Stored | None, model: type[Record]
    ) -> Record | None:
        if stored is None:
            return None
        try:
            record = formats.parse(model, stored.data, called(store, key))
        except ValueError as error:
            raise damaged_record(store, key) from error
        self._versions[key] = stored.version
        self._digests[key] = hashlib.sha256(stored.data).hexdigest()
        return record
