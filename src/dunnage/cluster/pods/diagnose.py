"""Diagnosing why a pod does not start, and how it ended."""

from __future__ import annotations

import re
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Literal

from dunnage.cluster.api import Cause, ignoring
from dunnage.cluster.client import ApiError, Cluster, Object
from dunnage.cluster.kstatus import condition
from dunnage.cluster.objects import dig, list_at
from dunnage.cluster.pod_failures import events_of
from dunnage.cluster.pods.spec import CONTAINER, COPIER, PodOrder, selector, token_secret
from dunnage.definition.pods import SERVICE_ACCOUNT, PodSettings, SecretKeyRef
from dunnage.errors import Problem, raise_errors, suggest

EndCause = Literal[
    "succeeded", "failed", "deadline", "out-of-memory", "evicted", "deleted", "killed"
]

_KILLED = 137
_IMAGE_TROUBLES = ("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull")
_AGAIN = "The next run resumes from the state that was saved."
_FOR_GOOD = re.compile(
    r"""secret ".+" not found|couldn't find key|: not found|InvalidImageName|runAsNonRoot"""
)
_METADATA = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"
_NODE_IS_COMING = ("TriggeredScaleUp", "Nominated")
_NODE_TROUBLES = ("FailedMount", "FailedCreatePodSandBox")


@dataclass(frozen=True)
class Ending:
    cause: EndCause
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


def programs_problem(pod: Object) -> Problem | None:
    """Return why the node cannot pull or run the image of the pod's programs, if it cannot."""
    statuses = list_at(pod, "status", "initContainerStatuses")
    state = next((each.get("state") or {} for each in statuses if each["name"] == COPIER), {})
    waiting, ended = state.get("waiting") or {}, state.get("terminated") or {}
    reason = waiting.get("reason", "")
    if not (ended.get("exitCode") or reason in _IMAGE_TROUBLES or reason.endswith("Error")):
        return None
    return Problem(
        f"the node cannot use the image that holds the programs of {called(pod)}",
        (ended or waiting).get("message", ""),
        "Check that nodes can pull from the registry, and that their runtime reads zstd layers.",
    )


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
    if problem := programs_problem(pod):
        return problem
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


def _failure(pod: Object, ended: Object, gone: bool) -> tuple[EndCause, str, str, str]:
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


def lack_in(found: Object | None, namespace: str, reference: SecretKeyRef) -> Problem | None:
    """Report a missing Secret or key. `found` is the Secret that the reference names."""
    if found is None:
        return missing_secret(namespace, reference.name, reference.key)
    if reference.key in (keys := found.get("data") or {}):
        return None
    remedy = suggest(reference.key, keys, noun="keys")
    return missing_key(namespace, reference.name, reference.key, remedy)


def lack_of(cluster: Cluster, namespace: str, reference: SecretKeyRef) -> Problem | None:
    """Report a missing Secret or key. If reading it is forbidden, the kubelet will report it."""
    with ignoring(403):
        # The record of who wrote which field proves that a key is there, and holds no value.
        fields = list_at(_metadata(cluster, namespace, reference.name), "managedFields")
        written = (dig(e, "fieldsV1", part) for e in fields for part in ("f:data", "f:stringData"))
        if any(f"f:{reference.key}" in (keys or ()) for keys in written):
            return None
        return lack_in(cluster.get("v1", "Secret", reference.name, namespace), namespace, reference)
    return None


def _metadata(cluster: Cluster, namespace: str, name: str) -> Any:
    path = f"/api/v1/namespaces/{namespace}/secrets/{name}"
    return dig(cluster.api.unless_missing("GET", path, accept=_METADATA), "metadata")


