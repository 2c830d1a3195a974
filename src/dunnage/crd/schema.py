"""The CustomResourceDefinition of a Package, derived from its models."""

from __future__ import annotations

from typing import Any

from pydantic.json_schema import GenerateJsonSchema
from pydantic_core.core_schema import ModelSchema

from dunnage.cluster.client import new_object
from dunnage.cluster.names import MANAGED_BY_DUNNAGE
from dunnage.crd import names
from dunnage.crd.package import LONGEST_NAME, NAME_PATTERN, PackageSpec, PackageStatus
from dunnage.crd.status import CrdModel
from dunnage.definition.json_schema import descriptions

Schema = dict[str, Any]

_UNSTRUCTURED = "x-kubernetes-preserve-unknown-fields"
_NAME = r"[a-z0-9]([a-z0-9-]*[a-z0-9])?"
_OBJECT_NAME = {"pattern": rf"^{_NAME}(\.{_NAME})*$", "maxLength": 253}
_QUANTITIES = {
    "additionalProperties": {
        "x-kubernetes-int-or-string": True,
        "pattern": r"^([0-9]+\.?[0-9]*|\.[0-9]+)([numkMGTPE]|[KMGTPE]i|[eE][+-]?[0-9]+)?$",
    }
}


def _rules(*rules: tuple[str, str]) -> Schema:
    return {"x-kubernetes-validations": [{"rule": r, "message": text} for r, text in rules]}


def _keyed_by(key: str) -> Schema:
    return {"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": [key]}


# What the models cannot say, by path. `*` stands for a list's items, and None takes a key away.
_BEYOND_THE_MODELS: dict[str, Schema] = {
    "spec.source": _rules(
        (
            "!has(self.digest) || !self.url.contains('@') || self.url.endsWith(self.digest)",
            "url ends in another digest than digest gives",
        )
    ),
    "spec.source.verify": _rules(
        ("has(self.key) != has(self.secretRef)", "give one of key and secretRef")
    ),
    "spec.inputsFrom.*": _rules(
        (
            "has(self.secretRef) != has(self.secretKeyRef) && "
            "has(self.name) == has(self.secretKeyRef)",
            "give secretRef alone, or name with secretKeyRef",
        )
    ),
    "spec.env": _keyed_by("name"),
    "spec.env.*": _rules(
        ("has(self.value) != has(self.secretKeyRef)", "give one of value and secretKeyRef")
    ),
    "spec.dependsOn": _keyed_by("name"),
    "spec.interval": _rules(("duration(self) >= duration('1s')", "the interval cannot be zero")),
    # kubectl reads YAML 1.1, and so sends a bare `off` as false.
    "spec.drift": {"type": None, _UNSTRUCTURED: True, "enum": ["off", "detect", "correct", False]},
    "spec.runner.serviceAccount": _OBJECT_NAME,
    "spec.runner.tokenSecret": _OBJECT_NAME,
    "spec.runner.priorityClassName": _OBJECT_NAME,
    "spec.runner.resources.requests": _QUANTITIES,
    "spec.runner.resources.limits": _QUANTITIES,
    "status.conditions": _keyed_by("type"),
}
_OF_THE_RUNNER = {
    "serviceAccount": "The account that the package's code runs as.",
    "terminationGraceSeconds": "From the interrupt to the kill. Saving state has to fit in.",
    "deadlineSeconds": "From a pod's start to its interrupt.",
    "cleanupWaitSeconds": "How long earlier pods are waited for.",
    "projectedToken": "Without it, the pod takes its token from tokenSecret.",
    "tokenSecret": "A service account's token Secret. By default, SERVICEACCOUNT-token.",
    "resources": "The container's requests and limits.",
    "nodeSelector": "As in a pod.",
    "tolerations": "As in a pod.",
    "priorityClassName": "As in a pod.",
    "labels": "Added to each pod.",
    "annotations": "Added to each pod.",
}
_OF_THE_WHOLE = _rules(
    (
        f"self.metadata.name.size() <= {LONGEST_NAME} && "
        f"self.metadata.name.matches('{NAME_PATTERN}')",
        f"a Package's name has up to {LONGEST_NAME} lower-case letters, digits and hyphens",
    ),
    (
        "!has(self.spec.dependsOn) || self.spec.dependsOn.all(d, d.name != self.metadata.name)",
        "a Package cannot depend on itself",
    ),
)


