"""What a CRD that the cluster does not have yet would refuse, and what it would strand."""

import pytest

from dunnage.kinds.helm.crd_schemas import features, misfits, stranded_versions
from tests.kinds.helm.charts import crd

SPEC = {
    "type": "object",
    "required": ["size", "mode"],
    "properties": {
        "size": {"type": "integer", "minimum": 1},
        "mode": {"type": "string", "enum": ["fast", "safe"], "default": "safe"},
        "port": {"x-kubernetes-int-or-string": True},
        "free": {"type": "object", "x-kubernetes-preserve-unknown-fields": True},
        "tags": {"type": "object", "additionalProperties": {"type": "string"}},
        "list": {"type": "array", "items": {"type": "boolean"}},
    },
}


def faults(spec, version="v1", *, strict=True, defaulted=False):
    definition = crd("a.b", "Widget")
    definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"] = SPEC
    obj = {"apiVersion": f"a.b/{version}", "kind": "Widget", "metadata": {}, "spec": spec}
    return misfits(obj, definition, strict=strict, defaulted=defaulted)


@pytest.mark.parametrize(
    ("fields", "fault"),
    [
        ({"port": "http", "free": {"any": [1]}, "tags": {"a": "b"}, "list": None}, None),
        ({"size": "2"}, "spec.size must be of type integer"),
        ({"size": True}, "spec.size must be of type integer"),
        ({"size": 0}, "spec.size must be at least 1"),
        ({"mode": "slow"}, "spec.mode must be one of fast, safe"),
        ({"tags": {"a": 1}}, "spec.tags.a must be of type string"),
        ({"list": [True, "no"]}, "spec.list[1] must be of type boolean"),
        ({"colour": "red"}, "spec.colour is not in the schema"),
    ],
)
def test_a_custom_resource_is_held_to_its_schema(fields, fault):
    assert faults({"size": 1} | fields) == ([fault] if fault else [])


def test_only_what_is_certain_counts():
    assert faults({}) == ["spec.size is required"]
    assert faults({"mode": "slow"}, defaulted=True) == []
    assert faults({"size": 1, "colour": "red"}, strict=False) == []
    assert faults({"size": 1}, "v2") == ["its CRD does not serve v2, but only v1"]


def test_only_a_stored_version_is_stranded():
    live = crd("a.b", "Widget", versions=["v1", "v2", "v3"])
    live["status"] = {"storedVersions": ["v1", "v3"]}
    assert stranded_versions(crd("a.b", "Widget", versions=["v1", "v3"]), live) is None
    assert (
        "would drop v1," in stranded_versions(crd("a.b", "Widget", versions=["v3"]), live).summary
    )


def test_a_definition_with_more_versions_or_fields_has_more_features():
    small = features(crd("a.b", "Widget", "size"))
    assert features(crd("a.b", "Widget", "size", "colour")) - small == {"v1.spec.colour"}
    assert small < features(crd("a.b", "Widget", "size", versions=["v1", "v2"]))
