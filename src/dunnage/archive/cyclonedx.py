"""Writes the SBOM as a CycloneDX 1.6 document. The same input gives the same bytes."""

from __future__ import annotations

import json
import uuid
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from dunnage import limits
from dunnage.archive.sbom_items import Ingredient, package_url
from dunnage.version import __version__

Component = dict[str, Any]
StoreScan = Callable[[Sequence[Component]], str]
"""Stores what a scanner found, and returns the name that gets it back."""

_TYPES = {
    "engine": "application", "provider": "application", "tool": "application",
    "chart": "application", "package": "application", "image": "container", "file": "file",
}  # fmt: skip
_STORED_SCAN = "dunnage:contents"


def document_of(
    package: Ingredient,
    used_by: Mapping[int, Sequence[str]],
    store_scan: StoreScan | None,
) -> dict[str, Any]:
    """Build the document. `used_by` maps the index of each item to the components that use it."""
    top = _component(package, "package", store_scan)
    components = top.pop("components", [])
    for number, each in enumerate(components):
        each["properties"] += [_property("component", name) for name in used_by.get(number, ())]
    body = {
        "version": 1,
        "metadata": {
            "tools": {
                "components": [{"type": "application", "name": "dunnage", "version": __version__}]
            },
            "component": top,
        },
        "components": components,
        "dependencies": [{"ref": "package", "dependsOn": [each["bom-ref"] for each in components]}],
    }
    serial = uuid.uuid5(uuid.NAMESPACE_URL, json.dumps(body))
    return {"bomFormat": "CycloneDX", "specVersion": "1.6", "serialNumber": serial.urn, **body}


def inline_scans(holder: Component, read: Callable[[str], bytes]) -> None:
    """Inline, at any depth, the scan results that were stored as separate entries."""
    for each in holder.get("components", ()):
        inline_scans(each, read)
        if name := property_of(each, "contents"):
            each["properties"] = [p for p in each["properties"] if p["name"] != _STORED_SCAN]
            each["components"] = _referenced(limits.load_json(read(name), name), each["bom-ref"])


def property_of(component: Component, name: str) -> str:
    found = (p["value"] for p in component.get("properties", ()) if p["name"] == f"dunnage:{name}")
    return ", ".join(found)


def as_bytes(document: Any) -> bytes:
    return json.dumps(document, indent=1).encode() + b"\n"


def _component(part: Ingredient, reference: str, store_scan: StoreScan | None) -> Component:
    checksum = part.sha256 and f"sha256:{part.sha256}"
    generic = package_url("generic", part.name.split("/"), part.version, checksum=checksum)
    facts = {"role": part.role, "platform": part.platform, "source": part.source}
    inside = [_component(each, f"{reference}/{n}", store_scan) for n, each in enumerate(part.parts)]
    if part.scanned and store_scan:
        facts["contents"] = store_scan(part.scanned)
    else:
        inside += _referenced(part.scanned, reference, len(inside))
    component = {
        "bom-ref": reference,
        "type": _TYPES.get(part.role, "library"),
        "name": part.name,
        "version": part.version,
        "hashes": part.sha256 and [{"alg": "SHA-256", "content": part.sha256}],
        "purl": part.purl or generic,
        "pedigree": part.commit and {"commits": [{"uid": part.commit}]},
        "properties": [_property(name, value) for name, value in facts.items() if value],
        "components": inside,
    }
    return {key: value for key, value in component.items() if value}


def _referenced(found: Sequence[Component], below: str, first: int = 0) -> list[Component]:
    return [{"bom-ref": f"{below}/{n}", **each} for n, each in enumerate(found, first)]


def _property(name: str, value: str) -> dict[str, str]:
    return {"name": f"dunnage:{name}", "value": value}
