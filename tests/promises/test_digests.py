"""Stored field names are hashed. A model that gains or renames one must give the same digests."""

import json

import pytest

from dunnage.deployment.revisions import RevisionSource, source_key
from dunnage.kinds.shared.effect import effect_of
from dunnage.protocol.changes import AttributeChange, Change, NodePlan
from dunnage.state.records import NodeRecord
from tests.promises.stage import FIXTURES

STORES = FIXTURES / "record" / "1"


@pytest.mark.parametrize(
    ("node", "fingerprint"),
    [
        ("infra/deployments/keepsake/nodes/base", "10cc3125ce962b9d"),
        ("store/deployments/guest/nodes/page+files", "b65cabe140213888"),
        ("store/deployments/keepsake/nodes/base", "d358827c205e355c"),
        ("store/deployments/keepsake/nodes/page+actions+before", "7d3c20312f7bbbbd"),
        ("store/deployments/keepsake/nodes/page+files", "7fa639a65fab9c78"),
    ],
)
def test_a_record_keeps_its_fingerprint(node, fingerprint):
    record = NodeRecord.model_validate_json((STORES / node / "record.json").read_bytes())
    assert record.desired.fingerprint()[:16] == fingerprint


@pytest.mark.parametrize(("store", "name"), [("infra", "keepsake"), ("store", "guest")])
def test_a_revisions_source_keeps_its_key(store, name):
    [file] = (STORES / store / "deployments" / name / "sources").iterdir()
    record = json.loads((STORES / "store" / "deployments" / name / "record.json").read_text())
    request = RevisionSource.model_validate_json(file.read_bytes()).request
    assert source_key(record["package"]["digest"], request) == file.stem


def test_a_plan_keeps_the_digest_that_a_saved_plan_holds_as_its_effect():
    digest = AttributeChange(path="digest", after="1")
    push = Change(address="x", type="image", action="push", attributes=(digest,))
    plan = NodePlan(node="a", kind="images", layer="app", changes=(push,))
    assert effect_of(plan)[:16] == "14df6460bec7ad52"
