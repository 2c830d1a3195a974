"""The seed (Zarf's injector): a temporary registry, run in an image that a node already has."""

from __future__ import annotations

import secrets
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from dunnage.cluster.client import ApiError, Cluster, Object
from dunnage.cluster.websocket import execute
from dunnage.cluster.zarf.state import NAMESPACE
from dunnage.cluster_init.registry.extract_binary import PortableBinary
from dunnage.cluster_init.registry.manifests import (
    DATA,
    ROLE,
    RegistryManifests,
    encoded,
    named,
    pod_labels,
)
from dunnage.cluster_init.registry.wait import CannotStart, Pods, is_running
from dunnage.cluster_init.storage import usable_nodes
from dunnage.errors import DunnageError
from dunnage.events import Emit, Note
from dunnage.oci.tiny_programs import tiny_program

_NAME = "dunnage-seed"
_TOOLS, _FOLDER = "/dunnage-tools", "/dunnage-seed"
_COMPLETE = "complete"
_MOST_TRIES = 6
_CHUNK = 256 * 1024
_WHAT = "the seed registry's pod"


@contextmanager
def seed_registry(
    design: RegistryManifests, program: PortableBinary, pods: Pods, emit: Emit
) -> Iterator[None]:
    """Run an empty registry behind the real one's Service, with the same logins."""
    cluster = pods.cluster
    require_permission(cluster, "exec", "to copy the registry's program into a pod")
    offers = borrowable(cluster, design.architecture)
    tools = {n: encoded(tiny_program(n, design.architecture)) for n in ("receive", "launch")}
    try:
        holder = named("v1", "ConfigMap", _NAME, "seed") | {"binaryData": tools}
        cluster.apply(holder, force=True, manager="dunnage")
        pod = _start(design, program, offers, pods, emit)
        name = pod["metadata"]["name"]
        for file, data in (program.files | {_COMPLETE: b""}).items():
            command = [f"{_TOOLS}/receive", f"{_FOLDER}/{file}"]
            stdin = _sized(data)
            execute(cluster, NAMESPACE, name, "push", command, stdin=stdin, check=pods.stop.check)
        pods.wait(_WHAT, pod)
        yield
    except BaseException:
        with suppress(ApiError):  # the first error says more, and the next run clears up
            clear_seed(cluster)
        raise
    clear_seed(cluster)


def seed_objects(cluster: Cluster) -> list[Object]:
    """List the seed's objects. Outside `seed_registry`, a killed run has left them."""
    kinds = ("Pod", "ConfigMap")
    found = (obj for kind in kinds for obj in cluster.list("v1", kind, NAMESPACE, f"{ROLE}=seed"))
    return [obj for obj in found if "deletionTimestamp" not in obj["metadata"]]


def clear_seed(cluster: Cluster) -> None:
    for obj in seed_objects(cluster):
        cluster.delete("v1", obj["kind"], obj["metadata"]["name"], NAMESPACE)


def require_permission(cluster: Cluster, subresource: str, purpose: str) -> None:
    """Raise unless the user may `get` the pod subresource, as a websocket needs."""
    asked = {"namespace": NAMESPACE, "verb": "get", "resource": "pods", "subresource": subresource}
    path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
    answer = cluster.api.json("POST", path, body={"spec": {"resourceAttributes": asked}})
    if not answer["status"].get("allowed"):
        raise DunnageError(
            f"you may not use pods/{subresource} in the namespace {NAMESPACE}",
            detail=f"dunnage needs it {purpose}.",
            remedy="Ask for `get` and `create` on it, or use an external registry.",
        )


def borrowable(cluster: Cluster, architecture: str) -> list[tuple[str, str]]:
    """List nodes with an image that they have, the surest first. Any image will do."""
    nodes = {node["metadata"]["name"]: node for node in usable_nodes(cluster, architecture)}
    running = []
    with suppress(ApiError):  # the nodes' own lists may do
        running = cluster.list("v1", "Pod", fields="status.phase=Running")
    # A kubelet may keep an image that was pulled with a login from pods that lack it.
    public: list[tuple[str, str]] = []
    private: list[tuple[str, str]] = []
    for spec in (pod["spec"] for pod in running if pod["spec"].get("nodeName") in nodes):
        offers = private if spec.get("imagePullSecrets") else public
        offers += [(spec["nodeName"], each["image"]) for each in spec["containers"]]
    listed = sorted(
        (image.get("sizeBytes", 0), name, min(image["names"], key=len))
        for name, node in nodes.items()
        for image in node["status"].get("images", ())
        if image.get("names")
    )
    ranked = [*list(dict.fromkeys(public))[: _MOST_TRIES // 2], *(each[1:] for each in listed)]
    if found := list(dict.fromkeys([*ranked, *public, *private]))[:_MOST_TRIES]:
        return found
    raise DunnageError(
        "no node has an image to borrow for the seed registry",
        detail=f"No pod runs on {', '.join(nodes)}, and no image is listed there.",
        remedy="Load any image on one of them, even `pause`, or use an external registry.",
    )


def _start(
    design: RegistryManifests,
    program: PortableBinary,
    offers: list[tuple[str, str]],
    pods: Pods,
    emit: Emit,
) -> Object:
    failures = []
    for node, image in offers:
        emit(Note(text=f"starting a seed registry in {image}, borrowed from the node {node}"))
        pod = _pod(design, program, node, image, pods.timeout)
        pods.create(_WHAT, pod)
        try:
            pods.wait(_WHAT, pod, until=is_running)
        except CannotStart as error:
            failures.append(f"{image} on {node}: {error.problems[0].detail}")
            pods.cluster.delete("v1", "Pod", pod["metadata"]["name"], NAMESPACE)
        else:
            return pod
    raise DunnageError(
        "the seed registry starts in none of the images that it borrowed",
        detail="\n".join(failures),
        remedy="Fix the cause and retry, or use an external registry.",
    )


def _pod(
    design: RegistryManifests, program: PortableBinary, node: str, image: str, timeout: float
) -> Object:
    folders = {"tools": _TOOLS, "program": _FOLDER, "data": DATA}
    volumes: list[Object] = [{"name": name, "emptyDir": {}} for name in ("program", "data")]
    volumes.append({"name": "tools", "configMap": {"name": _NAME, "defaultMode": 0o555}})
    launch = [f"{_TOOLS}/launch", f"{_FOLDER}/{_COMPLETE}", *program.command(_FOLDER)]
    spec = design.serving_pod(
        launch, volumes, [{"name": k, "mountPath": v} for k, v in folders.items()]
    )
    spec |= {"nodeName": node, "restartPolicy": "Never", "terminationGracePeriodSeconds": 1}
    # If dunnage is killed, the seed must not go on answering in the registry's place.
    spec["activeDeadlineSeconds"] = int(3 * timeout) + 1
    for container in spec["containers"]:
        container |= {"image": image, "imagePullPolicy": "Never"}
    pod = named("v1", "Pod", f"{_NAME}-{secrets.token_hex(3)}")
    pod["metadata"]["labels"] = pod_labels("seed")
    return pod | {"spec": spec}


def _sized(data: bytes) -> Iterator[bytes]:
    yield struct.pack("<Q", len(data))
    for start in range(0, len(data), _CHUNK):
        yield data[start : start + _CHUNK]
