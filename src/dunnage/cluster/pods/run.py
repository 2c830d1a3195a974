"""Creating a pod, waiting for it and deleting it, through outages of the API server."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TypeVar

from dunnage.cluster.api import ApiUnavailable, ignoring
from dunnage.cluster.client import ApiError, Cluster, Object
from dunnage.cluster.objects import dig
from dunnage.cluster.pods.diagnose import (
    Ending,
    StartWatcher,
    called,
    check_secrets,
    has_ended,
    has_started,
    how_it_ended,
    refusal,
)
from dunnage.cluster.pods.spec import PodOrder, pod_manifest, selector
from dunnage.definition.pods import PodSettings
from dunnage.errors import DunnageError, Problem
from dunnage.events import Emit, Note
from dunnage.process.retry import poll, retry, within
from dunnage.process.stop import Stop

T = TypeVar("T")
_OUTAGE_SECONDS = 120
_STOPPING_SECONDS = 60
"""The extra time that the kubelet may take, beyond a pod's own limits."""


def start(cluster: Cluster, order: PodOrder, settings: PodSettings, stop: Stop) -> Object:
    """Create the pod and return it once it runs or has ended. Delete it if it cannot start."""
    retry_api(partial(check_secrets, cluster, order, settings), stop)
    return wait_for_start(cluster, retry_api(partial(create, cluster, order, settings), stop), stop)


def create(cluster: Cluster, order: PodOrder, settings: PodSettings) -> Object:
    """Create the pod without waiting, or return it if it exists already."""
    path = f"/api/v1/namespaces/{settings.namespace}/pods"
    try:
        return cluster.api.json("POST", path, body=pod_manifest(order, settings))
    except ApiUnavailable:
        raise
    except ApiError as error:
        # A request that was repeated meets its own pod, or the quota that it has used up.
        with suppress(ApiError):
            return cluster.api.json("GET", f"{path}/{order.name}")
        raise DunnageError.of([refusal(error, settings)]) from error


def wait_for_start(cluster: Cluster, pod: Object, stop: Stop, *, patience: float = 15) -> Object:
    """Wait until it starts, or else delete it. An obstacle has `patience` seconds to pass."""
    watcher, limit = StartWatcher(cluster, patience), pod["spec"]["activeDeadlineSeconds"]
    try:
        for _ in poll(limit, stop):
            if (found := retry_api(partial(get_pod, cluster, pod), stop)) is None:
                raise DunnageError(f"{called(pod)} was deleted before it started")
            if has_started(found):
                return found
            if problem := watcher.fatal_problem(found):
                raise DunnageError.of([problem])
        summary = f"{called(pod)} did not start within {limit} s"
        late = Problem(summary, watcher.event_log(pod), "Check its node, and retry.")
        raise DunnageError.of([late])
    except DunnageError:
        with suppress(ApiError):
            remove(cluster, pod)
        raise


def wait_for_end(cluster: Cluster, pod: Object, stop: Stop) -> Ending:
    for _ in poll(max_lifetime(pod), stop):
        found = retry_api(partial(get_pod, cluster, pod), stop, max_lifetime(pod))
        if ending := how_it_ended(pod := found or pod, gone=found is None):
            return ending
    raise overdue(pod)


def wait_for_earlier(
    cluster: Cluster,
    order: PodOrder,
    settings: PodSettings,
    stop: Stop,
    emit: Emit = lambda _: None,
) -> None:
    """Wait until no other pod of the component runs, and delete those that have ended."""
    namespace, alike = settings.namespace, selector(order.package, order.component)
    living: list[Object] = []
    for _ in poll(settings.cleanup_wait_seconds, stop):
        listed = retry_api(partial(cluster.list, "v1", "Pod", namespace, alike), stop)
        earlier = [each for each in listed if each["metadata"]["name"] != order.name]
        for each in filter(has_ended, earlier):
            retry_api(partial(remove, cluster, each), stop)
        told, living = bool(living), [each for each in earlier if not has_ended(each)]
        if not living:
            return
        if not told:
            emit(Note(text=f"waiting for {called(living[0])}, of an earlier run"))
    name = living[0]["metadata"]["name"]
    raise DunnageError(
        f"{called(living[0])}, of an earlier run, has not ended "
        f"after {settings.cleanup_wait_seconds} s",
        remedy=f"Wait for it, or stop it with `kubectl delete pod {name} --namespace {namespace}`. "
        "Never add --force: it needs the time to save its state.",
    )


def remove(cluster: Cluster, pod: Object) -> None:
    """Delete a pod without waiting. A running one is interrupted, and has its grace period."""
    body = {"preconditions": {"uid": pod["metadata"]["uid"]}}
    with ignoring("NotFound", "Conflict"):
        cluster.api.request("DELETE", path_of(pod), body=body)


def get_pod(cluster: Cluster, pod: Object) -> Object | None:
    """Get the pod's current state, or None if it is gone, even if another has its name."""
    found = cluster.api.unless_deleted("GET", path_of(pod), patient=False)
    return found if dig(found, "metadata", "uid") == pod["metadata"]["uid"] else None


def retry_api(request: Callable[[], T], stop: Stop, seconds: float = _OUTAGE_SECONDS) -> T:
    return retry(request, within(seconds, every=1), stop)


def path_of(pod: Object) -> str:
    return f"/api/v1/namespaces/{pod['metadata']['namespace']}/pods/{pod['metadata']['name']}"


def max_lifetime(pod: Object) -> int:
    limits = ("activeDeadlineSeconds", "terminationGracePeriodSeconds")
    return _STOPPING_SECONDS + sum(dig(pod, "spec", each) or 0 for each in limits)


def overdue(pod: Object, detail: str = "") -> DunnageError:
    return DunnageError(
        f"{called(pod)} has not been seen to end, though its time is up",
        detail=detail,
        remedy="Check the cluster and the pod's node. The pod holds the lock until it has ended.",
    )
