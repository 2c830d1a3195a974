"""Every request that the controller makes about a Package. Each can be repeated without harm."""

from __future__ import annotations

import os
from contextlib import suppress
from datetime import UTC, datetime

from dunnage.cluster.api import ApiError
from dunnage.cluster.client import Cluster, Object
from dunnage.cluster.pods.namespace import KIT_ARCHITECTURE, registry_secret, runner_rbac
from dunnage.cluster.zarf.state import load_state
from dunnage.controller.manager import pods
from dunnage.controller.manager.pods import JobPod
from dunnage.controller.manager.status import PackageEvent
from dunnage.crd import names
from dunnage.crd.package import PackageResource, PackageStatus, PodRun
from dunnage.definition.pods import SERVICE_ACCOUNT

_LONGEST_EVENT = 1024
_MANAGER = {"fieldManager": names.CONTROLLER}


class Actor:
    """Sends the requests that carry out a `ReconcileDecision`."""

    def __init__(self, cluster: Cluster, image: str, policies: str = "") -> None:
        self._cluster, self._api, self._image = cluster, cluster.api, image
        self._policies = policies
        self._architecture = os.environ.get(KIT_ARCHITECTURE, "")

    def write_status(self, package: PackageResource, status: PackageStatus) -> str:
        """Write the status and return the new version. A stale Package gets a 409."""
        return self._change(package, "/status", "/status", status.written())

    def set_finalizer(self, package: PackageResource, wanted: bool) -> str:
        others = [each for each in package.metadata.finalizers if each != names.FINALIZER]
        return self._change(
            package, "", "/metadata/finalizers", others + [names.FINALIZER] * wanted
        )

    def package_uid(self, namespace: str, name: str) -> str | None:
        found = self._api.unless_missing("GET", names.packages_path(namespace, name))
        return found["metadata"]["uid"] if found else None

    def find_pod(self, namespace: str, name: str) -> JobPod | None:
        found = self._api.unless_missing("GET", _pod_path(namespace, name))
        return pods.read_pod(found) if found else None

    def make_pod(self, package: PackageResource, run: PodRun) -> PodRun:
        """Create the run's pod, gated. If another controller has just made it, use that one."""
        namespace = package.metadata.namespace
        manifest = pods.manifest_of(package, run, self._image, self._architecture, self._policies)
        self._prepare_namespace(namespace, package.spec.runner.service_account)
        try:
            made = self._api.json("POST", _pod_path(namespace), query=_MANAGER, body=manifest)
        except ApiError as error:
            if error.reason != "AlreadyExists":
                raise
            made = self._api.json("GET", _pod_path(namespace, manifest["metadata"]["name"]))
        metadata = made["metadata"]
        return run.model_copy(update={"pod": metadata["name"], "pod_uid": metadata["uid"]})

    def ungate(self, namespace: str, pod: JobPod) -> None:
        gates = [{"name": pods.GATE, "$patch": "delete"}]
        self._change_pod(namespace, pod, {}, spec={"schedulingGates": gates})

    def keep(self, package: PackageResource, pod: JobPod) -> None:
        metadata = package.metadata
        owner = {"apiVersion": names.API_VERSION, "kind": names.KIND, "controller": True}
        owner |= {"name": metadata.name, "uid": metadata.uid}
        self._release(metadata.namespace, pod, ownerReferences=[owner])

    def discard(self, namespace: str, pod: JobPod) -> None:
        if pod.held:
            self._release(namespace, pod)
        if not pod.deleted:
            only = {"preconditions": {"uid": pod.uid}}
            self._api.unless_missing("DELETE", _pod_path(namespace, pod.name), body=only)

    def tell(self, package: PackageResource, notice: PackageEvent) -> None:
        """Record an Event. A failure is ignored, since the status says the same."""
        metadata, now = package.metadata, datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        about = {"apiVersion": names.API_VERSION, "kind": names.KIND, "uid": metadata.uid}
        event = {
            "metadata": {"generateName": f"{metadata.name}-"},
            "involvedObject": about | {"name": metadata.name, "namespace": metadata.namespace},
            "type": "Warning" if notice.warning else "Normal",
            "reason": notice.reason,
            "message": notice.message[:_LONGEST_EVENT],
            "source": {"component": names.CONTROLLER},
            "reportingComponent": names.CONTROLLER,
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        }
        with suppress(ApiError):
            path = f"/api/v1/namespaces/{metadata.namespace}/events"
            self._api.request("POST", path, body=event, patient=False)

    def _prepare_namespace(self, namespace: str, account: str) -> None:
        """Create the runner's account and pull Secret. An existing account keeps its roles."""
        objects: list[Object] = []
        path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{account}"
        if account == SERVICE_ACCOUNT and not self._api.unless_missing("GET", path):
            objects += sorted(runner_rbac(namespace), key=lambda o: o["kind"] == "ServiceAccount")
        if state := load_state(self._cluster):
            objects.append(registry_secret(state, namespace))
        for each in objects:
            self._cluster.apply(each, force=True, manager="dunnage")

    def _change(self, package: PackageResource, subresource: str, place: str, value: object) -> str:
        metadata = package.metadata
        version = {"path": "/metadata/resourceVersion", "value": metadata.resource_version}
        changed = self._api.json(
            "PATCH",
            names.packages_path(metadata.namespace, metadata.name) + subresource,
            query=_MANAGER,
            body=[{"op": "replace"} | version, {"op": "add", "path": place, "value": value}],
            content_type="application/json-patch+json",
        )
        return str(changed["metadata"]["resourceVersion"])

    def _release(self, namespace: str, pod: JobPod, **metadata: object) -> None:
        dropped: Object = {"$deleteFromPrimitiveList/finalizers": [names.POD_FINALIZER]}
        self._change_pod(namespace, pod, dropped | metadata)

    def _change_pod(self, namespace: str, pod: JobPod, metadata: Object, **rest: object) -> None:
        """Patch a pod. Naming its UID protects any other pod of the same name."""
        self._api.unless_missing(
            "PATCH",
            _pod_path(namespace, pod.name),
            query=_MANAGER,
            body={"metadata": metadata | {"uid": pod.uid}} | rest,
            content_type="application/strategic-merge-patch+json",
        )


def _pod_path(namespace: str, name: str = "") -> str:
    return f"/api/v1/namespaces/{namespace}/pods" + (f"/{name}" if name else "")
