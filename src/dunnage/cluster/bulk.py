"""Reading many objects with a few requests."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress

from dunnage.cluster.client import ApiError, Cluster, Object
from dunnage.cluster.objects import dig

Place = tuple[str, str, str, str]
"""An object's apiVersion, kind, namespace and name."""

_WORTH_A_LIST = 8


def place_of(obj: Object, namespace: str | None = None) -> Place:
    metadata = obj["metadata"]
    where = metadata.get("namespace") if namespace is None else namespace
    return str(obj["apiVersion"]), str(obj["kind"]), str(where or ""), str(metadata.get("name"))


def list_alike(cluster: Cluster, wanted: Iterable[tuple[Place, Object]]) -> dict[Place, Object]:
    """Fetch the live objects that a list request finds. The caller must get each of the rest.

    A list goes by the labels that all of a kind share, so that it does not bring strangers'
    Secrets. It misses an object that has lost one, and may be forbidden where `get` is not.
    """
    groups: dict[tuple[str, str, str], dict[str, Object]] = defaultdict(dict)
    for place, obj in wanted:
        groups[place[:3]][place[3]] = obj
    found: dict[Place, Object] = {}
    for group, by_name in groups.items():
        if len(by_name) >= _WORTH_A_LIST and (selector := _shared_labels(by_name.values())):
            with suppress(ApiError):
                listed = cluster.list(*group, selector)
                places = ((place_of(each), each) for each in listed)
                found |= {place: each for place, each in places if place[3] in by_name}
    return found


def _shared_labels(objects: Iterable[Object]) -> str:
    def terms(obj: Object) -> set[str]:
        labels = dig(obj, "metadata", "labels")
        return {f"{k}={v}" for k, v in labels.items()} if isinstance(labels, dict) else set()

    return ",".join(sorted(set.intersection(*map(terms, objects))))
