"""The order in which components are applied and removed, and what a failure holds back."""

import threading

import pytest

import dunnage
from tests.deployment.fake_kind import fake
from tests.e2e.roots import lines


def statuses(result):
    return {node.node: node.status for node in result.nodes}


def test_components_follow_the_definition_and_are_removed_in_reverse(define, cloud):
    source = define(fake("c"), fake("a"), fake("b"))
    dunnage.deploy(source, confirm=True)
    assert cloud.changes() == ["create c", "create a", "create b"]
    assert set(statuses(dunnage.deploy(source, confirm=True)).values()) == {"unchanged"}
    dunnage.remove("demo", confirm=True)
    assert cloud.changes() == ["delete b", "delete a", "delete c"]
    assert dunnage.deployments() == []


def test_a_component_waits_for_what_it_needs_or_refers_to(define, cloud):
    user = fake("user", needs=[], inputs={"value": "${{ outputs.net.id }}"})
    source = define(fake("net"), user, fake("last", needs=["user"]))
    assert [each.needs for each in dunnage.plan(source).nodes][:2] == [(), ("net",)]
    dunnage.deploy(source, confirm=True, parallel=3)
    dunnage.remove("demo", confirm=True, parallel=3)
    made = ["create net", "create user", "create last"]
    assert cloud.changes() == [*made, "delete last", "delete user", "delete net"]


def test_independent_components_run_together(define, cloud, run):
    meeting = threading.Barrier(2, timeout=300)
    cloud.before = dict.fromkeys("ab", meeting.wait)
    run("deploy", define(fake("a"), fake("b", needs=[])), "-c", "--parallel", "2")
    nodes = run.json("status", "demo")["nodes"]
    assert [[each["address"] for each in node["resources"]] for node in nodes] == [["thing"]] * 2


def test_a_failure_holds_back_only_what_follows_it_and_the_next_deploy_resumes(define, cloud):
    source = define(fake("first"), fake("bad"), fake("after"), fake("apart", needs=[]))
    cloud.broken.add("bad")
    with pytest.raises(dunnage.Incomplete, match="the cloud refuses") as raised:
        dunnage.deploy(source, confirm=True)
    assert statuses(raised.value.result) == {
        "first": "applied",
        "bad": "failed",
        "after": "not-run",
        "apart": "applied",
    }
    assert dunnage.status("demo").status == "failed"

    cloud.changes(), cloud.broken.clear()
    dunnage.deploy(source, confirm=True)
    assert cloud.changes() == ["create bad", "create after"]
    assert [each.result for each in dunnage.history("demo")] == ["failed", "succeeded"]


def test_a_failed_removal_spares_what_lies_beneath(define, cloud):
    dunnage.deploy(define(fake("net"), fake("db"), fake("app")), confirm=True)
    cloud.changes(), cloud.broken.add("db")
    with pytest.raises(dunnage.Incomplete, match="the cloud refuses"):
        dunnage.remove("demo", confirm=True)
    assert cloud.changes() == ["delete app"]
    cloud.broken.clear()
    dunnage.remove("demo", confirm=True)
    assert cloud.changes() == ["delete db", "delete net"]


def test_a_component_that_failed_midway_still_gets_its_removal_actions(
    define, cloud, run, tmp_path
):
    def noting(**words):
        return {when: [{"cmd": f"echo {word} >> log"}] for when, word in words.items()}

    actions = {
        "onDeploy": noting(after="after", onFailure="no"),
        "onRemove": noting(before="leaving", after="left"),
    }
    cloud.broken.add("a")
    run("deploy", define(fake("a", actions=actions)), "-c", code=1)
    run("remove", "demo", "-c")
    assert lines(tmp_path / "log") == ["no", "leaving", "left"]
