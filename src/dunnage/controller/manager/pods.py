"""A Package's pod: its manifest, and the few fields of it that the controller caches.

A pod is made with a scheduling gate, which is lifted only once the Package's status names its UID.
So a controller that acts on an old view can make a pod, but never one that runs.
"""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime

from dunnage.cluster.client import Object
from dunnage.cluster.objects import dig, list_at
from dunnage.cluster.pods.diagnose import has_ended, has_started
from dunnage.cluster.pods.spec import PodOrder, on_architecture, pod_manifest
from dunnage.crd import names
from dunnage.crd.package import PackageResource, PodRun
from dunnage.crd.protocol import JobRequest

GATE = f"{names.GROUP}/claimed"
_RUN, _PACKAGE_UID = f"{names.GROUP}/run", f"{names.GROUP}/package-uid"
SELECTOR = f"app.kubernetes.io/managed-by=dunnage,{names.PACKAGE_LABEL}"


@dataclass(frozen=True, slots=True)
class JobPod:
    seen: Object
    """Only what a diagnosis reads."""
    name: str
    uid: str
    package_uid: str
    run: PodRun
    created: datetime
    gated: bool
    held: bool
    """It has the finalizer."""
    deleted: bool

    @property
    def started(self) -> bool:
        return has_started(self.seen)

    @property
    def ended(self) -> bool:
        """Whether it has ended, or was deleted before it had a node, which no kubelet reports."""
        return has_ended(self.seen) or (self.deleted and not self.seen["spec"].get("nodeName"))


def read_pod(whole: Object) -> JobPod | None:
    """Reduce a Pod to what is cached, or return None if no controller made it."""
    metadata, spec, status = whole["metadata"], whole["spec"], whole.get("status") or {}
    try:
        run = PodRun.model_validate_json(metadata["annotations"][_RUN])
        package_uid = metadata["annotations"][_PACKAGE_UID]
    except (KeyError, ValueError):
        return None
    containers = {
        key: [_only(each, "name", "state") for each in list_at(status, key)]
        for key in ("containerStatuses", "initContainerStatuses")
    }
    conditions = [
        each
        for each in list_at(status, "conditions")
        if each["type"] in ("PodScheduled", "DisruptionTarget")
    ]
    seen = {
        "metadata": _only(metadata, "name", "namespace", "deletionTimestamp"),
        "spec": _only(spec, "nodeName", "activeDeadlineSeconds")
        | {"containers": [_only(spec["containers"][0], "image", "resources")]},
        "status": _only(status, "phase", "reason", "message")
        | containers
        | {"conditions": conditions},
    }
    return JobPod(
        seen=seen,
        name=metadata["name"],
        uid=metadata["uid"],
        package_uid=package_uid,
        run=run.model_copy(update={"pod": metadata["name"], "pod_uid": metadata["uid"]}),
        created=datetime.fromisoformat(metadata["creationTimestamp"]),
        gated=any(dig(each, "name") == GATE for each in list_at(spec, "schedulingGates")),
        held=names.POD_FINALIZER in list_at(metadata, "finalizers"),
        deleted="deletionTimestamp" in metadata,
    )


def manifest_of(
    package: PackageResource, run: PodRun, image: str, architecture: str = "", policies: str = ""
) -> Object:
    """Build a run's Pod. It has no owner yet, or deleting the Package would stop it."""
    metadata, spec = package.metadata, package.spec
    request = JobRequest(
        name=metadata.name,
        namespace=metadata.namespace,
        uid=metadata.uid,
        spec=spec,
        purpose=run.purpose,
        approved=run.approved,
        requested_at=metadata.annotations.get(names.REQUESTED_AT) or package.status.handled_request,
    )
    asked = request.encoded()
    order = PodOrder(
        package=metadata.name,
        purpose=run.purpose,
        suffix=f"{run.number} {run.generation} {image} {asked}{policies}",
        arguments=("controller", "job", *[f"--policies={policies}"] * bool(policies)),
        env={names.REQUEST_VARIABLE: asked},
        labels={names.PACKAGE_LABEL: metadata.name},
        annotations={_RUN: run.model_dump_json(exclude_none=True), _PACKAGE_UID: metadata.uid},
        programs=run.programs or "",
        pull_secret=spec.source.secret_ref.name if run.programs and spec.source.secret_ref else "",
    )
    settings = on_architecture(spec.runner.placed(metadata.namespace, image), architecture)
    manifest = pod_manifest(order, settings)
    manifest["metadata"]["finalizers"] = [names.POD_FINALIZER]
    manifest["spec"]["schedulingGates"] = [{"name": GATE}]
    return manifest


def _only(mapping: Object, *keys: str) -> Object:
    return {key: mapping[key] for key in keys if key in mapping}
