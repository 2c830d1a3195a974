"""Reading Kubernetes objects that are plain dicts."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from dunnage.kinds.helm.documents import Object, unshared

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


def dig(value: Any, *path: str) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def mapping_at(value: Object, *path: str) -> Object:
    """Made where it is missing."""
    for key in path:
        if not isinstance(value.get(key), dict):
            value[key] = {}
        value = value[key]
    return value


def name_of(obj: Object) -> str:
    return str(dig(obj, "metadata", "name") or "")


def namespace_of(obj: Object) -> str:
    return str(dig(obj, "metadata", "namespace") or "")


def label(obj: Object | None, key: str) -> Any:
    return dig(obj, "metadata", "labels", key)


def annotation(obj: Object | None, key: str) -> Any:
    return dig(obj, "metadata", "annotations", key)


def without_source(obj: Object) -> Object:
    """A copy, as the cluster will get it."""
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
    """Helm leaves it in the cluster when it leaves the release."""
    return bool(annotation(obj, "helm.sh/resource-policy") == "keep")


def hook_events(obj: Object) -> list[str]:
    return [each.strip().lower() for each in str(annotation(obj, HOOK) or "").split(",")]


def pod_of(obj: Object) -> Object | None:
    """The pod that it is, or the template of the pods that it makes."""
    path = _POD_PATHS.get(group_kind(obj))
    pod = None if path is None else dig(obj, *path)
    return pod if isinstance(dig(pod, "spec"), dict) else None


def image_fields(pod: Object) -> Iterator[tuple[str, Object, str]]:
    """For each image of a pod: what uses it, and the mapping and key that hold it."""
    for key in ("initContainers", "containers", "ephemeralContainers"):
        for container in _listed(pod["spec"].get(key)):
            if isinstance(dig(container, "image"), str):
                yield f"image-{container.get('name')}", container, "image"
    for volume in _listed(pod["spec"].get("volumes")):
        if isinstance(dig(volume, "image", "reference"), str):
            yield f"volume-{volume.get('name')}", volume["image"], "reference"


def _listed(value: Any) -> Iterable[Any]:
    return value if isinstance(value, list) else ()
