"""Waiting for the registry's pods, and giving up as soon as one of them cannot start."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass

from dunnage.cluster.api import Cause
from dunnage.cluster.client import ApiError, Cluster, Object
from dunnage.cluster.kstatus import condition, is_pod_ready
from dunnage.cluster.pod_failures import explain_pods
from dunnage.cluster.wait import live
from dunnage.cluster.zarf.state import NAMESPACE
from dunnage.cluster_init.registry.manifests import NAME, ROLE, SETTINGS
from dunnage.errors import DunnageError
from dunnage.process.retry import poll
from dunnage.process.stop import Stop

UNSCHEDULED_SECONDS = 60
"""A provisioner may need this long to make a volume."""
_NO_IMAGE = ("ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull")
_BROKEN = ("CrashLoopBackOff", "CreateContainerError", "RunContainerError", "InvalidImageName")
_LOOK = f"See `kubectl describe pods --namespace {NAMESPACE} --selector {ROLE}`, and retry."


class CannotStart(DunnageError):
    """A pod cannot start, though it might with another image or node."""


class NoImage(CannotStart):
    """The node lacks the image, and cannot pull it."""


def is_running(pod: Object) -> bool:
    statuses = _statuses(pod)
    return bool(statuses) and all("running" in each.get("state", {}) for each in statuses)


def version_of(pod: Object) -> tuple[str, str]:
    """Return a registry pod's image, and the fingerprint of its settings."""
    image = next(each["image"] for each in pod["spec"]["containers"] if each["name"] == "registry")
    return image, pod["metadata"].get("annotations", {}).get(SETTINGS, "")


@dataclass(frozen=True)
class Pods:
    cluster: Cluster
    timeout: float
    stop: Stop

    def of(self, role: str) -> list[Object]:
        found = self.cluster.list("v1", "Pod", NAMESPACE, f"{ROLE}={role}")
        return [pod for pod in found if "deletionTimestamp" not in pod["metadata"]]

    def create(self, what: str, pod: Object, *, dry_run: bool = False) -> None:
        reason = ""
        for _ in poll(min(self.timeout, 30), self.stop):
            try:
                self.cluster.apply(pod, dry_run=dry_run, manager="dunnage")
            except ApiError as error:
                if error.status not in (400, 403, 422) or error.lacks_permission:
                    raise
                reason = error.problems[0].summary
                if Cause.NO_SERVICE_ACCOUNT not in error.causes:  # it comes in a moment
                    break
            else:
                return
        raise DunnageError(
            f"the cluster refuses {what}",
            detail=reason,
            remedy=f"Allow the pods with the label {ROLE} in the namespace {NAMESPACE}.",
        )

    def replace_stuck(self, role: str) -> None:
        """Delete the failing pods, which the kubelet would take up to five minutes to retry."""
        for pod in self.of(role):
            if _failure(pod):
                self.cluster.delete("v1", "Pod", pod["metadata"]["name"], NAMESPACE)

    def wait(
        self,
        what: str,
        owner: Object,
        *,
        node: str = "",
        until: Callable[[Object], bool] = is_pod_ready,
    ) -> None:
        """Wait for a pod, or for one that a workload has made from its current template."""
        began = time.monotonic()
        for _ in poll(self.timeout, self.stop):
            pods = [
                pod
                for pod in self.of(owner["metadata"]["labels"][ROLE])
                if _is_of(owner, pod) and node in ("", pod["spec"].get("nodeName"))
            ]
            if any(map(until, pods)):
                return
            if owner["kind"] == "Deployment":
                pods = [pod for pod in pods if pod["status"].get("phase") != "Failed"]  # evicted
            if not pods:
                self._check_admitted(what, owner)
            for pod in pods:
                if failure := _failure(pod):
                    raise failure(f"{what} cannot start", detail=self._why(pod), remedy=_LOOK)
                waiting = condition(pod["status"], "PodScheduled", "False")
                if waiting and time.monotonic() - began > min(
                    UNSCHEDULED_SECONDS, self.timeout / 2
                ):
                    raise self._unscheduled(what, waiting.get("message", ""))
        raise DunnageError(
            f"{what} is not ready after {self.timeout:g} s", detail=self._why(owner), remedy=_LOOK
        )

    def _why(self, obj: Object) -> str:
        messages = (each.get("message") for each in (obj.get("status", {}), *_waiting(obj)))
        said = next(filter(None, messages), "")
        return f"{said}\n{explain_pods(self.cluster, NAMESPACE, [obj])}".strip()

    def _check_admitted(self, what: str, owner: Object) -> None:
        status = (live(self.cluster, owner) or {}).get("status", {})
        if condition(status, "ReplicaFailure", "True"):  # which may be from an earlier run
            template = owner["spec"]["template"]
            metadata = template["metadata"] | {"name": NAME, "namespace": NAMESPACE}
            pod = {"apiVersion": "v1", "kind": "Pod", "spec": template["spec"]}
            self.create(what, pod | {"metadata": metadata}, dry_run=True)

    def _unscheduled(self, what: str, reason: str) -> DunnageError:
        claim = self.cluster.get("v1", "PersistentVolumeClaim", NAME, NAMESPACE)
        if not claim or claim["status"].get("phase") == "Bound":
            return DunnageError(f"no node takes {what}", detail=reason, remedy=_LOOK)
        return DunnageError(
            f"the claim {NAMESPACE}/{NAME} gets no volume",
            detail=f"{reason}\n{explain_pods(self.cluster, NAMESPACE, [claim])}".strip(),
            remedy=f"Repair the StorageClass '{claim['spec'].get('storageClassName', '')}'. Or "
            "delete the claim, and name another with --storage-class.",
        )


def _is_of(owner: Object, pod: Object) -> bool:
    if owner["kind"] == "Pod":
        return bool(pod["metadata"]["name"] == owner["metadata"]["name"])
    return version_of(pod) == version_of(owner["spec"]["template"])


def _statuses(pod: Object) -> list[Object]:
    return list(pod.get("status", {}).get("containerStatuses", ()))


def _waiting(pod: Object) -> list[Object]:
    return [each.get("state", {}).get("waiting", {}) for each in _statuses(pod)]


def _failure(pod: Object) -> type[CannotStart] | None:
    reasons = {each.get("reason") for each in _waiting(pod)}
    if reasons.intersection(_NO_IMAGE):
        return NoImage
    ended = pod["status"].get("phase") in ("Failed", "Succeeded")
    never_restarts = pod["spec"].get("restartPolicy") == "Never"
    crashed = any(
        "terminated" in each.get("state", {}) and (each["restartCount"] or never_restarts)
        for each in _statuses(pod)
    )
    return CannotStart if ended or crashed or reasons.intersection(_BROKEN) else None
