"""The images that a chart or a manifest uses, found by rendering it with no cluster."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from dunnage import disk
from dunnage.cluster.documents import Object, load_documents, load_objects
from dunnage.cluster.objects import dig, group_kind, hook_events
from dunnage.definition.values import merge_values
from dunnage.errors import Problem
from dunnage.events import Warned
from dunnage.kinds.helm.chart import ChartRecipe, read_recipe
from dunnage.kinds.helm.cli import open_helm
from dunnage.kinds.helm.patches import patched
from dunnage.kinds.helm.settings import Chart, Manifest
from dunnage.protocol.steps import Run
from dunnage.templating.templater import Templater

_ZARF_REGISTRY = "127.0.0.1:31999"
_REFERENCE = re.compile(r"[A-Za-z0-9][\w.:-]*(/[a-z0-9._-]+)*(:\w[\w.-]*)?(@\w+:[0-9a-f]{32,})?")


def images_of(entry: Chart | Manifest, run: Run, kube_version: str | None) -> set[str]:
    templater = Templater(run, {"ZARF_REGISTRY": _ZARF_REGISTRY})
    recipe = read_recipe(entry, run, templater)
    found: list[Any] = []
    if isinstance(recipe, ChartRecipe):
        flags = [f"--namespace={entry.namespace}", "--include-crds"]
        flags += [f"--kube-version={kube_version}"] if kube_version else []
        with open_helm(run, None) as helm:
            command = ["template", recipe.entry.release, *recipe.arguments(helm), *flags]
            text, crds = helm.render(command, f"cannot render the chart {recipe.entry.name}")
        objects = [*load_objects(crds, "the chart's crds"), *recipe.objects_in(text, templater)]
        found += annotated_images(recipe.files, recipe.values)
    else:
        objects = recipe.objects
    # With no cluster, a chart may leave out an object that a patch is for.
    after = patched(run, objects, recipe.patches, entry.namespace or "default", must_match=False)
    found += images_in(filter(None, after))
    texts = {each for each in found if isinstance(each, str)}
    for text in sorted(each for each in texts if "###" in each or each.endswith(":")):
        summary = f"{entry.name} uses the image {text}, which lacks a value"
        remedy = "Give its variable with --deploy-set-variables."
        run.emit(Warned(problem=Problem(summary, remedy=remedy, severity="warning")))
    return set(filter(is_reference, texts))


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
