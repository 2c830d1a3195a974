"""The images that rendered objects and a chart's annotations name."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from dunnage import disk
from dunnage.cluster.documents import Object, load_documents
from dunnage.cluster.objects import dig, group_kind, hook_events
from dunnage.definition.values import merge_values

_REFERENCE = re.compile(r"[A-Za-z0-9][\w.:-]*(/[a-z0-9._-]+)*(:\w[\w.-]*)?(@\w+:[0-9a-f]{32,})?")


def is_reference(text: str) -> bool:
    return bool(_REFERENCE.fullmatch(text))


def images_in(objects: Iterable[Object]) -> Iterator[Any]:
    """All that stands where an image's name does, but for Helm's tests."""
    for each in objects:
        if hook_events(each) != ["test"] and each["kind"] != "CustomResourceDefinition":
            yield from _in_object(each)


def _in_object(obj: Object) -> Iterator[Any]:
    if group_kind(obj) == ("source.toolkit.fluxcd.io", "OCIRepository"):
        name = str(dig(obj, "spec", "url")).removeprefix("oci://")
        if digest := dig(obj, "spec", "ref", "digest"):
            yield f"{name}@{digest}"
        elif tag := dig(obj, "spec", "ref", "tag"):
            yield f"{name}:{tag}"
    if group_kind(obj) != ("", "Secret"):
        yield from _under_image_keys(obj)


def _under_image_keys(value: Any) -> Iterator[Any]:
    """Operators' own kinds name images as pods do."""
    if isinstance(value, dict):
        yield dig(value, "image", "reference") or value.get("image")
        value = [item for key, item in value.items() if key not in ("labels", "matchLabels")]
    if isinstance(value, list):
        for item in value:
            yield from _under_image_keys(item)


def annotated_images(files: Mapping[str, bytes], values_files: Iterable[str]) -> Iterator[Any]:
    """What the chart and its subcharts list under `helm.sh/images`."""

    def read(path: str) -> Any:
        documents = load_documents(disk.decode(files.get(path, b"")), path)
        return documents[0] if documents else {}

    folders = [p.removesuffix("/Chart.yaml") for p in files if p.endswith("/Chart.yaml")]
    values = read(f"{min(folders, key=len)}/values.yaml")
    for text in values_files:
        for document in load_documents(text, "a values file"):
            values = merge_values(values, document)
    for folder in folders:
        if listed := dig(read(f"{folder}/Chart.yaml"), "annotations", "helm.sh/images"):
            given = dig(values, *folder.split("/")[2::2]) or {}
            own = merge_values(read(f"{folder}/values.yaml"), given)
            for entries in load_documents(str(listed), f"helm.sh/images in {folder}"):
                for entry in entries if isinstance(entries, list) else ():
                    condition = dig(entry, "condition")
                    if not condition or dig(own, *str(condition).split(".")) is True:
                        yield dig(entry, "image")
