"""The parts that stand for the releases which Zarf's Secret lists."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from dunnage.archive.manifest import Packed
from dunnage.kinds.helm.recorded_releases import INSTALLED
from dunnage.kinds.helm.settings import Manifest
from dunnage.protocol.capabilities import AdoptedPart, ZarfComponent
from dunnage.protocol.kind import Part, Stage


def parts_of(deployed: ZarfComponent, component: str) -> Iterator[tuple[str, AdoptedPart]]:
    """Each with its kind. A release that the definition no longer has is named after itself."""
    left = [dict(each) for each in deployed.releases]
    for kind, entry, name in _written(deployed, component):
        # Zarf goes on listing a release that has since got another namespace.
        same = [each for each in left if each["chartName"] == name]
        same.sort(key=lambda each: each["namespace"] != (entry.get("namespace") or "default"))
        if same:
            left.remove(same[0])
            yield kind, _part(kind, f"{kind[:-1]}:{entry['name']}", entry, same[0])
    for each in left:
        yield (
            "charts",
            _part("charts", f"release:{each['chartName']}@{each['namespace']}", {}, each),
        )


def _written(deployed: ZarfComponent, component: str) -> Iterator[tuple[str, Any, str]]:
    """Each entry with its kind and its release's name."""
    for chart in deployed.written.get("charts") or ():
        yield "charts", chart, chart.get("releaseName") or chart["name"]
    for entry in deployed.written.get("manifests") or ():
        manifest = Manifest.model_construct(name=entry["name"])
        yield "manifests", entry, manifest.release(deployed.package, component)


def _part(kind: str, name: str, entry: Mapping[str, Any], release: dict[str, Any]) -> AdoptedPart:
    """Its settings only name the release. The Secret does not have what it was rendered from."""
    is_chart = kind == "charts"
    settings = {
        "name": entry.get("name", "release"),
        "namespace": release["namespace"],
        "noWait": bool(entry.get("noWait")),
        **(
            {"localPath": ".", "releaseName": release["chartName"]}
            if is_chart
            else {"files": ["."]}
        ),
    }
    stage = Stage.CHARTS if is_chart else Stage.MANIFESTS
    part = Part(settings, Packed(), stage, name, needs_cluster=True)
    return AdoptedPart(part, ["helm"], {INSTALLED: [release]})
