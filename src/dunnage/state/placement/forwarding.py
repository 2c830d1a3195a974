"""The forwarding note of `state move`, which stops a deploy to the old store from starting anew."""

from __future__ import annotations

from dunnage.errors import DunnageError
from dunnage.state.stores.base import Store
from dunnage.state.stores.copy import write_checked
from dunnage.state.stores.open import open_store

MOVED_TO = "moved-to"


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
    except DunnageError as error:
        raise DunnageError(
            f"{name} has moved out of the store {store.label}, to one that cannot be used",
            detail=error.problems[0].summary,
            remedy="Name its new store with --store. If that no longer exists, delete the key "
            f"deployments/{name}/{MOVED_TO} from the old one.",
        ) from error
    return None
