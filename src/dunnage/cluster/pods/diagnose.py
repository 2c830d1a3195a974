"""Diagnosing why a pod does not start, and how it ended, from the Pod object alone."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Literal

from dunnage.cluster.client import Object
from dunnage.cluster.kstatus import condition
from dunnage.cluster.objects import dig, list_at
from dunnage.cluster.pods.spec import CONTAINER
from dunnage.errors import Problem

Cause = Literal["succeeded", "failed", "deadline", "out-of-memory", "evicted", "deleted", "killed"]

_KILLED = 137
_IMAGE_TROUBLES = ("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull")
_AGAIN = "The next run resumes from the state that was saved."


@dataclass(frozen=True)
class Ending:
    cause: Cause
    exit_code: int | None = None
    """None if the container never ran, or was not seen to end."""
    message: str = ""
    """What the pod wrote to /dev/termination-log."""
    problem: Problem | None = None
    """None only if it succeeded."""

    @property
    def orderly(self) -> bool:
        """Whether dunnage exited by itself, and so had time to save its state."""
        return self.exit_code is not None and self.exit_code < 128 and self.cause != "out-of-memory"


def called(pod: Object) -> str:
    return f"the pod {pod['metadata']['namespace']}/{pod['metadata']['name']}"


def container_state(pod: Object) -> Object:
    statuses = list_at(pod, "status", "containerStatuses")
    return next((each.get("state") or {} for each in statuses if each["name"] == CONTAINER), {})


def has_ended(pod: Object) -> bool:
    """Whether dunnage's container has ended, even if an injected sidecar still runs."""
    over = dig(pod, "status", "phase") in ("Succeeded", "Failed")
    return over or "terminated" in container_state(pod)


def has_started(pod: Object) -> bool:
    return has_ended(pod) or "running" in container_state(pod)


def why_stuck(pod: Object) -> Problem | None:
    """Return what blocks the pod's start, if anything. An autoscaler may still fix it."""
    if has_started(pod):
        return None
    scheduled = condition(pod.get("status") or {}, "PodScheduled")
    if scheduled.get("status") == "False" and scheduled.get("reason") == "Unschedulable":
        return Problem(
            f"no node can take {called(pod)}",
            scheduled.get("message", ""),
            "Change the runner's `resources`, `nodeSelector` or `tolerations`, or add a node.",
        )
    waiting = container_state(pod).get("waiting") or {}
    reason, said = waiting.get("reason", ""), waiting.get("message", "")
    if reason in _IMAGE_TROUBLES:
        return Problem(
            f"the node cannot pull the image {pod['spec']['containers'][0]['image']}",
            said,
            "Correct the runner's `image`, or run `dunnage init` again, which pushes the kit's.",
        )
    if not reason.endswith("Error"):
        return None
    namespace = pod["metadata"]["namespace"]
    if found := re.search(r'secret "(.+?)" not found', said):
        return missing_secret(namespace, found[1])
    if found := re.search(r"couldn't find key (\S+) in Secret \S+?/(\S+)", said):
        return missing_key(namespace, found[2], found[1])
    return Problem(f"{called(pod)} cannot start", f"{reason}: {said}", "Fix that, and retry.")


def missing_secret(namespace: str, name: str, key: str = "KEY") -> Problem:
    return Problem(
        f"there is no Secret {name} in the namespace {namespace}",
        remedy=f"Create it with `kubectl create secret generic {name} --namespace {namespace} "
        f"--from-file={key}=FILE`.",
    )


def missing_key(namespace: str, name: str, key: str, remedy: str = "") -> Problem:
    return Problem(
        f"the Secret {namespace}/{name} has no key {key}",
        remedy=remedy or "Add it, or correct the `secretKeyRef`. Keys are case-sensitive.",
    )


def how_it_ended(pod: Object, *, gone: bool = False) -> Ending | None:
    """Diagnose a pod's end, or return None. With `gone`, `pod` is its last known state."""
    if not (gone or has_ended(pod)):
        return None
    ended = container_state(pod).get("terminated") or {}
    code = None if ended.get("reason") == "ContainerStatusUnknown" else ended.get("exitCode")
    message = "" if code is None else ended.get("message", "")
    if code == 0:  # whatever else befell the pod, its work was done
        return Ending("succeeded", 0, message)
    cause, what, detail, remedy = _failure(pod, ended, gone)
    return Ending(cause, code, message, Problem(f"{called(pod)} {what}", detail, remedy))


def _failure(pod: Object, ended: Object, gone: bool) -> tuple[Cause, str, str, str]:
    status, spec, code = pod.get("status") or {}, pod["spec"], ended.get("exitCode")
    reason, said = status.get("reason", ""), status.get("message", "")
    disruption = condition(status, "DisruptionTarget")
    cut_short = "It was killed before it had finished stopping." if code == _KILLED else ""
    if ended.get("reason") == "OOMKilled":
        limit = dig(spec["containers"][0], "resources", "limits", "memory")
        detail = f"Its limit is {limit}." if limit else "It has no limit, so its node ran out."
        return "out-of-memory", "ran out of memory", detail, "Raise the runner's `resources`."
    if reason == "DeadlineExceeded":
        what = f"passed its deadline of {spec.get('activeDeadlineSeconds')} s"
        return "deadline", what, cut_short, f"Raise the runner's `deadlineSeconds`. {_AGAIN}"
    if reason == "Evicted" or disruption.get("status") == "True":
        return "evicted", "was evicted", said or disruption.get("message", ""), _AGAIN
    if gone or pod["metadata"].get("deletionTimestamp"):
        return "deleted", "was deleted", cut_short, _AGAIN
    if code is None or ended.get("reason") in ("StartError", "ContainerCannotRun"):
        detail = ended.get("message") or ": ".join(filter(None, (reason, said)))
        return "failed", "could not run on its node", detail, "Fix that, and retry."
    if code > 128:
        return "killed", f"was killed by signal {code - 128}", said, _AGAIN
    return "failed", f"ended with exit code {code}", "", ""
