"""Plans as engines write them that the test bed does not have, or that do not exist yet."""

import pytest

from dunnage.cli.views.markdown import plan_markdown
from dunnage.cli.views.plan import plan_lines
from dunnage.deployment.results import Plan
from dunnage.kinds.terraform.run.plan_json import PlanFile
from dunnage.process.redaction import MASK, Redactor
from dunnage.protocol.changes import NodePlan
from dunnage.protocol.destroy_rule import needing_permission
from dunnage.state.records import PackageId


def changes(*actions):
    change = {"actions": list(actions), "before": {"input": 1}, "after": {"input": 2}}
    resource = {"address": "terraform_data.a", "type": "terraform_data", "mode": "managed"}
    return PlanFile({"resource_changes": [resource | {"change": change}]}).changes(Redactor())


@pytest.mark.parametrize("order", [("forget", "create"), ("create", "forget")])
def test_a_replacement_that_forgets_shows_both_halves_and_destroys_nothing(order):
    found = changes(*order)
    assert tuple(each.action for each in found) == order
    assert "the old object stays, outside the state" in [each.reason for each in found]
    assert not needing_permission(found)


@pytest.mark.parametrize("actions", [("archive",), ("create", "archive")])
def test_an_unknown_action_is_shown_by_its_name_and_counts_as_destroying(actions):
    found = changes(*actions)
    assert needing_permission(found) == list(found) != []
    node = NodePlan(node="app", kind="terraform", changes=found)
    plan = Plan(deployment="demo", package=PackageId(name="demo", digest=""), nodes=(node,))
    for text in ("\n".join(map(str, plan_lines(plan))), plan_markdown(plan)):
        assert f"the engine plans '{', '.join(actions)}'" in text
        assert "1 with an unknown action" in text


def test_an_invocation_masks_its_secrets_and_is_part_of_the_plans_effect():
    invocation = {
        "address": "action.x_call.a",
        "type": "x_call",
        "config_values": {"token": "hunter2", "header": "Bearer hunter2", "path": "/flush"},
        "config_sensitive": {"token": True},
        "config_unknown": {"id": True},
    }
    plan = PlanFile({"action_invocations": [invocation]})
    [change] = plan.changes(Redactor())
    assert {each.path: each.unknown or each.after for each in change.attributes} == {
        "header": f"Bearer {MASK}",
        "id": True,
        "path": "/flush",
        "token": MASK,
    }
    assert plan.effect() != PlanFile({}).effect()
