"""Keeping a release's fields under Zarf's field manager.

Zarf applies as `zarf`, and the `helm` program always as `helm`. The API server sees two managers:
each would be refused the other's fields, and could not remove them. So the fields are handed
to `helm` while it runs, and handed back afterwards.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from dunnage.cluster.client import Cluster, address_of
from dunnage.cluster.documents import Object
from dunnage.cluster.objects import dig, version_of
from dunnage.definition.values import merge_values
from dunnage.kinds.helm.field_owners import BEFORE_ADOPTION, HELM, ZARF, is_by_hand
from dunnage.kinds.helm.live import LiveObjects, retry_on_conflict


def manager_of(live: Object | None) -> str:
    """The object's field manager. It is `helm` after plain Helm, or an interrupted deploy."""
    entries = dig(live, "metadata", "managedFields") or ()
    appliers = {each.get("manager") for each in entries if each.get("operation") == "Apply"}
    return HELM if HELM in appliers and ZARF not in appliers else ZARF


@contextmanager
def managed_by_helm(live: LiveObjects, objects: Sequence[Object]) -> Iterator[None]:
    distinct = live.distinct(objects)
    try:
        live.for_each(partial(_transfer_fields, live, ZARF, HELM), distinct)
        yield
    finally:
        hand_back_to_zarf(live, distinct)


def hand_back_to_zarf(live: LiveObjects, objects: Sequence[Object]) -> None:
    live.for_each(partial(_transfer_fields, live, HELM, ZARF), objects)


def renamed(entries: Sequence[Object], old: str, new: str) -> list[Object]:
    merged: dict[tuple[str | None, ...], Object] = {}
    for each in entries:
        entry = each | {"manager": new} if each.get("manager") == old else each
        # This is what the API server tells entries apart by.
        version = entry.get("apiVersion") if entry.get("operation") == "Update" else None
        key = (entry.get("manager"), entry.get("operation"), entry.get("subresource"), version)
        merged[key] = merge_values(merged.get(key, {}), entry)
    return list(merged.values())


def disown_edits(live: LiveObjects, obj: Object) -> None:
    """Drop Zarf's `Update` entries. They conflict with what it applies, and fail an upgrade."""

    def is_edit(entry: Object) -> bool:
        return (entry.get("manager"), entry.get("operation")) == (ZARF, "Update")

    _rewrite(live, obj, lambda entries: [each for each in entries if not is_edit(each)])


def take_as_baseline(live: LiveObjects, obj: Object) -> None:
    """Note that what people have set in an object so far is no addition, as it is adopted."""

    def change(entries: Sequence[Object]) -> list[Object]:
        for manager in {each.get("manager") or "" for each in entries if is_by_hand(obj, each)}:
            entries = renamed(entries, manager, BEFORE_ADOPTION)
        return list(entries)

    _rewrite(live, obj, change)


def _transfer_fields(live: LiveObjects, old: str, new: str, obj: Object) -> None:
    _rewrite(live, obj, lambda entries: renamed(entries, old, new))


def _rewrite(
    live: LiveObjects, obj: Object, change: Callable[[Sequence[Object]], list[Object]]
) -> None:
    def patch() -> None:
        found = live.get(obj)
        entries = dig(found, "metadata", "managedFields") or []
        if found and (changed := change(entries)) != entries:
            set_managed_fields(live.cluster, found, changed)

    retry_on_conflict(patch)


def set_managed_fields(cluster: Cluster, found: Object, entries: Sequence[Object]) -> None:
    """It is a 409 if the object has changed since it was read."""
    metadata = {"resourceVersion": version_of(found), "managedFields": entries}
    cluster.patch(*address_of(found), {"metadata": metadata})
