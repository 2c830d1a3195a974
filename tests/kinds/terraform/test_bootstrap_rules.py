"""What a bootstrap decides without an engine."""

import json
from types import SimpleNamespace

import pytest

from dunnage.definition.resolve import NotKnownYet, ReferenceResolver, Scope
from dunnage.definition.variables import VariableValue
from dunnage.errors import DunnageError, Location
from dunnage.kinds.terraform.bootstrap.bucket import check_bucket_stays
from dunnage.kinds.terraform.bootstrap.location import BackendLocation, filled_backend, set_aside
from dunnage.kinds.terraform.tfstate.file import TerraformState
from dunnage.process.redaction import Redactor
from dunnage.protocol.changes import Change, NodePlan
from dunnage.state.records import Desired, Output


def desired(config, **variables):
    given = {name: VariableValue(value=value) for name, value in variables.items()}
    resolver = ReferenceResolver(Scope("demo", given, {}, {}, None), lambda _: Location(""))
    backend = resolver.resolve(set_aside({"config": config}, "state"), ())
    assert not resolver.problems
    return Desired(settings={"backend": backend})


def test_own_outputs_keep_their_type_and_no_value_is_expanded_twice():
    written = {
        "endpoints": "${{ outputs.state.urls }}",
        "key": "$${{ a }}/${{ vars.ODD }}/${{ outputs.state.urls['s3'] }}",
    }
    outputs = {"urls": Output(value={"s3": "${{ b }}"})}
    assert filled_backend(desired(written, ODD="${{ outputs.state.urls }}"), outputs)["config"] == {
        "endpoints": {"s3": "${{ b }}"},
        "key": "${{ a }}/${{ outputs.state.urls }}/${{ b }}",
    }


def test_an_output_that_cannot_name_a_bucket():
    root = desired({"bucket": "${{ outputs.state.it.name }}"})
    with pytest.raises(NotKnownYet):
        filled_backend(root, {"it": Output()}, {"it": True})
    with pytest.raises(DunnageError, match=r"outputs\.state\.it\.name is null"):
        filled_backend(root, {"it": Output(value={"name": None})})
    with pytest.raises(DunnageError, match="there is no 'name'"):
        filled_backend(root, {"it": Output(value={"id": "a"})})


def test_only_the_bucket_itself_has_to_stay():
    run = SimpleNamespace(redactor=Redactor(), locate=lambda *_: None)
    held = {
        "aws_s3_bucket.state": {"id": "states"},
        "aws_s3_bucket_policy.state": {"id": "states", "bucket": "states"},
        "aws_s3_bucket.other": {"id": "other", "logging": [{"target_bucket": "states"}]},
    }
    resources, changes = [], []
    for address, attributes in held.items():
        kind, name = address.split(".")
        instances = [{"attributes": attributes}]
        resources.append({"mode": "managed", "type": kind, "name": name, "instances": instances})
        changes.append(Change(address=address, type=kind, action="replace"))
    state = TerraformState.parse(
        json.dumps({"lineage": "a", "serial": 1, "resources": resources}).encode()
    )
    backend = {"type": "s3", "config": {"bucket": "states"}}
    place = BackendLocation(backend=backend, workspace="default", address="")

    def check(*planned):
        check_bucket_stays(run, NodePlan(node="a", kind="terraform", changes=planned), place, state)

    check(*changes[1:])
    with pytest.raises(DunnageError, match="destroy or replace the bucket states") as refusal:
        check(*changes)
    assert refusal.value.problems[0].detail == "replace aws_s3_bucket.state"
