"""Ingredients as a CycloneDX 1.6 document. The same ingredients give the same bytes."""

from __future__ import annotations

import json
import uuid
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from typing import Any

from dunnage import limits
from dunnage.archive.sbom_items import Ingredient, package_url
from dunnage.version import __version__

Component = dict[str, Any]
SetAside = Callable[[Sequence[Component]], str]
"""Stores what a scanner found, and returns the name that gets it back."""

_TYPES = {
    "engine": "application", "provider": "application", "tool": "application",
    "chart": "application", "package": "application", "image": "container", "file": "file",
}  # fmt: skip
_SET_ASIDE = "dunnage:contents"


def document_of(
    package: Ingredient,
    used_by: Mapping[int, Sequence[str]],
    when: datetime,
    aside: SetAside | None,
) -> dict[str, Any]:
    """`used_by` names the package's components that use each part, by the part's number."""
    top = _component(package, "package", aside)
    components = top.pop("components", [])
    for number, each in enumerate(components):
        each["properties"] += [_property("component", name) for name in used_by.get(number, ())]
    body = {
        "version": 1,
        "metadata": {
            "timestamp": when.strftime("%Y-%m-%dT%H:%M:%SZ"),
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


def take_back(holder: Component, read: Callable[[str], bytes]) -> None:
    """Put in place, at any depth, what was set aside."""
    for each in holder.get("components", ()):
        take_back(each, read)
        if name := property_of(each, "contents"):
            each["properties"] = [p for p in each["properties"] if p["name"] != _SET_ASIDE]
            each["components"] = _referenced(limits.load_json(read(name), name), each["bom-ref"])


def property_of(component: Component, name: str) -> str:
    found = (p["value"] for p in component.get("properties", ()) if p["name"] == f"dunnage:{name}")
    return ", ".join(found)


def as_bytes(document: Any) -> bytes:
    return json.dumps(document, indent=1).encode() + b"\n"


def _component(part: Ingredient, reference: str, aside: SetAside | None) -> Component:
    checksum = part.sha256 and f"sha256:{part.sha256}"
    generic = package_url("generic", part.name.split("/"), part.version, checksum=checksum)
    facts = {"role": part.role, "platform": part.platform, "source": part.source}
    inside = [_component(each, f"{reference}/{n}", aside) for n, each in enumerate(part.parts)]
    if part.scanned and aside:
        facts["contents"] = aside(part.scanned)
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
