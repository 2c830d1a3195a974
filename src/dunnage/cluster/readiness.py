"""Waiting until objects are ready."""

from __future__ import annotations

from collections.abc import Sequence

from dunnage.cluster.api import ApiUnavailable
from dunnage.cluster.bulk import list_alike, place_of
from dunnage.cluster.client import Cluster, Object, describe
from dunnage.cluster.kstatus import ObjectStatus, health_of
from dunnage.errors import DunnageError
from dunnage.process.retry import poll
from dunnage.process.stop import Stop


class NotReady(DunnageError):
    objects: Sequence[Object] = ()
    """The objects that were not ready."""


def live(cluster: Cluster, obj: Object) -> Object | None:
    """Get the live object that has the same kind, namespace and name."""
    resource = cluster.discovery.in_any_version(obj["apiVersion"], obj["kind"])
    name, namespace = obj["metadata"].get("name", ""), obj["metadata"].get("namespace") or ""
    return cluster.get(resource.api_version, resource.kind, name, namespace) if resource else None


def unready(cluster: Cluster, objects: Sequence[Object]) -> list[tuple[Object, ObjectStatus]]:
    found = []
    listed = list_alike(cluster, ((place_of(obj), obj) for obj in objects))
    for obj in objects:
        try:
            health = health_of(listed.get(place_of(obj)) or live(cluster, obj))
        except ApiUnavailable as error:
            health = ObjectStatus("progressing", error.problems[0].summary)
        if not health.ready:
            found.append((obj, health))
    return found


def wait_ready(cluster: Cluster, objects: Sequence[Object], *, timeout: float, stop: Stop) -> None:
    """Wait until all are ready. Raise `NotReady` on timeout, or as soon as one has failed."""
    summary = f"not ready after {timeout:g} s"
    waiting: list[tuple[Object, ObjectStatus]] = []
    for _ in poll(timeout, stop):
        # Only the stragglers are asked again, and then all once more: they must be ready together.
        waiting = unready(cluster, [obj for obj, _ in waiting]) or unready(cluster, objects)
        if not waiting:
            return
        if failed := [each for each in waiting if each[1].state == "failed"]:
            summary, waiting = "in a failed state", failed
            break
    subject = f"{len(waiting)} objects are" if waiting[1:] else f"{describe(waiting[0][0])} is"
    error = NotReady(
        f"{subject} {summary}",
        detail="\n".join(f"{describe(obj)}: {health.reason}" for obj, health in waiting),
    )
    error.objects = [obj for obj, _ in waiting]
    raise error
