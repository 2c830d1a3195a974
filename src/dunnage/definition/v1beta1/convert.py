"""Rewriting a resolved v1beta1 package as v1alpha1. Each value keeps the line that it came from."""

from __future__ import annotations

import re

from dunnage.definition.located_tree import LocatedTree
from dunnage.definition.migrations import actions_of
from dunnage.definition.v1beta1.models import CHART_SOURCES
from dunnage.errors import DunnageError

_ANNOTATED = ("url", "image", "authors", "documentation", "source", "vendor")
_COMPONENT = {
    "target.os": "only.localOS",
    "selector.architecture": "only.cluster.architecture",
    "selector.flavor": "only.flavor",
    "repositories": "repos",
}
_MANIFEST = {
    "kustomize.files": "kustomizations",
    "kustomize.allowAnyDirectory": "kustomizeAllowAnyDirectory",
    "kustomize.enablePlugins": "enableKustomizePlugins",
    "skipWait": "noWait",
    "enableTemplating": "template",
}
_CHART = {
    "helmRepository.url": "url",
    "helmRepository.name": "repoName",
    "helmRepository.version": "version",
    "oci.url": "url",
    "oci.ref.tag": "version",
    "git.url": "url",
    "git.path": "gitPath",
    "git.ref.tag": "version",
    "git.ref.commit": "version",
    "local.path": "localPath",
    "skipWait": "noWait",
}
_FILE = {"checksum": "shasum", "destination": "target", "enableTemplating": "template"}
_ACTION = {"silent": "mute", "retries": "maxRetries", "enableTemplating": "template"}
# An @ before the first slash of the path ends a user's name.
_WRITTEN_REF = re.compile(r"(://[^/]*/[^@]*)@[^@]*$")


def to_v1alpha1(package: LocatedTree) -> None:
    """Convert in place."""
    package.entries["apiVersion"].value = "zarf.dev/v1alpha1"
    metadata = package.entries["metadata"]
    _negate(metadata, "preventNamespaceOverride", "allowNamespaceOverride")
    for key in _ANNOTATED:
        metadata.put((key,), metadata.get("annotations", f"metadata.{key}"))
        metadata.put(("annotations", f"metadata.{key}"), None)
    for component in package.items("components"):
        if service := component.entries.pop("service", None):
            package.put(("kind",), LocatedTree("ZarfInitConfig", service.location))
        _convert_component(component)


def _convert_component(component: LocatedTree) -> None:
    _negate(component, "optional", "required")
    for repository in component.items("repositories"):
        repository.value = _with_ref(repository.text("url"), _ref_of(repository))
    for image in component.items("images"):
        image.value = image.text("name")
    _rename(component, _COMPONENT)
    for manifest in component.items("manifests"):
        if not (manifest.items("files") or manifest.items("kustomize", "files")):
            raise DunnageError(
                f"the manifest {manifest.text('name')} has nothing to deploy",
                remedy="Give it 'files' or 'kustomize.files'.",
                location=manifest.location,
            )
        _rename(manifest, _MANIFEST)
    for chart in component.items("charts"):
        _convert_chart(chart)
    for file in component.items("files"):
        _rename(file, _FILE)
    defaults = (each for block in component.find("actions") for each in block.entries.values())
    for action in (*actions_of(component), *filter(None, (d.get("defaults") for d in defaults))):
        _rename(action, _ACTION)


def _convert_chart(chart: LocatedTree) -> None:
    if sum(bool(chart.get(key)) for key in CHART_SOURCES) != 1:
        raise DunnageError(
            f"the chart {chart.text('name')} needs exactly one source",
            remedy=f"Give it one of {', '.join(map(repr, CHART_SOURCES))}.",
            location=chart.location,
        )
    if git := chart.get("git"):
        url, ref = git.entries["url"], _ref_of(git)
        url.value = _WRITTEN_REF.sub(r"\1", url.text())
        if "/" in ref:  # a version becomes part of a file's name
            url.value += f"@{ref}"
            git.put(("ref",), None)
    if digest := chart.text("oci", "ref", "digest"):
        url = chart.entries["oci"].entries["url"]
        url.value = f"{url.text().removesuffix('/')}@{digest}"
    _rename(chart, _CHART)
    _negate(chart, "skipSchemaValidation", "schemaValidation")
    files = chart.items("valuesFiles")
    chart.put(("valuesFiles",), None)
    for file in files:
        key = "templatedValuesFiles" if file.text("enableTemplating") == "true" else "valuesFiles"
        chart.extend((key,), LocatedTree([file.entries["path"]], file.location))


def _ref_of(source: LocatedTree) -> str:
    branch = source.text("ref", "branch")
    return (
        f"refs/heads/{branch}"
        if branch
        else source.text("ref", "tag") or source.text("ref", "commit")
    )


def _with_ref(url: str, ref: str) -> str:
    return _WRITTEN_REF.sub(r"\1", url) + f"@{ref}" if ref else url


def _rename(block: LocatedTree, names: dict[str, str]) -> None:
    moved = [(new, found) for old, new in names.items() if (found := block.get(*old.split(".")))]
    for old in names:
        block.put((old.partition(".")[0],), None)
    for new, found in moved:
        if found.value != "":
            block.put(tuple(new.split(".")), found)


def _negate(block: LocatedTree, old: str, new: str) -> None:
    given = block.entries.pop(old, LocatedTree(False, block.location))
    block.put((new,), LocatedTree(not given.value, given.location))
