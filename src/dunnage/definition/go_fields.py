"""A definition as Go templates see it in `.Pkg`: under the names of Zarf's Go fields."""

from __future__ import annotations

from typing import Any

from dunnage.definition.document import parse_document
from dunnage.definition.models import Build, Constant, Metadata, Settings, Variable

_IRREGULAR = {
    "apiVersion": "APIVersion",
    "group": "DeprecatedGroup",
    "localOS": "LocalOS",
    "url": "URL",
    "yolo": "YOLO",
}
_USERS_KEYS = {"annotations", "documentation", "registryOverrides"}
_COMPONENT_LISTS = ("charts", "manifests", "files", "images", "repos", "dataInjections")


def package_for_templates(definition: str) -> dict[str, Any]:
    """A Go struct has all its fields, where the YAML leaves out the empty ones."""
    component: dict[str, Any] = {"description": "", "default": False, "required": False}
    component |= dict.fromkeys(_COMPONENT_LISTS, ())
    written = parse_document(definition, "zarf.yaml").data
    package = {"apiVersion": "", "documentation": {}, **written}
    package["metadata"] = _filled(Metadata, written["metadata"])
    package["build"] = _filled(Build, written.get("build") or {})
    package["variables"] = [_filled(Variable, each) for each in written.get("variables") or ()]
    package["constants"] = [_filled(Constant, each) for each in written.get("constants") or ()]
    package["components"] = [component | each for each in written["components"]]
    return dict(_renamed(package))


def _filled(model: type[Settings], written: dict[str, Any]) -> dict[str, Any]:
    fields = model.model_fields.values()
    empty = {
        str(f.alias): "" if f.is_required() or f.default is None else f.default for f in fields
    }
    return empty | written


def _renamed(data: Any) -> Any:
    if isinstance(data, list):
        return [_renamed(item) for item in data]
    if not isinstance(data, dict):
        return data
    return {
        _IRREGULAR.get(key, key[:1].upper() + key[1:]): (
            value if key in _USERS_KEYS else _renamed(value)
        )
        for key, value in data.items()
    }