def check_secrets(cluster: Cluster, order: PodOrder, settings: PodSettings) -> None:
    """Raise one error for all the Secrets that are missing, if they may be read."""
    namespace, token = settings.namespace, token_secret(settings)
    names = filter(None, {*order.secret_files.values(), token})
    try:
        found = {name: _metadata(cluster, namespace, name) for name in names}
    except ApiError as error:
        if error.status != 403:
            raise
        return
    problems = [lack_of(cluster, namespace, each) for each in order.secret_env.values()]
    problems += (missing_secret(namespace, n) for n in order.secret_files.values() if not found[n])
    if token and not found[token]:
        problems.append(
            Problem(
                missing_secret(namespace, token).summary,
                "With `projectedToken: false`, the pod reaches the cluster with the token in it.",
                "Create it, with the type kubernetes.io/service-account-token and the annotation "
                f"kubernetes.io/service-account.name={settings.service_account}.",
            )
        )
    raise_errors(filter(None, problems))


def refusal(error: ApiError, settings: PodSettings) -> Problem:
    """Explain why the API server refused to create a pod."""
    said, namespace, account = error.problems[0], settings.namespace, settings.service_account
    if Cause.NO_SERVICE_ACCOUNT in error.causes:
        return Problem(
            f"there is no service account {account} in the namespace {namespace}",
            remedy=f"Create it and bind it to the Role {SERVICE_ACCOUNT}, or correct the runner's "
            "`serviceAccount`.",
        )
    if error.status == 404:
        return Problem(f"there is no namespace {namespace}", remedy="Create it, and retry.")
    remedy = said.remedy or "Change the runner's settings, or have the cluster's policy allow it."
    if Cause.QUOTA in error.causes:
        remedy = "Set the runner's `resources` to fit the namespace's quota, or have that raised."
    return Problem(f"the cluster refuses a pod in the namespace {namespace}", said.summary, remedy)


def _node_problem(pod: Object, errors: list[str]) -> Problem | None:
    if found := re.search(r'secret "(.+?)" not found', "\n".join(errors)):
        return replace(missing_secret(pod["metadata"]["namespace"], found[1]), detail=found[0])
    if not errors:
        return None
    return Problem(f"its node cannot set up {called(pod)}", errors[-1], "Check the node.")


class StartWatcher:
    """Decides when to give up on one pod that has not started."""

    def __init__(self, cluster: Cluster, patience: float) -> None:
        self._cluster, self._patience = cluster, patience
        self._first_seen: dict[str, float] = {}

    def fatal_problem(self, pod: Object) -> Problem | None:
        """Return a problem that will not pass by itself, or has had its time to."""
        errors = [] if (problem := why_stuck(pod)) else self._node_errors(pod)
        if not (problem := problem or _node_problem(pod, errors)):
            return None
        if not dig(pod, "spec", "nodeName"):
            if self._room_is_coming(pod):
                self._first_seen.clear()
                return None
        elif _FOR_GOOD.search(f"{container_state(pod).get('waiting')} {' '.join(errors)}"):
            return problem
        since = self._first_seen.setdefault(problem.summary, time.monotonic())
        return problem if time.monotonic() - since >= self._patience else None

    def event_log(self, pod: Object) -> str:
        return "\n".join(
            f"{e.get('reason')}: {e.get('message')}" for e in events_of(self._cluster, pod)
        )

    def _node_errors(self, pod: Object) -> list[str]:
        """Return the kubelet's errors about volumes and the network, which only Events show."""
        events = events_of(self._cluster, pod)
        if any(each.get("reason") in ("Pulling", "Pulled") for each in events):
            return []
        return [e.get("message", "") for e in events if e.get("reason") in _NODE_TROUBLES]

    def _room_is_coming(self, pod: Object) -> bool:
        if dig(pod, "status", "nominatedNodeName"):
            return True
        if any(each.get("reason") in _NODE_IS_COMING for each in events_of(self._cluster, pod)):
            return True
        scheduled = condition(pod["status"], "PodScheduled")
        if re.search("Insufficient|Too many pods", scheduled.get("message", "")):
            with suppress(ApiError):  # dunnage's other pods end soon
                others = self._cluster.list("v1", "Pod", pod["metadata"]["namespace"], selector())
                return any(dig(each, "spec", "nodeName") and not has_ended(each) for each in others)
        return False
