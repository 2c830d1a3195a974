"""Which deletions need their own yes, for a person, for a fix and for the controller."""

from types import SimpleNamespace

import pytest

from dunnage.controller.job.approval import AwaitingApproval, Gate
from dunnage.crd.package import PackageSpec
from dunnage.definition.blocks import IgnoredDrift
from dunnage.deployment.approval import Approval, Postponed
from dunnage.deployment.destroy import keep_shared
from dunnage.deployment.plan import ExecutablePlan
from dunnage.deployment.results import Plan
from dunnage.errors import DunnageError
from dunnage.protocol.changes import AttributeChange, Change, NodePlan
from dunnage.protocol.destroy_rule import needing_permission
from dunnage.protocol.ignored_drift import resets
from dunnage.protocol.steps import Planned
from dunnage.state.drift import Difference, Finding
from dunnage.state.records import PackageId
from dunnage.state.stores.local import FolderStore


def delete(address, **keys):
    return Change(address=address, type=address.partition("/")[0], action="delete", **keys)


CLAIM = delete("PersistentVolumeClaim/shop/data", holds_data=True)
SETTINGS = delete("ConfigMap/shop/settings", stateless=True)
BUCKET = delete("aws_s3_bucket.logs")


def plan_of(*changes, **keys):
    node = NodePlan(node="app", kind="any", changes=changes)
    package = PackageId(name="shop", version="1", digest="sha256:0")
    return Plan(deployment="shop", package=package, nodes=(node,), **keys)


def test_an_earlier_plan_covers_only_the_loss_that_it_described():
    assert needing_permission([CLAIM, SETTINGS, BUCKET]) == [CLAIM, BUCKET]
    assert needing_permission([CLAIM, BUCKET], [CLAIM, BUCKET]) == []
    empty = delete("CustomResourceDefinition/a", stateless=True)
    one = delete(empty.address, holds_data=True, contains=("A/one",))
    two = delete(empty.address, holds_data=True, contains=("A/one", "A/two"))
    assert needing_permission([one], [empty]) == [one]
    assert needing_permission([two], [one]) == [two]
    assert needing_permission([one], [two]) == []


def test_data_needs_its_own_yes_except_in_a_removal():
    plan = plan_of(CLAIM, SETTINGS, BUCKET)
    with pytest.raises(DunnageError) as refusal:
        Approval(confirm=True).of_plan(plan)
    [problem] = refusal.value.problems
    assert "--allow-destroy" in problem.remedy
    assert problem.detail == f"delete {CLAIM.address}\nNothing was changed."
    with pytest.raises(DunnageError) as refusal:
        Approval(allow_destroy=True).of_plan(plan)
    assert "--confirm" in refusal.value.problems[0].remedy

    Approval(confirm=True, allow_destroy=True).of_plan(plan)
    Approval(confirm=True).of_plan(plan_of(SETTINGS, BUCKET))
    Approval(confirm=True).of_plan(plan_of(CLAIM, destroy=True))

    asked = []
    with pytest.raises(DunnageError, match="holds data was not approved"):
        Approval(approve=lambda question: asked.append(question) or len(asked) == 1).of_plan(plan)
    assert [CLAIM.address in each for each in asked] == [False, True]


@pytest.mark.parametrize("change", [CLAIM, BUCKET])
def test_a_fix_deletes_only_stateless_objects_under_confirm(change):
    Approval(confirm=True).of_fix(plan_of(SETTINGS))
    with pytest.raises(DunnageError, match="destroying"):
        Approval(confirm=True).of_fix(plan_of(SETTINGS, change))


@pytest.mark.parametrize("change", [CLAIM, BUCKET])
def test_the_controller_follows_the_same_rule(change, tmp_path):
    def gate(*, allow_destroy):
        ledger = SimpleNamespace(store=FolderStore(tmp_path), nodes={})
        spec = PackageSpec(source={"url": "oci://r.invalid/shop"}, allow_destroy=allow_destroy)
        order = SimpleNamespace(name="shop", uid="1", spec=spec, approved=None)
        return Gate(SimpleNamespace(ledger=ledger, workspaces="w"), order, {}, lambda _: None)

    harmless, harmful = ExecutablePlan(plan=plan_of(SETTINGS)), ExecutablePlan(plan=plan_of(change))
    assert gate(allow_destroy=False).admit(harmless, list) == harmless
    assert gate(allow_destroy=True).admit(harmful, list) == harmful
    with pytest.raises(AwaitingApproval):
        gate(allow_destroy=False).admit(harmful, list)
    approval = gate(allow_destroy=False).approval(plan_of())
    approval.of_late(harmless.plan, [])
    with pytest.raises(Postponed):
        approval.of_late(harmful.plan, [change])


def test_a_removal_keeps_what_holds_objects_that_it_does_not_list():
    nodes = {
        "operator": [
            delete("CRD/ours", holds_data=True, contains=("A/ours",)),
            delete("CRD/shared", holds_data=True, contains=("B/ours", "B/theirs")),
            delete("Namespace/shop", holds_data=True, contains=("CRD/shared",)),
        ],
        "app": [delete("A/ours", stateless=True), delete("B/ours", stateless=True)],
    }
    planned = {name: Planned(plan=plan_of(*changes).nodes[0]) for name, changes in nodes.items()}
    ours, shared, namespace = keep_shared(planned)["operator"].plan.changes
    assert (ours.action, shared.action, namespace.action) == ("delete", "forget", "forget")
    assert "holds B/theirs," in shared.reason


def test_a_redeploy_resets_only_ignored_drift_that_it_writes():
    rules = [IgnoredDrift(fields=["spec.replicas", "metadata.labels"]), IgnoredDrift(resource="B")]
    paths = ("spec.replicas", "metadata.labels.team", "spec.paused")
    differences = tuple(Difference(path=each) for each in paths)
    drift = [
        Finding(address="A", type="A", state="changed", differences=differences),
        Finding(address="B", type="B", state="missing"),
    ]
    written = tuple(AttributeChange(path=each) for each in ("spec.replicas", "spec.paused"))
    changes = [
        Change(address="A", type="A", action="update", attributes=written),
        Change(address="B", type="B", action="create"),
    ]
    assert list(resets(drift, changes, rules)) == ["A: spec.replicas", "B"]
    assert list(resets([], changes, rules)) == []
