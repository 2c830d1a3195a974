"""What keeps a pod from starting, where it takes more than the pod itself to tell."""

from __future__ import annotations

import re
import time
from contextlib import suppress
from dataclasses import replace

from dunnage.cluster.api import Cause
from dunnage.cluster.client import ApiError, Cluster, Object
from dunnage.cluster.pods.diagnose import (
    called,
    container_state,
    has_ended,
    missing_key,
    missing_secret,
    why_stuck,
)
from dunnage.cluster.pods.manifest import token_secret
from dunnage.cluster.pods.settings import SERVICE_ACCOUNT, PodSettings, SecretKeyRef
from dunnage.cluster.pods.spec import PodOrder, selector
from dunnage.cluster.unstructured import dig, list_at
from dunnage.errors import Problem, raise_errors, suggest

_FOR_GOOD = re.compile(
    r"""secret ".+" not found|couldn't find key|: not found|InvalidImageName|runAsNonRoot"""
)
_METADATA = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"
_NODE_IS_COMING = ("TriggeredScaleUp", "Nominated")
_NODE_TROUBLES = ("FailedMount", "FailedCreatePodSandBox")


def lack_in(found: Object | None, namespace: str, reference: SecretKeyRef) -> Problem | None:
    """`found` is the Secret that the reference names."""
    if found is None:
        return missing_secret(namespace, reference.name, reference.key)
    if reference.key in (keys := found.get("data") or {}):
        return None
    remedy = suggest(reference.key, keys, noun="keys")
    return missing_key(namespace, reference.name, reference.key, remedy)


def lack_of(cluster: Cluster, namespace: str, reference: SecretKeyRef) -> Problem | None:
    """None too if the caller may not know. The pod's node will then tell."""
    try:
        # The record of who wrote which field proves that a key is there, and holds no value.
        fields = list_at(_metadata(cluster, namespace, reference.name), "managedFields")
        written = (dig(e, "fieldsV1", part) for e in fields for part in ("f:data", "f:stringData"))
        if any(f"f:{reference.key}" in (keys or ()) for keys in written):
            return None
        return lack_in(cluster.get("v1", "Secret", reference.name, namespace), namespace, reference)
    except ApiError as error:
        if error.status != 403:
            raise
        return None


def _metadata(cluster: Cluster, namespace: str, name: str) -> Object | None:
    path = f"/api/v1/namespaces/{namespace}/secrets/{name}"
    try:
        return dict(cluster.api.json("GET", path, accept=_METADATA)["metadata"])
    except ApiError as error:
        if error.status != 404:
            raise
        return None


def check_secrets(cluster: Cluster, order: PodOrder, settings: PodSettings) -> None:
    """All that are missing, at once. If the caller may not read them, the node will tell."""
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
                "Make it, with the type kubernetes.io/service-account-token and the annotation "
                f"kubernetes.io/service-account.name={settings.service_account}.",
            )
        )
    raise_errors(filter(None, problems))


def refusal(error: ApiError, settings: PodSettings) -> Problem:
    """Of a request to create a pod."""
    said, namespace, account = error.problems[0], settings.namespace, settings.service_account
    if Cause.NO_SERVICE_ACCOUNT in error.causes:
        return Problem(
            f"there is no service account {account} in the namespace {namespace}",
            remedy=f"Make it and bind it to the Role {SERVICE_ACCOUNT}, or correct the runner's "
            "`serviceAccount`.",
        )
    if error.status == 404:
        return Problem(f"there is no namespace {namespace}", remedy="Make it, and retry.")
    remedy = said.remedy or "Change the runner's settings, or have the cluster's policy allow it."
    if Cause.QUOTA in error.causes:
        remedy = "Set the runner's `resources` to fit the namespace's quota, or have that raised."
    return Problem(f"the cluster refuses a pod in the namespace {namespace}", said.summary, remedy)


class Obstacles:
    """It watches one pod."""

    def __init__(self, cluster: Cluster, patience: float) -> None:
        self._cluster, self._patience = cluster, patience
        self._first_seen: dict[str, float] = {}

    def lasting(self, pod: Object) -> Problem | None:
        """What will not pass by itself, or has had its time to."""
        if not (problem := why_stuck(pod) or self._on_its_node(pod)):
            return None
        if not dig(pod, "spec", "nodeName"):
            if self._room_is_coming(pod, problem):
                self._first_seen.clear()
                return None
        elif _FOR_GOOD.search(f"{container_state(pod).get('waiting')} {problem.detail}"):
            return problem
        since = self._first_seen.setdefault(problem.summary, time.monotonic())
        return problem if time.monotonic() - since >= self._patience else None

    def story(self, pod: Object) -> str:
        return "\n".join(f"{e.get('reason')}: {e.get('message')}" for e in self._events(pod))

    def _on_its_node(self, pod: Object) -> Problem | None:
        """Until its volumes and network are there, the node speaks only through events."""
        events = self._events(pod)
        if any(each.get("reason") in ("Pulling", "Pulled") for each in events):
            return None
        troubles = [e.get("message", "") for e in events if e.get("reason") in _NODE_TROUBLES]
        if found := re.search(r'secret "(.+?)" not found', "\n".join(troubles)):
            return replace(missing_secret(pod["metadata"]["namespace"], found[1]), detail=found[0])
        if not troubles:
            return None
        return Problem(f"its node cannot set up {called(pod)}", troubles[-1], "Check the node.")

    def _room_is_coming(self, pod: Object, problem: Problem) -> bool:
        if dig(pod, "status", "nominatedNodeName"):
            return True
        if any(each.get("reason") in _NODE_IS_COMING for each in self._events(pod)):
            return True
        if re.search("Insufficient|Too many pods", problem.detail):
            with suppress(ApiError):  # dunnage's other pods end soon
                others = self._cluster.list("v1", "Pod", pod["metadata"]["namespace"], selector())
                return any(dig(each, "spec", "nodeName") and not has_ended(each) for each in others)
        return False

    def _events(self, pod: Object) -> list[Object]:
        metadata = pod["metadata"]
        with suppress(ApiError):
            about = f"involvedObject.uid={metadata['uid']}"
            return self._cluster.list("v1", "Event", metadata["namespace"], fields=about)
        return []
