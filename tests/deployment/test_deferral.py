"""Components that cannot be planned until an earlier one is applied, and approving them."""

import pytest

import dunnage
from tests.deployment.fake_kind import fake

FIRST = fake("a", inputs={"trigger": "${{ vars.SIZE }}", "value": "${{ vars.SIZE }}"})


@pytest.fixture
def cascade(define, cloud):
    """Deployed. With another SIZE, `a` is replaced, and then so is the deferred `b`."""
    second = fake("b", {"disposable": False}, inputs={"trigger": "${{ outputs.a.id }}"})
    source = define(FIRST, second, variables=[{"name": "SIZE"}])
    dunnage.deploy(source, confirm=True, variables={"SIZE": "1"})
    cloud.changes()
    return source


def test_only_an_output_that_is_unknown_defers_its_user(define, cloud):
    users = (
        fake(each, inputs={"value": f"${{{{ outputs.a.{each} }}}}"}) for each in ("value", "id")
    )
    source, given = define(FIRST, *users, variables=[{"name": "SIZE"}]), {"SIZE": "1"}
    plan = dunnage.plan(source, variables=given)
    assert [each.node for each in plan.nodes if each.deferred] == ["id"]
    assert (cloud.things, dunnage.deployments()) == ({}, [])

    dunnage.deploy(source, confirm=True, variables=given)
    assert cloud.things["demo", "value"]["value"] == "1"
    assert cloud.things["demo", "id"]["value"] == cloud.things["demo", "a"]["id"]
    assert not dunnage.plan(source, variables=given).has_changes


def test_nothing_changes_without_approval(cascade, cloud, run):
    assert "--confirm" in run("deploy", cascade, "--set", "SIZE=2", code=1).err
    assert cloud.changes() == []


def test_confirm_is_not_enough_for_a_destroy_that_was_not_shown(cascade, cloud, run):
    done = run("deploy", cascade, "-c", "--set", "SIZE=2", code=1)
    assert "--allow-destroy" in done.err
    assert "replace thing" in done.err
    assert cloud.changes() == ["replace a"]

    run("deploy", cascade, "-c", "--set", "SIZE=3", "--allow-destroy")
    assert cloud.changes() == ["replace a", "replace b"]
    assert cloud.things["demo", "b"]["trigger"] == run.json("output", "demo", "a")["id"]


def test_another_deployments_outputs(define, run):
    user = fake("a", inputs={"value": "${{ packages.base.a.value[1] }}"})
    assert "nothing named base" in run("plan", define(user), code=1).err
    run("deploy", define(fake("a", inputs={"value": [1, 2]}), name="base"), "-c")
    run("deploy", define(user), "-c")
    assert run.json("output", "demo", "a")["value"] == 2
