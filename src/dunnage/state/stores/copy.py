"""Copying between stores. What is written is read back before anything may be deleted."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from dunnage.errors import DunnageError
from dunnage.state.stores.base import Store, overwrite

RECORD = "record.json"


def node_folder(deployment: str, slot: str) -> str:
    return f"deployments/{deployment}/nodes/{slot}"


def read_folder(store: Store, folder: str) -> dict[str, bytes]:
    found = {item: store.get(f"{folder}/{item}") for item in store.children(folder)}
    return {item: stored.data for item, stored in found.items() if stored}


def write_checked(store: Store, key: str, data: bytes | None) -> None:
    overwrite(store, key, data)
    stored = store.get(key)
    if (stored.data if stored else None) != data:
        raise DunnageError(
            f"the store {store.label} does not return the {key} that was written to it",
            remedy="The original is untouched. Fix that store, and run the command again.",
        )


def write_folder(
    store: Store, folder: str, items: Mapping[str, bytes], *, sparing: Collection[str] = ()
) -> None:
    """Make a directory hold exactly `items`. The record is written last, as the commit."""
    every = {*store.children(folder), *items}.difference(sparing)
    for item in sorted(every, key=lambda item: (item == RECORD, item)):
        write_checked(store, f"{folder}/{item}", items.get(item))


def clear_folder(store: Store, folder: str, *, sparing: Collection[str] = ()) -> None:
    # The record goes last, so that a removal that was cut short can be repeated.
    for item in sorted(store.children(folder), key=lambda item: item == RECORD):
        if item not in sparing:
            overwrite(store, f"{folder}/{item}", None)
