"""Rewriting a pod's images to the cluster's registry."""

from __future__ import annotations

from collections.abc import Iterator

from dunnage.cluster.client import Object
from dunnage.cluster.objects import dig, list_at, mapping_at
from dunnage.cluster.zarf.rewrites import rewrite_image
from dunnage.webhook.names import MARK, PATCHED, REGISTRY_SECRET

_ORIGINAL = "zarf.dev/original-"
# Istio's injector puts its proxy in place of this word, and of no other.
_PLACEHOLDER = "auto"


def is_patched(obj: Object | None) -> bool:
    return bool(dig(obj, "metadata", "labels", MARK) == PATCHED)


def mark_patched(obj: Object) -> None:
    mapping_at(obj, "metadata", "labels")[MARK] = PATCHED


def rewrite_pod(pod: Object, registry: str) -> None:
    """Rewrite a pod, or a pod template, that nothing has rewritten yet."""
    for user, holder, key in _image_fields(pod):
        _rewrite(pod, user, holder, key, registry)
    pod["spec"]["imagePullSecrets"] = [{"name": REGISTRY_SECRET}]
    mark_patched(pod)  # Zarf's agent then leaves it alone


def admit_pod(pod: Object, old: Object | None, registry: str, *, debugged: bool = False) -> None:
    """Rewrite a new or changed pod. `debugged` means that an ephemeral container is added."""
    if old is None and not is_patched(pod):
        rewrite_pod(pod, registry)
    elif debugged or _was_rewritten(old or pod):
        # A sidecar has been injected since, or an image is being changed. What already runs stays,
        # because a new name would restart it.
        running = {user: holder[key] for user, holder, key in _image_fields(old or {})}
        for user, holder, key in _image_fields(pod):
            image = holder[key]
            if image != running.get(user) and rewrite_image(registry, image) != image:
                _rewrite(pod, user, holder, key, registry)


def _was_rewritten(pod: Object) -> bool:
    """Whether the images were rewritten. The label alone is an author's opt-out."""
    notes = dig(pod, "metadata", "annotations") or ()
    return is_patched(pod) and any(each.startswith(_ORIGINAL) for each in notes)


def _rewrite(pod: Object, user: str, holder: Object, key: str, registry: str) -> None:
    note = "zarf.dev/" + f"original-{user}"[:63].rstrip("-")
    mapping_at(pod, "metadata", "annotations")[note] = holder[key]
    if holder[key] != _PLACEHOLDER:
        holder[key] = rewrite_image(registry, holder[key])


def _image_fields(pod: Object) -> Iterator[tuple[str, Object, str]]:
    """For each image of a pod: what uses it, and the mapping and key that hold it."""
    for key in ("initContainers", "containers", "ephemeralContainers"):
        for container in list_at(pod, "spec", key):
            if isinstance(dig(container, "image"), str):
                yield f"image-{container.get('name')}", container, "image"
    for volume in list_at(pod, "spec", "volumes"):
        if isinstance(dig(volume, "image", "reference"), str):
            yield f"volume-{volume.get('name')}", volume["image"], "reference"
