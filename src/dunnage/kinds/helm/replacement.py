"""Deleting an object so that it can be made anew. A StatefulSet leaves its claims and pods."""

from __future__ import annotations

from functools import partial

from dunnage.cluster.client import Cluster, address_of
from dunnage.cluster.documents import Object
from dunnage.cluster.objects import (
    dig,
    group_kind,
    list_at,
    name_of,
    namespace_of,
    uid_of,
    version_of,
)
from dunnage.errors import DunnageError
from dunnage.kinds.helm.dry_runs import path_of
from dunnage.kinds.helm.live import LiveObjects, retry_on_conflict, unless_forbidden
from dunnage.kinds.helm.sweep import delete_objects
from dunnage.process.retry import poll
from dunnage.protocol.destroy_rule import some_of
from dunnage.protocol.steps import Run

STATEFUL_SET, CLAIM = ("apps", "StatefulSet"), ("", "PersistentVolumeClaim")
_PROTECTION = "kubernetes.io/pvc-protection"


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


def delete_for_replacement(run: Run, live: LiveObjects, old: Object, new: Object) -> None:
    cluster, going = live.cluster, []
    if group_kind(old) == STATEFUL_SET:
        going = [] if keeps_pods(old, new) else _pods_and_revisions(cluster, old)
    # Orphaning spares the claims even under `whenDeleted: Delete`.
    policy = "Orphan" if group_kind(old) == STATEFUL_SET else "Background"
    options = {"propagationPolicy": policy, "preconditions": {"uid": uid_of(old)}}
    cluster.api.unless_missing("DELETE", path_of(cluster, old), body=options)
    if group_kind(old) == CLAIM:
        _release_claim(run, live, old)
    for _ in poll(run.context.timeout_seconds, run.stop):
        if uid_of(found := live.get(old)) != uid_of(old):
            break
    else:
        finalizers = ", ".join(list_at(found, "metadata", "finalizers"))
        raise DunnageError(
            f"{live.address(old)} was deleted to be replaced, and is still there",
            detail=finalizers and f"It has the finalizers {finalizers}.",
            remedy="Remove what holds it, and run the command again.",
        )
    delete_objects(run, live, going, wait=True)  # the new pods need their names


def _pods_and_revisions(cluster: Cluster, owner: Object) -> list[Object]:
    labels = dig(owner, "spec", "selector", "matchLabels") or {}
    selector = ",".join(f"{key}={value}" for key, value in labels.items())
    return [
        each
        for kind in (("v1", "Pod"), ("apps/v1", "ControllerRevision"))
        for each in cluster.list(*kind, namespace_of(owner), selector)
        if any(r["uid"] == uid_of(owner) for r in list_at(each, "metadata", "ownerReferences"))
    ]


def check_releasable(live: LiveObjects, claim: Object) -> None:
    """Refuse to replace a claim that a pod holds, if nothing would make that pod again."""
    users = unless_forbidden(partial(_users, live.cluster, claim), [])
    if bare := [live.address(e) for e in users if not dig(e, "metadata", "ownerReferences")]:
        raise DunnageError(
            f"{live.address(claim)} has to be replaced, and is in use by {some_of(bare)}",
            remedy="Delete those pods first. No controller would make them again.",
        )


def _release_claim(run: Run, live: LiveObjects, claim: Object) -> None:
    """Let a deleted claim go, which Kubernetes protects while a pod on a node names it."""
    delete_objects(run, live, _users(live.cluster, claim), wait=True)

    # Their successors cannot mount a deleted claim, but hold it if they are born with a node.
    def unprotect() -> None:
        if (found := live.get(claim)) and uid_of(found) == uid_of(claim):
            rest = [e for e in list_at(found, "metadata", "finalizers") if e != _PROTECTION]
            metadata = {"resourceVersion": version_of(found), "finalizers": rest}
            live.cluster.patch(*address_of(found), {"metadata": metadata})

    retry_on_conflict(unprotect)


def _users(cluster: Cluster, claim: Object) -> list[Object]:
    def mounts(pod: Object) -> bool:
        volumes = list_at(pod, "spec", "volumes")
        return any(dig(v, "persistentVolumeClaim", "claimName") == name_of(claim) for v in volumes)

    return list(filter(mounts, cluster.list("v1", "Pod", namespace_of(claim))))
