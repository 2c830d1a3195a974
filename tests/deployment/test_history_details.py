"""What the history keeps of each run, and what it must not."""

import json
from pathlib import Path

import pytest

from dunnage import host
from dunnage.cli.terminal import Terminal
from dunnage.deployment import revision_details
from dunnage.deployment.history import record_refusal
from dunnage.deployment.open import open_session
from dunnage.deployment.settings import RunSettings
from dunnage.errors import DunnageError, Location, Problem
from dunnage.events import Warned
from dunnage.state.revision_details import VERSIONS
from tests.deployment.fake_kind import FakeKind, fake
from tests.web.samples import change, plan_of

SECRET = "correct-horse-battery"


def shop(define, *, version="1.0.0", sensitive=False, **keys):
    inputs = {"value": "${{ vars.SIZE }}", "secret": "${{ vars.PASSWORD }}"}
    variables = [
        {"name": "SIZE", "default": "small", "sensitive": sensitive},
        {"name": "PASSWORD", "default": "first-secret", "sensitive": True},
    ]
    return define(fake("db", inputs=inputs, **keys), variables=variables, version=version)


def refuse(detail):
    def raising():
        raise DunnageError("thing: over quota", detail=detail, location=Location("db/main.tf", 14))

    return raising


def history_text(store=None):
    return Path(store or host.home_folder() / "store", "deployments/demo/record.json").read_text()


def test_changes_and_causes_are_kept_and_shown(define, cloud, run, monkeypatch):
    monkeypatch.setenv("SITE", "passed-value")
    run("deploy", shop(define), "-c")
    source = shop(define, version="1.1.0")
    run("deploy", source, "-c", "--set=SIZE=medium", f"--set=PASSWORD={SECRET}")
    cloud.before["db"] = refuse(f"login {SECRET} at https://admin:hunter2@db.test/passed-value")
    run("deploy", source, "-c", "--reuse-inputs", "--set=SIZE=large", "--pass-env=SITE", code=1)

    _, second, third = (each["details"] for each in run.json("history", "demo")["revisions"])
    assert second["resources"] == [
        {"node": "db", "address": "thing", "action": "update", "attributes": []}
    ]
    assert [
        (e["name"], e["before"], e["after"]) for e in second["versions"] + second["inputs"]
    ] == [
        ("package", "demo 1.0.0", "demo 1.1.0"),
        ("vars.PASSWORD", None, None),
        ("vars.SIZE", "small", "medium"),
    ]
    [cause] = third["causes"]
    assert [cause[key] for key in ("node", "resource", "file", "line")] == [
        *("db", "thing", "db/main.tf", 14)
    ]
    assert not [
        each
        for each in (SECRET, "first-secret", "hunter2", "passed-value")
        if each in history_text()
    ]
    status = run("status", "demo", "--html=page.html").out
    for text in (status, run("history", "demo").out, Path("page.html").read_text()):
        assert "over quota" in text
        assert "db/main.tf:14" in text
    assert '"small" → "medium"' in run("history", "demo", 2).out
    assert "has no revision 9" in run("history", "demo", 9, code=1).err

    # A success clears the cause. An input that becomes sensitive loses its earlier values.
    del cloud.before["db"]
    run("deploy", shop(define, sensitive=True), "-c", "--reuse-inputs")
    assert "over quota" not in run("status", "demo").out
    assert "over quota" in run("history", "demo").out
    assert "medium" not in history_text()


def test_the_main_store_gets_no_text_of_a_layer_with_its_own(define, cloud, run, tmp_path):
    stores = ("--store=main", "--store=infra=locked")
    source = shop(define, layer="infra")
    run("deploy", source, "-c", *stores)
    cloud.before["db"] = refuse("the account 123456 is full")
    run("deploy", source, "-c", "--set=SIZE=gigantic", *stores, code=1)
    everything = "".join(e.read_text() for e in Path("main").rglob("*.json"))
    assert "vars.SIZE" in everything
    assert not [each for each in ("123456", "gigantic") if each in everything]
    assert "123456" in run("status", "demo", "--store=main").out
    (tmp_path / "locked").rename(tmp_path / "away")
    assert "its layer has a store of its own" in run("status", "demo", "--store=main").out


