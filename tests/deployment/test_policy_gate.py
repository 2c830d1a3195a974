"""The policy gate on every route, with the real conftest and the fake kind."""

import json
import os

import pytest

import dunnage
from tests.bed.cli import package, write
from tests.bed.programs import CONFTEST
from tests.deployment.fake_kind import fake

pytestmark = pytest.mark.slow


def forbidding(action, node="db"):
    return f"""
        package dunnage
        deny contains sprintf("no %s of %s", [change.action, node.node]) if {{
            some node in input.nodes
            some change in node.changes
            [change.action, node.node] == ["{action}", "{node}"]
        }}
    """


@pytest.fixture(autouse=True)
def _conftest_on_path(programs, monkeypatch):
    monkeypatch.setenv("PATH", f"{programs.beside(CONFTEST)}{os.pathsep}{os.defpath}")


def test_an_operators_policy_holds_for_every_later_command(define, run, cloud, tmp_path):
    rules = {f"rules/{each}.rego": forbidding(each) for each in ("update", "delete")}
    write(tmp_path, rules | {"conftest.toml": 'no-fail = true\nnamespace = "none"\n'})
    source = define(
        fake("net", inputs={"value": "${{ vars.V }}"}),
        fake("db", {"version": "1"}),
        variables=[{"name": "V"}],
    )
    run("deploy", source, "-c", "--set=V=1")
    source = define(
        fake("net", inputs={"value": "${{ vars.V }}"}),
        fake("db", {"version": "2"}),
        variables=[{"name": "V"}],
    )
    run("plan", source, "--set=V=2", "--out=unchecked")
    cloud.changes()

    denied = run.json("deploy", source, "-c", "--plan=unchecked", "--policy=rules", code=1)
    [problem] = denied["problems"]
    assert problem["summary"] == "dunnage.deny denies the plan: no update of db"
    assert cloud.changes() == []
    assert run.json("history", "demo")["revisions"][-1]["result"] == "refused"
    comment = run("plan", source, "--set=V=2", "--policy=rules", "--markdown", "--out=no", code=1)
    assert "A policy refuses this plan" in comment.out
    assert not (tmp_path / "no").exists()

    run("deploy", source, "-c", "--set=V=2")
    run("plan", source, "--set=V=3", "--policy=rules", "--out=checked")
    assert run.json("deploy", source, "-c", "--plan=checked")["plan"]["policies"] == ["rules"]
    (tmp_path / "rules").rename(tmp_path / "elsewhere")
    cloud.changes()
    cloud.things["demo", "db"]["version"] = "by hand"
    for command in (
        ("deploy", source, "--set=V=4"),
        ("rollback", "demo", 1),
        ("drift", "demo", "--fix"),
        ("remove", "demo"),
        ("package", "remove", "demo"),
    ):
        assert "denies the plan" in run(*command, "--confirm", code=1).err
    with pytest.raises(dunnage.Denied):
        dunnage.plan("demo", destroy=True)
    assert cloud.changes() == []
    run("remove", "demo", "-c", "--forget-policies")
    assert cloud.things == {}


def test_a_partial_removal_remembers_its_policy(define, run, tmp_path):
    write(tmp_path, {"it.rego": forbidding("delete")})
    run("deploy", define(fake("db"), fake("web")), "-c")
    run("remove", "demo", "-c", "--components=web", "--policy=it.rego")
    assert "no delete of db" in run("remove", "demo", "-c", code=1).err


def test_a_deferred_part_is_denied_at_its_turn_also_from_a_saved_plan(define, run, cloud, tmp_path):
    write(tmp_path, {"it.rego": forbidding("create")})
    source = define(fake("net"), fake("db", inputs={"value": "${{ outputs.net.id }}"}))
    run("plan", source, "--policy=it.rego", "--out=saved")
    assert "it.rego:2" in run("deploy", source, "-c", "--plan=saved", code=1).err
    assert cloud.changes() == ["create net"]


def test_a_saved_plan_cannot_replace_a_remembered_policy(define, run, cloud, tmp_path):
    write(tmp_path, {"it.rego": forbidding("create")})
    run("deploy", define(fake("first")), "-c", "--policy=it.rego")
    write(tmp_path, {"it.rego": forbidding("nothing")})
    db = fake("db", inputs={"value": "${{ outputs.net.id }}"})
    source = define(fake("first"), fake("net"), db)
    run("plan", source, "--policy=it.rego", "--out=saved")
    said = run("deploy", source, "-c", "--plan=saved", code=1).err
    assert "another version of the policy" in said
    assert "no create of db" in said
    assert "no create of db" in run("deploy", source, "-c", code=1).err
    run("deploy", source, "-c", "--forget-policies")
    assert "deploy --forget-policies" in run("history", "demo").out


def test_a_packages_policy_covers_its_own_parts_and_their_removal(define, run, cloud):
    def deploy(version, inner_rule, code=0):
        inner = package(fake("db", {"version": version}), name="inner", policies=["rules"])
        files = {"inner/dunnage.yaml": inner, "inner/rules/it.rego": inner_rule}
        nested = {"name": "in", "required": True, "package": {"source": "inner"}}
        source = define(fake("db"), nested, files=files)
        archive = run.json("create", source, "--skip-sbom")["path"]
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("PATH", os.defpath)
            return run("deploy", archive, "-c", code=code)

    assert "the package's policy rules" in deploy("1", forbidding("create", "in/db"), code=1).err
    deploy("1", forbidding("create", "db"))
    deploy("1", forbidding("delete", "in/db"))
    cloud.changes()
    assert "no delete of in/db" in run("remove", "demo", "-c", code=1).err
    assert cloud.changes() == []


def test_the_gate_fails_closed(define, run, cloud, tmp_path, monkeypatch):
    source = define(fake("db"), files={"conftest": "#!/bin/sh\n"})
    write(
        tmp_path,
        {
            "empty/README.md": "",
            "broken/it.rego": 'package main\ndeny contains "x" if {\n\tnot undeclared\n}',
            "old/it.rego": 'package main\ndeny["x"] {\n\tnot undeclared\n}',
            "failing/it.rego": "package dunnage\nx := each if some each in [1, 2]\ndeny contains x",
            "objects/it.rego": 'package main\ndeny contains "x" if input.kind',
            "good/it.rego": forbidding("delete"),
        },
    )
    for policy, why in {
        "missing": "does not exist",
        "empty": "has no .rego file",
        "broken": "broken/it.rego:3: rego_unsafe_var_error",
        "old": "old/it.rego:3: rego_unsafe_var_error",
        "failing": "could not be evaluated",
        "objects": "'fake' has no native form",
    }.items():
        assert why in run("deploy", source, "-c", f"--policy={policy}", code=1).err
    for search, why in ((os.defpath, "needs conftest"), (f"{source}", "gave no verdict")):
        with monkeypatch.context() as patch:
            patch.setenv("PATH", search)
            assert why in run("deploy", source, "-c", "--policy=good", code=1).err
    assert cloud.changes() == []

    source = define(fake("db"), policies=["../broken"])
    assert "rego_unsafe_var_error" in json.dumps(run.json("lint", source, code=1))
    assert "../broken/it.rego:3" in run("create", source, code=1).err
