"""The stores that one deployment is spread over. None is opened before it is needed."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TypedDict

from dunnage.errors import DunnageError, from_os_error
from dunnage.formats import NewerFormat
from dunnage.state.placement.model import Placement, in_own_cluster
from dunnage.state.stores.base import Store, overwrite
from dunnage.state.stores.open import open_store


class ClusterAccess(TypedDict, total=False):
    """How a store in a cluster is reached."""

    kubeconfig: str | os.PathLike[str] | None
    context: str | None


class LayerStoreUnavailable(DunnageError):
    """A layer's store is forbidden or unreachable."""


class LayerStores:
    def __init__(self, main: Store, name: str, access: ClusterAccess) -> None:
        self._main, self._key = main, f"deployments/{name}/belongs-to"
        self._name, self._access = name, access
        self._claimed: set[str] = set()
        self._guard = threading.RLock()
        self.opened: dict[str, Store] = {}

    def open(self, address: str) -> Store:
        if not address:
            return self._main
        with self._guard:
            if address not in self.opened:
                self.opened[address] = self._open(address)
            return self.opened[address]

    def _open(self, address: str) -> Store:
        if in_own_cluster(address) and self._main.address.startswith("kubernetes://"):
            from dunnage.state.stores.kubernetes import ClusterStore

            assert isinstance(self._main, ClusterStore)
            return ClusterStore(self._main.target, address.removeprefix("kubernetes://"))
        if in_own_cluster(address):
            return open_store(address, **self._access)
        return open_store(address)

    def claim(self, address: str, placement: Placement, *, write: bool = True) -> Store:
        """Open a store for writing. Two deployments of one name must not share a layer's store."""
        store = self.open(address)
        with self._guard:
            if address in self._claimed or store.identity == self._main.identity:
                return store
            found = store.get(self._key)
            is_main = store.get(f"deployments/{self._name}/record.json")
            if is_main or (found and found.data.decode(errors="replace") != placement.id):
                raise DunnageError(
                    f"the store {store.label} holds another deployment named {self._name}",
                    remedy="Give the main store that it was deployed with, or another address.",
                )
            if write:
                overwrite(store, self._key, placement.id.encode())
                self._claimed.add(address)
        return store

    def release(self, address: str) -> None:
        """Give up the claim on a store, if it holds nothing else of the deployment."""
        store = self.open(address)
        if store.children(f"deployments/{self._name}") == ["belongs-to"]:
            overwrite(store, self._key, None)
            self._claimed.discard(address)


@contextmanager
def naming_store(address: str, what: str) -> Iterator[None]:
    """Reword errors to say that `what`, such as `the layer infra`, is kept in that store."""
    try:
        yield
    except (LayerStoreUnavailable, NewerFormat):
        raise
    except (DunnageError, OSError) as error:
        if not address:
            raise
        cause = (error if isinstance(error, DunnageError) else from_os_error(error)).problems[0]
        label = address.partition("?")[0]
        problem = replace(
            cause,
            summary=f"{what} is kept in the store {label}, which cannot be used",
            detail=f"{cause.summary}\n{cause.detail}".strip(),
            remedy=f"{cause.remedy} Or leave it out, with --layer.".strip(),
        )
        raise LayerStoreUnavailable.of([problem]) from error
