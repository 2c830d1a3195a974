"""Deleting an object so that it can be made anew. A StatefulSet leaves its claims and pods."""

from __future__ import annotations

from dunnage.cluster.client import Cluster, address_of, describe
from dunnage.cluster.documents import Object
from dunnage.cluster.objects import dig, group_kind, list_at, name_of, namespace_of
from dunnage.errors import DunnageError
from dunnage.kinds.helm.dry_runs import path_of
from dunnage.process.retry import poll
from dunnage.protocol.steps import Run

STATEFUL_SET = ("apps", "StatefulSet")


def keeps_pods(old: Object, new: Object) -> bool:
    """Whether the new StatefulSet can adopt the old one's pods.

    It has to select them, and can give a running pod neither another volume nor another DNS name.
    """

    def claims(obj: Object) -> set[str]:
        return set(map(name_of, list_at(obj, "spec", "volumeClaimTemplates")))

    labels = dig(old, "spec", "template", "metadata", "labels") or {}
    services = {dig(each, "spec", "serviceName") or "" for each in (old, new)}
    selected = _selects(dig(new, "spec", "selector"), labels)
    return selected and len(services) == 1 and claims(new) <= claims(old)


def _selects(selector: Object, labels: Object) -> bool:
    def holds(term: Object) -> bool:
        if term["operator"] in ("In", "NotIn"):
            return bool((labels.get(term["key"]) in term["values"]) == (term["operator"] == "In"))
        return bool((term["key"] in labels) == (term["operator"] == "Exists"))

    matching = (dig(selector, "matchLabels") or {}).items() <= labels.items()
    return matching and all(map(holds, list_at(selector, "matchExpressions")))


def delete_for_replacement(run: Run, cluster: Cluster, old: Object, new: Object) -> None:
    if group_kind(old) != STATEFUL_SET:
        delete_and_wait(run, cluster, old)
        return
    # Orphaning spares the claims even under `whenDeleted: Delete`.
    going = [] if keeps_pods(old, new) else _pods_and_revisions(cluster, old)
    delete_and_wait(run, cluster, old, propagation="Orphan")
    for each in going:
        cluster.delete(*address_of(each))
    for each in going:  # the new pods need their names
        _wait_until_gone(run, cluster, each)


def _pods_and_revisions(cluster: Cluster, owner: Object) -> list[Object]:
    labels = dig(owner, "spec", "selector", "matchLabels") or {}
    selector = ",".join(f"{key}={value}" for key, value in labels.items())
    return [
        each
        for kind in (("v1", "Pod"), ("apps/v1", "ControllerRevision"))
        for each in cluster.list(*kind, namespace_of(owner), selector)
        if any(r["uid"] == _uid(owner) for r in list_at(each, "metadata", "ownerReferences"))
    ]


def delete_and_wait(
    run: Run, cluster: Cluster, found: Object, propagation: str = "Background"
) -> None:
    """Delete this very object, and not one that has taken its name since it was read."""
    options = {"propagationPolicy": propagation, "preconditions": {"uid": _uid(found)}}
    cluster.api.unless_missing("DELETE", path_of(cluster, found), body=options)
    _wait_until_gone(run, cluster, found)


def _wait_until_gone(run: Run, cluster: Cluster, found: Object) -> None:
    timeout, now = run.context.timeout_seconds, None
    for _ in poll(timeout, run.stop):
        if _uid(now := cluster.get(*address_of(found))) != _uid(found):
            return
    finalizers = ", ".join(list_at(now, "metadata", "finalizers"))
    raise DunnageError(
        f"{describe(found)} is still there {timeout:g} s after it was deleted",
        detail=f"It has the finalizers {finalizers}." if finalizers else "",
        remedy="Remove what holds it, and run the command again.",
    )


def _uid(obj: Object | None) -> object:
    return dig(obj, "metadata", "uid")
