"""Reading Kubernetes objects that are plain dicts."""

from __future__ import annotations

from typing import Any

from dunnage.cluster.documents import Object, unshared

HOOK = "helm.sh/hook"
SOURCE = "postrenderer.helm.sh/postrender-filename"
"""Helm's note, to and from a post-renderer, of the template that an object came from."""

_TEMPLATE = ("spec", "template")
_POD_PATHS = {
    ("", "Pod"): (),
    ("", "ReplicationController"): _TEMPLATE,
    ("apps", "DaemonSet"): _TEMPLATE,
    ("apps", "Deployment"): _TEMPLATE,
    ("apps", "ReplicaSet"): _TEMPLATE,
    ("apps", "StatefulSet"): _TEMPLATE,
    ("batch", "Job"): _TEMPLATE,
    ("batch", "CronJob"): ("spec", "jobTemplate", *_TEMPLATE),
}


def name_of(obj: Object) -> str:
    return str(dig(obj, "metadata", "name") or "")


def namespace_of(obj: Object) -> str:
    return str(dig(obj, "metadata", "namespace") or "")


def uid_of(obj: Object | None) -> Any:
    return dig(obj, "metadata", "uid")


def version_of(obj: Object) -> Any:
    return dig(obj, "metadata", "resourceVersion")


def label(obj: Object | None, key: str) -> Any:
    return dig(obj, "metadata", "labels", key)


def annotation(obj: Object | None, key: str) -> Any:
    return dig(obj, "metadata", "annotations", key)


def without_source(obj: Object) -> Object:
    """Return a copy without Helm's source annotation, as the cluster will get it."""
    copy: Object = unshared(obj)
    notes = mapping_at(copy, "metadata", "annotations")
    notes.pop(SOURCE, None)
    if not notes:
        del copy["metadata"]["annotations"]
    return copy


def group_kind(obj: Object) -> tuple[str, str]:
    return str(obj["apiVersion"]).rpartition("/")[0], str(obj["kind"])


def is_definition(obj: Object) -> bool:
    return group_kind(obj) == ("apiextensions.k8s.io", "CustomResourceDefinition")


def is_kept(obj: Object | None) -> bool:
    """Whether Helm leaves the object in the cluster when it is removed from the release."""
    return str(annotation(obj, "helm.sh/resource-policy")).strip().lower() == "keep"


def hook_events(obj: Object) -> list[str]:
    return [each.strip().lower() for each in str(annotation(obj, HOOK) or "").split(",")]


def pod_of(obj: Object) -> Object | None:
    """Return the object if it is a Pod, or the pod template if it is a workload."""
    path = _POD_PATHS.get(group_kind(obj))
    pod = None if path is None else dig(obj, *path)
    return pod if isinstance(dig(pod, "spec"), dict) else None


def dig(value: Any, *path: str) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def mapping_at(value: dict[str, Any], *path: str) -> dict[str, Any]:
    """Return the mapping at `path`, creating it if it is missing."""
    for key in path:
        if not isinstance(value.get(key), dict):
            value[key] = {}
        value = value[key]
    return value


def list_at(value: Any, *path: str) -> list[Any]:
    found = dig(value, *path)
    return found if isinstance(found, list) else []
