"""One deployment's records in a store."""

from __future__ import annotations

import json
import re
from collections.abc import Collection
from itertools import count
from typing import TypeVar

from pydantic import ValidationError

from dunnage.definition.models import NAME_PATTERN
from dunnage.errors import DunnageError, suggest
from dunnage.state.findings import DriftCheck
from dunnage.state.records import FORMAT, DeploymentRecord, NodeRecord
from dunnage.state.store import Store, overwrite

Record = TypeVar("Record", DeploymentRecord, NodeRecord)

_RECORD = "record.json"


def node_key(deployment: str, slot: str, item: str) -> str:
    return f"deployments/{deployment}/nodes/{slot}/{item}"


def deployment_names(store: Store) -> list[str]:
    paths = (key.split("/") for key in store.keys("deployments"))
    return sorted(path[1] for path in paths if path[2:] == [_RECORD])


def _is_recorded(store: Store, name: str) -> bool:
    return _RECORD in store.children(f"deployments/{name}")


def check_name(name: str) -> None:
    if not re.fullmatch(NAME_PATTERN, name) or len(name) > 200:
        is_path = "/" in name or ".tar" in name or name == "."
        raise DunnageError(
            f"{name!r} is not a deployment's name",
            remedy="Give the name that `dunnage status` lists, not a path."
            if is_path
            else "Use up to 200 lower-case letters, digits and hyphens.",
        )


def check_deployed(store: Store, name: str) -> None:
    check_name(name)
    if not _is_recorded(store, name):
        raise DunnageError(
            f"nothing named {name} is deployed",
            detail=f"The store is {store.label}.",
            remedy=suggest(name, deployment_names(store), noun="deployments"),
        )


class Ledger:
    def __init__(self, store: Store, name: str) -> None:
        check_name(name)
        self.store, self.name = store, name
        self._key = f"deployments/{name}/{_RECORD}"
        self._drift_key = f"deployments/{name}/drift.json"
        self._versions: dict[str, str] = {}
        self.record = self._read(self._key, DeploymentRecord)
        self.nodes: dict[str, NodeRecord] = {}
        """By slot."""
        self.unclaimed: list[str] = []
        """Slots that hold imported state and no record yet."""
        for slot in store.children(f"deployments/{name}/nodes"):
            if node := self._read(node_key(name, slot, _RECORD), NodeRecord):
                self.nodes[slot] = node
            else:
                self.unclaimed.append(slot)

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

    def free_slot(self, name: str) -> str:
        """For a node with no record. A renamed node may still hold the slot of that name."""
        base = re.sub(r"[^\w.-]", "+", name)
        slots = (base if number == 1 else f"{base}~{number}" for number in count(1))
        return next(slot for slot in slots if slot not in self.nodes)

    def version_of(self, slot: str) -> str:
        return self._versions.get(node_key(self.name, slot, _RECORD), "")

    def save(self, record: DeploymentRecord) -> None:
        self._write(self._key, record)
        self.record = record

    def save_node(self, node: NodeRecord) -> None:
        self._write(node_key(self.name, node.slot, _RECORD), node)
        self.nodes[node.slot] = node

    def delete_node(self, slot: str) -> None:
        # The record goes last, so that a removal that was cut short can be repeated.
        items = self.store.children(node_key(self.name, slot, "").rstrip("/"))
        for item in sorted(items, key=lambda item: item == _RECORD):
            overwrite(self.store, node_key(self.name, slot, item), None)
        self._versions.pop(node_key(self.name, slot, _RECORD), None)
        del self.nodes[slot]

    def last_drift(self) -> DriftCheck | None:
        stored = self.store.get(self._drift_key)
        try:
            return DriftCheck.model_validate_json(stored.data) if stored else None
        except ValueError:
            return None  # the next check writes it afresh

    def save_drift(self, check: DriftCheck) -> None:
        """What an earlier check found in nodes that this one left out still stands."""
        earlier, names = self.last_drift(), self.by_name()
        nodes = {each.node: each for each in (*(earlier.nodes if earlier else ()), *check.nodes)}
        kept = tuple(nodes[name] for name in names if name in nodes)
        data = check.model_copy(update={"nodes": kept}).model_dump_json().encode()
        overwrite(self.store, self._drift_key, data)

    def forget_drift(self, names: Collection[str]) -> None:
        """For nodes that have been applied since."""
        if check := self.last_drift():
            kept = tuple(each for each in check.nodes if each.node not in names)
            data = check.model_copy(update={"nodes": kept}).model_dump_json().encode()
            overwrite(self.store, self._drift_key, data if kept else None)

    def delete(self) -> None:
        overwrite(self.store, self._drift_key, None)
        self.store.delete(self._key, expected=self._versions.pop(self._key))
        self.record = None

    def _write(self, key: str, record: DeploymentRecord | NodeRecord) -> None:
        data = record.model_dump_json().encode()
        self._versions[key] = self.store.put(key, data, expected=self._versions.get(key))

    def _read(self, key: str, model: type[Record]) -> Record | None:
        stored = self.store.get(key)
        if stored is None:
            return None
        where = f"the record {key} in the store {self.store.label}"
        try:
            data = json.loads(stored.data)
            if data["format"] > FORMAT:
                raise DunnageError(
                    f"{where} has format {data['format']}, and this dunnage reads {FORMAT}",
                    remedy="Upgrade dunnage.",
                )
            record = model.model_validate(data)
        except (ValueError, KeyError, TypeError, ValidationError) as error:
            raise DunnageError(
                f"{where} is damaged", remedy="Restore it from a backup. Nothing was changed."
            ) from error
        self._versions[key] = stored.version
        return record