def test_the_history_is_bounded(define, cloud, run, monkeypatch):
    monkeypatch.setattr(revision_details, "HISTORY_BYTES", 8000)
    source = shop(define)
    cloud.before["db"] = refuse("start " + "é" * 1_000_000 + " the end")
    for _ in range(3):
        run("deploy", source, "-c", code=1)
    assert len(history_text().encode()) < 12_000
    *older, latest = json.loads(history_text())["history"]
    assert [each["details"] for each in older] == [None, None]
    detail = latest["details"]["causes"][0]["detail"]
    assert (detail[:5], detail[-7:]) == ("start", "the end")
    assert "Only its result and counts are recorded" in run("history", "demo").out


@pytest.mark.parametrize("verb", ["plan", "status", "drift"])
def test_a_page_repeats_the_warnings_of_its_command(verb, define, run, monkeypatch):
    source = shop(define)
    run("deploy", source, "-c")
    warning = Warned(problem=Problem("the moon is full", severity="warning"))
    monkeypatch.setattr(Terminal, "__enter__", lambda terminal: terminal.on_event(warning))
    done = run(verb, source if verb == "plan" else "demo", "--html=page.html")
    assert "the moon is full" in done.err
    assert "the moon is full" in Path("page.html").read_text()


def test_a_refused_run_is_told_and_leaves_the_deployment_as_it_was(define, run):
    run("deploy", shop(define), "-c")
    denial = Problem("deny_public: thing is public", node="db")
    for _ in range(2):
        with open_session("demo", "test", RunSettings.of({}), existing=True) as session:
            record_refusal(session, "deploy", plan_of({"db": [change("thing")]}), [denial])
    first, refused = run.json("history", "demo")["revisions"]
    assert (first["result"], refused["result"]) == ("succeeded", "refused")
    assert refused["details"]["causes"][0]["resource"] == "thing"
    status = run("status", "demo", "--html=page.html").out
    assert "deployed, last run refused" in status
    assert "deny_public" in status
    assert "deny_public" in Path("page.html").read_text()
    run("drift", "demo")
    run("deploy", shop(define), "-c")
    assert [each["number"] for each in run.json("history", "demo")["revisions"]] == [1, 2, 3]
    assert "deny_public" not in run("status", "demo").out


def test_a_deploy_that_fails_while_planning_is_told_once(define, run, monkeypatch):
    run("deploy", shop(define), "-c")
    monkeypatch.setenv("SITE", "passed-value")
    with monkeypatch.context() as patch:
        patch.setattr(FakeKind, "plan", lambda *_: refuse(f"{SECRET} at passed-value")())
        given = (shop(define, version="2.0.0"), f"--set=PASSWORD={SECRET}", "--pass-env=SITE")
        for command in (("deploy", "-c"), ("plan",), ("deploy", "-c")):
            run(*command, *given, code=1)
    _, failed = run.json("history", "demo")["revisions"]
    assert (failed["result"], failed["package"]["version"]) == ("failed", "2.0.0")
    assert failed["details"]["causes"][0]["detail"] == "(sensitive) at (sensitive)"
    status = run("status", "demo", "--html=page.html").out
    assert "deployed, last plan failed" in status
    for text in (status, run("history", "demo").out, Path("page.html").read_text()):
        assert "db/main.tf:14" in text
    assert Path("page.html").read_text().count('data-result="failed" data-stopped') == 1
    run("drift", "demo")
    run("deploy", shop(define), "-c")
    assert "over quota" not in run("status", "demo").out


def test_a_version_that_an_earlier_record_lacks_is_unknown(define, run, monkeypatch):
    apply, facts = FakeKind.apply, {"versions": ["a plugin's own fact"]}
    monkeypatch.setattr(
        FakeKind, "apply", lambda *given: apply(*given).model_copy(update={"facts": facts})
    )
    run("deploy", shop(define), "-c")
    for size, version in (("medium", "1.0"), ("large", "1.1")):
        facts[VERSIONS] = {"chart web": version}
        run("deploy", shop(define), "-c", f"--set=SIZE={size}")
    history = run("history", "demo").out
    for told in ("unknown → 1.0", "1.0 → 1.1"):
        assert f"chart web of db: {told}" in history
