"""Layers and separately deployed packages, joined by their outputs."""

import pytest

import dunnage
from dunnage.state.stores.open import open_store
from tests.bed.cli import package, write
from tests.deployment.fake_kind import fake
from tests.e2e.test_consumers import note


def stale_in(name):
    return [
        (node.node, each.input, each.deployment, each.node, each.state)
        for node in dunnage.status(name).nodes
        for each in node.stale
    ]


def test_consumers_go_stale_and_hold_their_producer(define, run, tmp_path):
    net = {"id": "${{ vars.NET }}", "fixed": "always"}
    base = define(
        fake("net", layer="infra", inputs={"value": net, "secret": "${{ vars.PASSWORD }}"}),
        note("own", tmp_path / "own", layer="app", inputs={"VALUE": "${{ outputs.net.value.id }}"}),
        files={"note.txt": "###ZARF_VAR_VALUE###"},
        variables=[{"name": "NET"}, {"name": "PASSWORD", "sensitive": True}],
        name="base",
    )

    def shop(**inputs):
        definition = package(note("web", tmp_path / "web", inputs=inputs), name="shop")
        return write(tmp_path / "shop", {"dunnage.yaml": definition, "note.txt": "text"})

    run("deploy", base, "-c", "--set=NET=one", "--set=PASSWORD=first-secret")
    user = shop(
        ID="net-${{ packages.base.net.value.id }}",
        FIXED="${{ packages.base.net.value.fixed }}",
        KEY="${{ packages.base.net.secret }}",
    )
    dunnage.deploy(user, name="prod", confirm=True)
    assert stale_in("base") == stale_in("prod") == []

    run("deploy", base, "-c", "--layer=infra", "--set=NET=two", "--set=PASSWORD=second-secret")
    assert stale_in("base") == [("own/files", "inputs.VALUE", "base", "net", "changed")]
    assert stale_in("prod") == [
        ("web/files", f"inputs.{name}", "base", "net", "changed") for name in ("ID", "KEY")
    ]
    shown = run("status", "prod", "--html", "page.html").out
    for text in (shown, (tmp_path / "page.html").read_text()):
        assert "packages.base.net.value.id, from net in base, has changed" in text
        assert f"dunnage deploy {user} --name prod --layer infra --reuse-inputs" in text
        assert "-secret" not in text
    assert "prod  stale" in run("drift", "prod", code=2).out
    assert dunnage.fix("prod", confirm=True).result is None

    for chosen in ({}, {"layers": ["infra", "app"]}):
        with pytest.raises(dunnage.DunnageError, match="while web in the deployment prod uses it"):
            dunnage.remove("base", confirm=True, **chosen)
    assert (tmp_path / "own").read_text() == "one"
    other = package(note("other", tmp_path / "other"), name="base")
    dropped = write(tmp_path / "dropped", {"dunnage.yaml": other, "note.txt": "text"})
    with pytest.raises(dunnage.DunnageError, match="while web in the deployment prod uses it"):
        dunnage.deploy(dropped, prune=True, confirm=True)
    assert not (tmp_path / "other").exists()
    dunnage.remove("base", components=["own"], confirm=True)

    # From another store the producer cannot see its user, but for the note.
    away = tmp_path / "away"
    dunnage.move_state("base", away)
    with pytest.raises(dunnage.DunnageError, match="while web in the deployment prod uses it"):
        dunnage.remove("base", confirm=True, store=away)
    dunnage.deploy(user, name="prod", confirm=True)
    assert stale_in("prod") == []
    assert dunnage.drift("prod")[0].status == "in-sync"
    dunnage.deploy(shop(ID="by hand"), name="prod", confirm=True)
    assert dunnage.plan("base", destroy=True, store=away).destroy
    dunnage.deploy(shop(ID="${{ packages.base.net.value.id }}"), name="prod", confirm=True)
    assert "the deployment prod uses" in run("remove", "base", "-c", "--ignore-users").err
    assert {each[-1] for each in stale_in("prod")} == {"unknown"}
    dunnage.remove("prod", confirm=True)
    assert open_store(away).keys() == []
    assert open_store().keys("deployments/prod") == []


def test_a_nested_user_holds_on_through_a_failed_redeploy(define, run, tmp_path):
    base = define(fake("net", inputs={"value": 1}), name="base")
    run("deploy", base, "-c")
    other = package(note("other", tmp_path / "other"), name="base")
    dropped = write(tmp_path / "dropped", {"dunnage.yaml": other, "note.txt": "text"})
    dunnage.plan(dropped, prune=True, out=tmp_path / "saved")

    def shop(value, command):
        runs = {"name": "run", "required": True}
        runs["actions"] = {"onDeploy": {"before": [{"cmd": command}]}}
        holder = {"name": "web", "required": True, "inputs": {"VALUE": value}}
        files = {
            "dunnage.yaml": package(holder | {"package": {"source": "inner"}}, name="shop"),
            "inner/dunnage.yaml": package(runs, name="inner"),
        }
        return write(tmp_path / "shop", files)

    dunnage.deploy(shop("${{ packages.base.net.value }}", "true"), confirm=True)
    with pytest.raises(dunnage.Incomplete):
        dunnage.deploy(shop("by hand", "false"), confirm=True)
    with pytest.raises(dunnage.DunnageError, match="while web in the deployment shop uses it"):
        dunnage.deploy(dropped, plan_file=tmp_path / "saved", confirm=True)
    dunnage.deploy(shop("by hand", "true"), confirm=True)
    dunnage.deploy(dropped, plan_file=tmp_path / "saved", confirm=True)
    assert [each.component for each in dunnage.status("base").nodes] == ["other"]
