"""Every action that a plan can hold is shown and counted, in each view."""

from typing import get_args

import pytest

import dunnage
from dunnage.cli.views.markdown import plan_markdown
from dunnage.cli.views.plan import plan_lines
from dunnage.protocol.changes import Action
from dunnage.state.revision_details import GRAVEST_FIRST
from dunnage.web.pages import plan_page
from tests.deployment.fake_kind import FakeKind, fake


@pytest.mark.parametrize("action", [each for each in get_args(Action) if each != "read"])
def test_an_action_is_shown_and_recorded(define, run, monkeypatch, action):
    def plan(kind, step):
        planned = usual(kind, step)
        changes = tuple(e.model_copy(update={"action": action}) for e in planned.plan.changes)
        shown = planned.plan.model_copy(update={"changes": changes})
        return planned.model_copy(update={"plan": shown})

    define(fake("net", inputs={"value": "old"}))
    run("deploy", "src", "--confirm")
    usual = FakeKind.plan
    monkeypatch.setattr(FakeKind, "plan", plan)
    define(fake("net", inputs={"value": "new"}))
    made = dunnage.plan("src")
    assert action in GRAVEST_FIRST
    assert "Total: 1 " in "\n".join(each.plain for each in plan_lines(made))
    assert "thing" in plan_markdown(made)
    assert "thing" in plan_page(made)
    run("deploy", "src", "--confirm", "--allow-destroy")
    assert run.json("history", "demo")["revisions"][-1]["changes"] == {action: 1}
    assert "thing" in run("history", "demo", "2").text
