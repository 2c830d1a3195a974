"""Steps that have nothing to do are marked, so that progress leaves them out."""

import json

import dunnage
from dunnage.events import StepStarted


def test_only_the_steps_with_an_action_are_shown(tmp_path):
    actions = {"onDeploy": {"after": [{"cmd": "true"}]}}
    definition = {
        "kind": "ZarfPackageConfig",
        "metadata": {"name": "demo"},
        "components": [{"name": "a", "required": True, "actions": actions}],
    }
    (tmp_path / "src").mkdir()
    (tmp_path / "src" / "dunnage.yaml").write_text(json.dumps(definition))
    events = []
    options = {"store": tmp_path / "store", "confirm": True, "on_event": events.append}
    dunnage.deploy(tmp_path / "src", **options)
    dunnage.remove("demo", **options)
    steps = [each for each in events if isinstance(each, StepStarted)]
    assert {(each.node, each.verb) for each in steps if not each.empty} == {
        ("a/actions:after", "plan"),
        ("a/actions:after", "apply"),
    }
    assert ("a/actions:before", "plan") in {(each.node, each.verb) for each in steps}
