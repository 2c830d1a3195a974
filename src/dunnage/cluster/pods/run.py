"""Making a pod, waiting for it, and taking it away. All of it outlasts an outage of the API."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TypeVar

from dunnage.cluster.api import ApiUnavailable, ignoring
from dunnage.cluster.client import ApiError, Cluster, Object
from dunnage.cluster.pods.diagnose import Ending, called, has_ended, has_started, how_it_ended
from dunnage.cluster.pods.manifest import pod_manifest
from dunnage.cluster.pods.spec import PodOrder, selector
from dunnage.cluster.pods.start_failures import Obstacles, check_secrets, refusal
from dunnage.cluster.unstructured import dig
from dunnage.definition.pods import PodSettings
from dunnage.errors import DunnageError, Problem
from dunnage.events import Emit, Note
from dunnage.process.retry import poll, retry, within
from dunnage.process.stop import Stop

T = TypeVar("T")
_OUTAGE_SECONDS = 120
_STOPPING_SECONDS = 60
"""What a node may take beyond a pod's own limits."""


def start(cluster: Cluster, order: PodOrder, settings: PodSettings, stop: Stop) -> Object:
    """The pod, once it runs or has ended. One that cannot start is removed again."""
    outlasting(partial(check_secrets, cluster, order, settings), stop)
    return wait_for_start(
        cluster, outlasting(partial(create, cluster, order, settings), stop), stop
    )


def create(cluster: Cluster, order: PodOrder, settings: PodSettings) -> Object:
    """It does not wait. If the order's pod is there already, that is the result."""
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
    """`patience` is for what may cure itself. The pod is removed on any failure or interrupt."""
    obstacles, limit = Obstacles(cluster, patience), pod["spec"]["activeDeadlineSeconds"]
    try:
        for _ in poll(limit, stop):
            if (found := outlasting(partial(look, cluster, pod), stop)) is None:
                raise DunnageError(f"{called(pod)} was deleted before it started")
            if has_started(found):
                return found
            if problem := obstacles.lasting(found):
                raise DunnageError.of([problem])
        summary = f"{called(pod)} did not start within {limit} s"
        late = Problem(summary, obstacles.story(pod), "Check its node, and retry.")
        raise DunnageError.of([late])
    except DunnageError:
        with suppress(ApiError):
            remove(cluster, pod)
        raise


def wait_for_end(cluster: Cluster, pod: Object, stop: Stop) -> Ending:
    for _ in poll(longest_life(pod), stop):
        found = outlasting(partial(look, cluster, pod), stop, longest_life(pod))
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
    """Until no other pod of the order's component runs. Those that have ended are removed."""
    namespace, alike = settings.namespace, selector(order.package, order.component)
    living: list[Object] = []
    for _ in poll(settings.cleanup_wait_seconds, stop):
        listed = outlasting(partial(cluster.list, "v1", "Pod", namespace, alike), stop)
        earlier = [each for each in listed if each["metadata"]["name"] != order.name]
        for each in filter(has_ended, earlier):
            outlasting(partial(remove, cluster, each), stop)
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
    """It does not wait. A running pod is interrupted, and has its whole grace period."""
    body = {"preconditions": {"uid": pod["metadata"]["uid"]}}
    with ignoring("NotFound", "Conflict"):
        cluster.api.request("DELETE", path_of(pod), body=body)


def look(cluster: Cluster, pod: Object) -> Object | None:
    """As it is now. None if it is gone, even if another has its name."""
    found = cluster.api.unless_deleted("GET", path_of(pod), patient=False)
    return found if dig(found, "metadata", "uid") == pod["metadata"]["uid"] else None


def outlasting(request: Callable[[], T], stop: Stop, seconds: float = _OUTAGE_SECONDS) -> T:
    return retry(request, within(seconds, every=1), stop)


def path_of(pod: Object) -> str:
    return f"/api/v1/namespaces/{pod['metadata']['namespace']}/pods/{pod['metadata']['name']}"


def longest_life(pod: Object) -> int:
    limits = ("activeDeadlineSeconds", "terminationGracePeriodSeconds")
    return _STOPPING_SECONDS + sum(dig(pod, "spec", each) or 0 for each in limits)


def overdue(pod: Object, detail: str = "") -> DunnageError:
    return DunnageError(
        f"{called(pod)} has not been seen to end, though its time is up",
        detail=detail,
        remedy="Check the cluster and the pod's node. The pod holds the lock until it has ended.",
    )
