"""Waiting for objects: until they are ready, or until Zarf's `wait.cluster` holds."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

from dunnage.cluster import jsonpath
from dunnage.cluster.api import ApiUnavailable
from dunnage.cluster.bulk import list_alike, place_of
from dunnage.cluster.client import Cluster, Object, describe
from dunnage.cluster.kstatus import ObjectStatus, health_of
from dunnage.cluster.pod_failures import explain_pods
from dunnage.errors import DunnageError
from dunnage.process.retry import poll
from dunnage.process.stop import Stop

Check = Callable[[Object], str]
"""Returns why an object does not meet the condition, or empty text if it does."""

_EXISTS = ("", "create", "exist", "exists")


def wait_for(
    cluster: Cluster,
    kind: str,
    name: str,
    namespace: str,
    condition: str,
    *,
    timeout: float,
    stop: Stop,
    ready_by_default: bool = False,
) -> None:
    """Wait for objects by name or label selector. With no condition, they need only exist."""
    condition = condition.replace("'", "").strip()
    check = _readiness if ready_by_default and not condition else _check_for(condition)
    namespace = namespace or cluster.default_namespace
    resource = None
    found: list[Object] = []
    for _ in poll(timeout, stop):
        try:
            resource = resource or cluster.discovery.named(kind)
            if resource is None:
                lacking = [f"The cluster has no kind '{kind}'."]
                continue
            if name and "=" not in name:
                one = cluster.get(resource.api_version, resource.kind, name, namespace)
                found = [one] if one else []
            else:
                found = cluster.list(resource.api_version, resource.kind, namespace, name)
        except ApiUnavailable as error:
            lacking = [error.problems[0].summary]
            continue
        if found:
            # As in Zarf, a wait that names nothing ends when any object of the kind exists.
            lacking = [f"{describe(o)}: {why}" for o in found if name and (why := check(o))]
        else:
            where = f" in the namespace {namespace}" if resource.namespaced else ""
            lacking = [] if condition == "delete" else [f"There is none{where}."]
        if not lacking:
            return
    awaited = " ".join(filter(None, (kind, name, condition and f"({condition})")))
    raise DunnageError(
        f"gave up waiting for {awaited} after {timeout:g} s",
        detail="\n".join([*lacking, explain_pods(cluster, namespace, found)]).strip(),
    )


def _readiness(obj: Object) -> str:
    return health_of(obj).reason


def _check_for(condition: str) -> Check:
    if condition.lower() in _EXISTS:
        return lambda obj: ""
    if condition == "delete":
        return lambda obj: "it still exists"
    if not condition.startswith("{"):
        name, _, wanted = condition.partition("=")
        return lambda obj: _unmet(obj, name, wanted or "True")
    if not (parts := re.fullmatch(r"\{(.+)\}(?:==?(.*))?", condition)):
        raise DunnageError(
            f"cannot read the condition {condition}",
            remedy="Write it like {.status.phase}=Running.",
        )
    jsonpath.find(parts[1], {})  # a mistake shows now, and not when the time is up
    return lambda obj: _unequal(obj, parts[1], parts[2])


def _unmet(obj: Object, name: str, wanted: str) -> str:
    for each in jsonpath.find(".status.conditions[*]", obj):
        if str(each.get("type")).lower() == name.lower():
            seen = each.get("observedGeneration", obj["status"].get("observedGeneration"))
            if isinstance(seen, int) and seen < obj["metadata"].get("generation", 0):
                return "its controller has not seen the latest change"
            if str(each.get("status")).lower() == wanted.lower():
                return ""
            return f"{each['type']} is {each.get('status')}. {each.get('message', '')}".strip()
    return f"it has no condition {name}"


def _unequal(obj: Object, path: str, wanted: str | None) -> str:
    values = [jsonpath.as_text(each).strip() for each in jsonpath.find(path, obj)]
    if not values:
        return f"it has no {path}"
    if wanted is None or set(values) == {wanted.strip().strip('"')}:
        return ""
    return f"{path} is {'something else' if obj['kind'] == 'Secret' else ', '.join(values)}"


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
