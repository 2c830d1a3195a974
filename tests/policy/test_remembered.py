"""The policies in a deployment's record, which no dunnage may overlook."""

import json

import pytest

from dunnage import formats
from dunnage.definition.policies import Policy
from dunnage.state.records import DeploymentRecord, PackageId


def test_only_a_record_with_policies_is_beyond_the_first_release():
    plain = DeploymentRecord(name="a", package=PackageId(name="a", digest="sha256:0"))
    policed = plain.model_copy(update={"policies": (Policy(name="a", files={"a.rego": ""}),)})
    for record, version in ((plain, 1), (policed, 2)):
        raw = record.model_dump_json()
        assert json.loads(raw)["format"] == version
        assert formats.parse(DeploymentRecord, raw.encode(), "it") == record
        later = json.dumps(json.loads(raw) | {"format": version + 1}).encode()
        with pytest.raises(formats.NewerFormat):
            formats.parse(DeploymentRecord, later, "it")
