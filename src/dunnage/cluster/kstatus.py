"""Whether an object is ready, by the rules of Kubernetes' kstatus library."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from dunnage.cluster.client import Object


@dataclass(frozen=True)
class ObjectStatus:
    state: Literal["ready", "progressing", "failed", "terminating", "missing"]
    reason: str = ""

    @property
    def ready(self) -> bool:
        return self.state == "ready"


_READY = ObjectStatus("ready")


def health_of(obj: Object | None) -> ObjectStatus:
    if obj is None:
        return ObjectStatus("missing", "it does not exist")
    metadata, spec, status = obj["metadata"], obj.get("spec") or {}, obj.get("status") or {}
    if metadata.get("deletionTimestamp"):
        return ObjectStatus("terminating", "it is being deleted")
    if not isinstance(status, dict):
        return _READY
    generation = metadata.get("generation")
    if generation and status.get("observedGeneration", generation) != generation:
        return _waiting("its controller has not seen the latest change")
    if found := condition(status, "Reconciling", "True"):
        return _waiting(_words(found))
    if found := condition(status, "Stalled", "True"):
        return ObjectStatus("failed", _words(found))
    if rule := _RULES.get((obj["apiVersion"].rpartition("/")[0], obj["kind"])):
        return rule(spec, status)
    found = condition(status, "Ready")
    return _waiting(_words(found)) if found and found.get("status") != "True" else _READY


def is_pod_ready(pod: Object) -> bool:
    return bool(condition(pod["status"], "Ready", "True"))


def condition(status: Object, name: str, value: str | None = None) -> Object:
    """Return the condition of that type and value, or an empty dict."""
    listed = status.get("conditions")
    for each in listed if isinstance(listed, list) else ():
        if each.get("type") == name and value in (None, each.get("status")):
            return dict(each)
    return {}


def _words(found: Object) -> str:
    plain = f"{found['type']} is {found.get('status')}"
    return str(found.get("message") or found.get("reason") or plain)


def _waiting(reason: str) -> ObjectStatus:
    return ObjectStatus("progressing", reason)


def _short_of(wanted: int, status: Object, **counts: str) -> ObjectStatus | None:
    for word, key in counts.items():
        if (have := status.get(key, 0)) < wanted:
            return _waiting(f"{have} of {wanted} pods are {word}")
    if (extra := status.get("replicas", 0) - wanted) > 0:
        return _waiting(f"{extra} more pods than wanted are still there")
    return None


def _deployment(spec: Object, status: Object) -> ObjectStatus:
    progress = condition(status, "Progressing")
    if progress.get("reason") == "ProgressDeadlineExceeded":
        return ObjectStatus("failed", _words(progress))
    counts = {"created": "replicas", "updated": "updatedReplicas", "ready": "readyReplicas"}
    if short := _short_of(spec.get("replicas", 1), status, **counts, available="availableReplicas"):
        return short
    # The largest deadline means none, and then the controller reports no progress.
    reports = spec.get("progressDeadlineSeconds", 2**31 - 1) != 2**31 - 1
    if reports and progress.get("reason") != "NewReplicaSetAvailable":
        return _waiting("its rollout has not finished")
    return _READY if condition(status, "Available", "True") else _waiting("it is not available")


def _stateful_set(spec: Object, status: Object) -> ObjectStatus:
    strategy, wanted = spec.get("updateStrategy", {}), spec.get("replicas", 1)
    if strategy.get("type") == "OnDelete":
        return _READY
    if short := _short_of(wanted, status, created="replicas", ready="readyReplicas"):
        return short
    if (partition := strategy.get("rollingUpdate", {}).get("partition")) is not None:
        updated, due = status.get("updatedReplicas", 0), wanted - partition
        return _READY if updated >= due else _waiting(f"{updated} of {due} pods are updated")
    if status.get("currentRevision") != status.get("updateRevision"):
        return _waiting("its rollout has not finished")
    return _short_of(wanted, status, current="currentReplicas") or _READY


def _daemon_set(spec: Object, status: Object) -> ObjectStatus:
    if "observedGeneration" not in status:
        return _waiting("its controller has not seen it")
    counts = {"scheduled": "currentNumberScheduled", "updated": "updatedNumberScheduled"}
    counts |= {"ready": "numberReady", "available": "numberAvailable"}
    return _short_of(status.get("desiredNumberScheduled", 0), status, **counts) or _READY


def _replica_set(spec: Object, status: Object) -> ObjectStatus:
    if found := condition(status, "ReplicaFailure", "True"):
        return _waiting(_words(found))
    counts = {"labelled": "fullyLabeledReplicas", "ready": "readyReplicas"}
    wanted = spec.get("replicas", 1)
    return _short_of(wanted, status, **counts, available="availableReplicas") or _READY


def _pod(spec: Object, status: Object) -> ObjectStatus:
    # kstatus counts a pod that has ended as settled, however it ended.
    if status.get("phase") in ("Succeeded", "Failed") or condition(status, "Ready", "True"):
        return _READY
    for each in status.get("containerStatuses", ()):
        if each["state"].get("waiting", {}).get("reason") == "CrashLoopBackOff":
            return ObjectStatus("failed", f"its container {each['name']} keeps crashing")
    if found := condition(status, "PodScheduled", "False"):
        return _waiting(_words(found))
    return _waiting(f"it is {status.get('phase', 'Pending')} and not ready")


def _job(spec: Object, status: Object) -> ObjectStatus:
    if found := condition(status, "Failed", "True"):
        return ObjectStatus("failed", _words(found))
    # kstatus does not wait for a Job to complete.
    begun = status.get("startTime") or condition(status, "Complete", "True")
    return _READY if begun else _waiting("it has not started")


def _claim(spec: Object, status: Object) -> ObjectStatus:
    return _READY if status.get("phase") == "Bound" else _waiting("it is not bound to a volume")


def _service(spec: Object, status: Object) -> ObjectStatus:
    waits = spec.get("type") == "LoadBalancer" and not spec.get("clusterIP")
    return _waiting("it has no address") if waits else _READY


def _definition(spec: Object, status: Object) -> ObjectStatus:
    refused = condition(status, "NamesAccepted", "False") or condition(
        status, "Established", "False"
    )
    if refused and refused.get("reason") != "Installing":
        return ObjectStatus("failed", _words(refused))
    return _READY if condition(status, "Established", "True") else _waiting("it is not established")


_RULES: dict[tuple[str, str], Callable[[Any, Object], ObjectStatus]] = {
    ("", "PersistentVolumeClaim"): _claim,
    ("", "Pod"): _pod,
    ("", "Service"): _service,
    ("apiextensions.k8s.io", "CustomResourceDefinition"): _definition,
    ("apps", "DaemonSet"): _daemon_set,
    ("apps", "Deployment"): _deployment,
    ("apps", "ReplicaSet"): _replica_set,
    ("apps", "StatefulSet"): _stateful_set,
    ("batch", "Job"): _job,
}
