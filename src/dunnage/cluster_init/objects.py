"""Comparing init's objects with the cluster's, and applying them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from dunnage.cluster.client import ApiError, Cluster, Object, address_of, describe
from dunnage.cluster.kstatus import health_of
from dunnage.cluster.names import ARCHITECTURE
from dunnage.cluster.objects import dig
from dunnage.cluster.pod_failures import explain_pods
from dunnage.cluster.wait import NotReady, live, wait_ready
from dunnage.errors import DunnageError
from dunnage.process.redaction import MASK
from dunnage.process.stop import Stop
from dunnage.protocol.changes import Action, AttributeChange, Change
from dunnage.protocol.object_diff import differing


def select_architecture(cluster: Cluster, deployment: Object, architecture: str) -> str:
    """Keep a Deployment to the nodes that can run its image, and return their processor.

    One that runs this image already keeps what it selects, so that its pods are not replaced.
    """
    pod = deployment["spec"]["template"]["spec"]
    running = dig(cluster.get(*address_of(deployment)), "spec", "template", "spec")
    if running and running["containers"][0]["image"] == pod["containers"][0]["image"]:
        architecture = dig(running, "nodeSelector", ARCHITECTURE) or ""
    if architecture:
        pod["nodeSelector"] = {"kubernetes.io/os": "linux", ARCHITECTURE: architecture}
    return architecture


def change_to(obj: Object, action: Action, **more: Any) -> Change:
    return Change(address=describe(obj), type=obj["kind"], action=action, **more)


def changes_of(cluster: Cluster, objects: Iterable[Object]) -> list[Change]:
    return [change for obj in objects if (change := _compare(cluster, obj))]


def attribute_changes(
    after: Any, before: Any, secret: Sequence[str]
) -> tuple[AttributeChange, ...]:
    """List the fields that differ, masking those whose path has a word of `secret`."""
    found = []
    for each in differing(after, before):
        hidden = any(word in str(each).lower() for word in secret)
        was, now = (MASK if hidden and v is not None else v for v in (each.found, each.wanted))
        found.append(AttributeChange(path=str(each), before=was, after=now, sensitive=hidden))
    return tuple(found)


def _compare(cluster: Cluster, obj: Object) -> Change | None:
    if not (found := live(cluster, obj)):
        return change_to(obj, "create")
    try:
        # Under a manager of its own, so that what an installer adds later is not seen as removed.
        after = cluster.apply(obj, dry_run=True, force=True, manager="dunnage-plan")
    except ApiError as error:
        if error.status != 422:
            raise
        return change_to(obj, "update", reason="it differs in a way that cannot be merged")
    secret = ["data"] if obj["kind"] == "Secret" else []
    if attributes := attribute_changes(_content(after), _content(found), secret):
        return change_to(obj, "update", attributes=attributes)
    if obj["kind"] == "Deployment" and not (health := health_of(found)).ready:
        return change_to(obj, "update", reason=f"it is not ready: {health.reason}")
    return None


def _content(obj: Object) -> Object:
    metadata = {key: obj["metadata"].get(key, {}) for key in ("labels", "annotations")}
    return obj | {"metadata": metadata, "status": {}}


def apply_all(cluster: Cluster, objects: Sequence[Object], timeout: float, stop: Stop) -> None:
    """Apply the objects, and wait until the Deployments among them are ready."""
    for obj in objects:
        cluster.apply(obj, force=True, manager="dunnage")
    workloads = [obj for obj in objects if obj["kind"] == "Deployment"]
    try:
        wait_ready(cluster, workloads, timeout=timeout, stop=stop)
    except NotReady as error:
        raise DunnageError(
            error.problems[0].summary,
            detail=explain_pods(cluster, "", error.objects) or error.problems[0].detail,
            remedy="Fix that and run the command again, which resumes from here.",
        ) from error
