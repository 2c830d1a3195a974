"""The other deployments in a store, for the checks that every new node has to pass."""

from __future__ import annotations

import threading

from dunnage.state.deployments import is_recorded
from dunnage.state.ledger import Ledger
from dunnage.state.records import NodeRecord
from dunnage.state.stores.base import Store


class OtherDeployments:
    """Reads them once for all the nodes of a plan, and only on demand."""

    def __init__(self, own_name: str) -> None:
        self._own_name = own_name
        self._guard = threading.Lock()
        self._by_store: dict[str, dict[str, Ledger]] = {}
        self.may_have_changed = False
        """A node is planned at its turn, which may be hours after the others."""

    def in_store(self, store: Store) -> dict[str, list[NodeRecord]]:
        """The node records of each deployment in the store, by its name."""
        with self._guard:
            known = self._by_store.get(store.address)
            if known is None or self.may_have_changed:
                settled = {name: each for name, each in (known or {}).items() if each.is_settled()}
                known = self._by_store[store.address] = {
                    name: settled.get(name) or Ledger(store, name)
                    for name in store.children("deployments")
                    if name != self._own_name and (name in settled or is_recorded(store, name))
                }
        return {name: list(each.nodes.values()) for name, each in known.items()}
