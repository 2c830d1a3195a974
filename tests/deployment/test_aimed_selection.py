"""Selecting by path, with what goes before or after, and by what has changed."""

import pytest

from tests.deployment.fake_kind import fake


def chain(**versions):
    """`app` takes an output of `db`, which takes one of `net`. `dns` stands alone."""

    def component(name, **inputs):
        return fake(name, {"version": versions.get(name, "1")}, needs=[], inputs=inputs)

    return [
        component("net", value=versions.get("value", "a")),
        component("db", value="${{ outputs.net.value }}"),
        component("app", value="${{ outputs.db.version }}"),
        component("dns"),
    ]


@pytest.fixture
def planned(run):
    return lambda *flags: [each["node"] for each in run.json("plan", "src", *flags)["nodes"]]


def test_a_path_selects_only_what_it_names(define, run, cloud, planned):
    define(*chain())
    assert planned("--components", "dns") == ["net", "db", "app", "dns"]  # as in Zarf
    assert planned("--components", "dns/") == ["dns"]
    assert planned("--components", "db", "--with-dependencies") == ["net", "db"]
    assert "neither selected nor deployed" in run("plan", "src", "--components", "db/", code=1).text
    assert "Did you mean 'dns'?" in run("plan", "src", "--components", "dnss/", code=1).text
    assert "start from" in run("plan", "src", "--with-dependents", code=1).text
    assert "no root module" in run("plan", "src", "--target", "db:thing", code=1).text

    run("deploy", "src", "--confirm")
    assert planned("--components", "db", "--with-dependents") == ["db", "app"]
    assert planned("--components", "net,-app", "--with-dependents") == ["net", "db"]

    # Only what is selected is pruned, and a part that is skipped still orders the others.
    define(*chain(net="2", app="2")[:3])
    plan = run.json("plan", "src", "--components", "net/,app/", "--prune")
    assert {each["node"]: each["needs"] for each in plan["nodes"]} == {"net": [], "app": ["net"]}
    cloud.changes()
    run("deploy", "src", "--components", "dns/", "--prune", "--confirm")
    assert cloud.changes() == ["delete dns"]


def test_a_rollback_does_not_stop_at_a_deploy_of_other_parts(define, run, cloud):
    define(*chain())
    run("deploy", "src", "--confirm")
    define(*chain(net="2"))
    run("deploy", "src", "--components", "net/", "--confirm")
    define(*chain(net="2", dns="2"))
    run("deploy", "src", "--components", "dns/", "--confirm")
    assert "did not deploy dns" in run("rollback", "demo", "--confirm", code=1).text


def test_changed_works_on_what_differs_and_what_that_reaches(define, run, cloud, planned):
    define(*chain())
    run("deploy", "src", "--changed", "--confirm")
    assert len(cloud.changes()) == 4

    cloud.things["demo", "dns"]["value"] = "drifted"
    assert planned("--changed") == []
    assert "not checked for drift" in run("deploy", "src", "--changed", "--confirm").text

    define(*chain(db="2"))
    assert planned("--changed") == ["db", "app"]
    run("plan", "src", "--changed", "--out", "saved")
    cloud.broken.add("app")
    run("deploy", "src", "--plan", "saved", "--confirm", code=1)
    assert cloud.changes() == ["update db"]

    # A deploy of another part does not make it forget what is unfinished.
    run("deploy", "src", "--components", "net/", "--confirm")
    assert run.json("status", "demo")["status"] == "failed"
    cloud.broken.clear()
    assert planned("--changed") == ["app"]
    run("deploy", "src", "--changed", "--confirm")
    assert cloud.changes() == ["update app"]

    run("rollback", "demo", "1", "--confirm")
    assert sorted(cloud.changes()) == ["update app", "update db", "update dns"]
