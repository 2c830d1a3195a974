"""What a store remembers of where a deployment's records and state are."""

from __future__ import annotations

from typing import Literal

from dunnage import formats
from dunnage.cluster.target import ClusterTarget
from dunnage.definition.names import SYSTEM_NAMESPACE
from dunnage.errors import DunnageError
from dunnage.frozen import Frozen
from dunnage.state.encryption.envelope import Unreadable
from dunnage.state.stores.base import (
    NoKey,
    Store,
    damaged_record,
    overwrite,
    read_stored,
    write_checked,
)
from dunnage.state.stores.open import open_store

CLUSTER_STORE = "kubernetes://dunnage"

Phase = Literal["home", "arriving", "inside", "left", "forwarded", "returned"]
MOVED_TO = "moved-to"


class Placement(Frozen):
    format: int = formats.RECORD
    id: str = ""
    """Tells this deployment from another of the same name."""
    chosen: dict[str, str] = {}
    """The stores that the user gave to layers."""
    automatic: dict[str, str] = {}
    """The stores that layers were given when the state moved into the cluster."""
    chosen_inside: dict[str, str] = {}
    """The user's stores in its cluster, while it has moved out."""
    untidy: tuple[str, ...] = ()
    """Stores that may still hold what has moved to another."""
    move_in: bool = True
    workspace: str = ""
    """The name of its workspaces' directory, which a move must not change."""
    cluster: ClusterTarget | None = None
    """The cluster that the state moves into or out of."""
    phase: Phase = "home"
    """In the cluster's store `arriving`, `inside`, then `left`. Outside it `forwarded`, which is
    the forwarding note, and `returned` until the cluster's store is emptied."""
    move: str = ""
    """Pairs a store that was `left` with the one that took everything."""

    def address_of(self, layer: str) -> str:
        """Return the address of a layer's store, or nothing for the main store."""
        address = self.chosen.get(layer) or self.automatic.get(layer, "")
        return "" if address == CLUSTER_STORE and self.is_inside else address

    @property
    def is_inside(self) -> bool:
        return self.phase in ("arriving", "inside", "left")

    def with_(self, **update: object) -> Placement:
        return self.model_copy(update=update)


def automatic_store(layer: str) -> str:
    """Return a layer's store in the cluster. `--` avoids the system namespace's name."""
    usual = f"{CLUSTER_STORE}-{layer}"
    return f"{CLUSTER_STORE}--{layer}" if usual == f"kubernetes://{SYSTEM_NAMESPACE}" else usual


def in_own_cluster(address: str) -> bool:
    """Whether an address names no cluster, and so means that of the main store."""
    return not address or (address.startswith("kubernetes://") and "?" not in address)


def read_placement(store: Store, name: str) -> Placement:
    try:
        return read_stored(store, _key(name), Placement) or Placement()
    except ValueError as error:
        raise damaged_record(store, _key(name)) from error


def write_placement(store: Store, name: str, placement: Placement | None) -> None:
    overwrite(store, _key(name), placement.model_dump_json().encode() if placement else None)


def _key(name: str) -> str:
    return f"deployments/{name}/placement.json"


def note_move(origin: Store, name: str, target: Store) -> None:
    write_checked(origin, f"deployments/{name}/{MOVED_TO}", target.address.encode())


def moved_to(store: Store, name: str) -> Store | None:
    noted = store.get(f"deployments/{name}/{MOVED_TO}")
    return open_store(noted.data.decode(errors="replace")) if noted else None


def follow_moves(store: Store, name: str) -> Store | None:
    """Return the store that has the deployment now, or None if it never moved or is gone."""
    seen = {store.identity}
    try:
        while (later := moved_to(store, name)) and later.identity not in seen:
            if later.get(f"deployments/{name}/record.json"):
                return later
            seen.add((store := later).identity)
    except (NoKey, Unreadable):
        raise
    except DunnageError as error:
        raise DunnageError(
            f"{name} has moved out of the store {store.label}, to one that cannot be used",
            detail=error.problems[0].summary,
            remedy="Name its new store with --store. If that no longer exists, delete the key "
            f"deployments/{name}/{MOVED_TO} from the old one.",
        ) from error
    return None