def definition() -> Schema:
    version = {
        "name": names.VERSION,
        "served": True,
        "storage": True,
        "subresources": {"status": {}},
        "additionalPrinterColumns": _columns(),
        "schema": {"openAPIV3Schema": schema()},
    }
    spelled = {"kind": names.KIND, "plural": names.PLURAL, "singular": names.KIND.lower()}
    kind = "apiextensions.k8s.io/v1", "CustomResourceDefinition"
    return new_object(*kind, names.DEFINITION, labels=MANAGED_BY_DUNNAGE) | {
        "spec": {
            "group": names.GROUP,
            "scope": "Namespaced",
            "names": spelled | {"shortNames": ["dpkg"]},
            "versions": [version],
        },
    }


class _Described(GenerateJsonSchema):
    def model_schema(self, schema: ModelSchema) -> Schema:
        found, model = super().model_schema(schema), schema["cls"]
        for key, text in descriptions(model).items() if issubclass(model, CrdModel) else ():
            found["properties"][key]["description"] = text
        return found


def schema() -> Schema:
    spec = PackageSpec.model_json_schema(schema_generator=_Described)
    status = PackageStatus.model_json_schema(schema_generator=_Described)
    return {
        "type": "object",
        "description": "A package that dunnage's controller deploys, and keeps as it was deployed.",
        "required": ["spec"],
        "properties": {
            "spec": _structural(spec, spec["$defs"], "spec")
            | {"description": "What to deploy, and how to keep it."},
            "status": _structural(status, status["$defs"], "status")
            | {"description": "What the controller has seen and done."}
            # Without it, kstatus takes a Package that nobody has looked at for a finished one.
            | {"default": {"observedGeneration": -1}},
        },
    } | _OF_THE_WHOLE


def _structural(node: Schema, models: Schema, path: str) -> Schema:
    """Make a schema structural: Kubernetes allows no `$ref`, no `anyOf` of types, no null."""
    node = dict(node)
    if choices := node.pop("anyOf", None):
        [only] = (each for each in choices if each.get("type") != "null")
        node = only | node
    if reference := node.pop("$ref", None):
        node = models[reference.rpartition("/")[2]] | node
    found = {key: each for key, each in node.items() if key not in ("title", "$defs", "default")}
    if path.startswith("spec") and isinstance(node.get("default"), str | int):
        found["default"] = node["default"]
    if "properties" in found:
        found.pop("additionalProperties", None)
        found["properties"] = {
            key: _structural(each, models, f"{path}.{key}")
            for key, each in found["properties"].items()
        }
    elif found.get("additionalProperties") is True:
        found |= {"additionalProperties": None, _UNSTRUCTURED: True}
    for inner in ("items", "additionalProperties"):
        if found.get(inner):
            found[inner] = _structural(found[inner], models, f"{path}.*")
    if described := _OF_THE_RUNNER.get(path.removeprefix("spec.runner.")):
        found["description"] = described
    found |= _BEYOND_THE_MODELS.get(path, {})
    return {key: each for key, each in found.items() if each is not None}


def _columns() -> list[Schema]:
    def of(condition: str, field: str) -> str:
        return f'.status.conditions[?(@.type=="{condition}")].{field}'

    usual = {
        "Ready": of(names.READY, "status"),
        "Reason": of(names.READY, "reason"),
        "Version": ".status.applied.version",
        "Drifted": of(names.DRIFTED, "status"),
        "Plan": ".status.pendingPlan.summary",
    }
    wide = {"Source": ".spec.source.url", "Message": of(names.READY, "message")}
    return [
        *({"name": name, "type": "string", "jsonPath": path} for name, path in usual.items()),
        {"name": "Checked", "type": "date", "jsonPath": ".status.lastChecked"},
        {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"},
        {"name": "Suspended", "type": "boolean", "jsonPath": ".spec.suspend", "priority": 1},
        *({"name": n, "type": "string", "jsonPath": p, "priority": 1} for n, p in wide.items()),
    ]
