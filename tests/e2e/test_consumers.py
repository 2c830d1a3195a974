"""Layers and separately deployed packages, joined by their outputs."""

import pytest

import dunnage
from dunnage.state.stores.open import open_store
from tests.bed.cli import package, root, write
from tests.e2e.roots import ECHO

pytestmark = pytest.mark.slow

BASE = """
variable "net" {}
variable "password" { sensitive = true }
output "net" { value = { id = var.net, fixed = "always" } }
output "password" {
  value     = var.password
  sensitive = true
}
"""


def note(name, target, **keys):
    """A component that needs no engine, and writes its input VALUE to a file."""
    files = [{"source": "note.txt", "target": str(target)}]
    return {"name": name, "required": True, "files": files, **keys}


def stale_in(name):
    return [
        (node.node, each.input, each.deployment, each.node, each.state)
        for node in dunnage.status(name).nodes
        for each in node.stale
    ]


def test_consumers_go_stale_and_hold_their_producer(project, cli, tmp_path):
    base = project(
        root("net", layer="infra"),
        note("own", tmp_path / "own", layer="app", inputs={"VALUE": "${{ outputs.net.net.id }}"}),
        files={"net/main.tf": BASE, "note.txt": "###ZARF_VAR_VALUE###"},
        variables=[{"name": "NET"}, {"name": "PASSWORD", "sensitive": True}],
        name="base",
    )

    def shop(**inputs):
        definition = package(note("web", tmp_path / "web", inputs=inputs), name="shop")
        return write(tmp_path / "shop", {"dunnage.yaml": definition, "note.txt": "text"})

    cli("deploy", base, "-c", "--set=NET=one", "--set=PASSWORD=first-secret")
    user = shop(
        ID="net-${{ packages.base.net.net.id }}",
        FIXED="${{ packages.base.net.net.fixed }}",
        KEY="${{ packages.base.net.password }}",
    )
    dunnage.deploy(user, name="prod", confirm=True)
    assert stale_in("base") == stale_in("prod") == []

    cli("deploy", base, "-c", "--layer=infra", "--set=NET=two", "--set=PASSWORD=second-secret")
    assert stale_in("base") == [("own/files", "inputs.VALUE", "base", "net", "changed")]
    assert stale_in("prod") == [
        ("web/files", f"inputs.{name}", "base", "net", "changed") for name in ("ID", "KEY")
    ]
    shown = cli("status", "prod", "--html", "page.html").out
    for text in (shown, (tmp_path / "page.html").read_text()):
        assert "packages.base.net.net.id, from net in base, has changed" in text
        assert "dunnage deploy PKG --name prod --layer infra" in text
        assert "-secret" not in text
    assert "prod  stale" in cli("drift", "prod", code=2).out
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
    dunnage.deploy(shop(ID="${{ packages.base.net.net.id }}"), name="prod", confirm=True)
    assert "the deployment prod uses" in cli("remove", "base", "-c", "--ignore-users").err
    assert {each[-1] for each in stale_in("prod")} == {"unknown"}
    dunnage.remove("prod", confirm=True)
    assert open_store(away).keys() == []
    assert open_store().keys("deployments/prod") == []


def test_the_app_layer_needs_nothing_of_the_infrastructure(project, cli, tmp_path):
    guarded = {"passEnv": ["CLOUD_TOKEN"], "env": {"CLOUD_REGION": "${{ vars.REGION }}"}}
    source = project(
        root("net", guarded, layer="infra", inputs={"value": "${{ vars.REGION }}"}),
        note("app", tmp_path / "app", layer="app", inputs={"VALUE": "${{ outputs.net.value }}"}),
        files={"net/main.tf": ECHO, "note.txt": "###ZARF_VAR_VALUE###"},
        variables=[{"name": "REGION", "pattern": "^.+$"}],
    )
    archive = cli.json("create", source, "-o", tmp_path)["path"]
    flags = ("-c", "--store", tmp_path / "shared")
    cli.with_env(CLOUD_TOKEN="t")("deploy", archive, *flags, "--layer=infra", "--set=REGION=north")

    home = tmp_path / "teammate"
    teammate = cli.with_env(DUNNAGE_HOME=home, DUNNAGE_CACHE=home / "cache", PATH="/nowhere")
    teammate("deploy", archive, *flags, "--layer=app")
    assert (tmp_path / "app").read_text() == "north"
    assert sum(each.stat().st_size for each in home.rglob("*") if each.is_file()) < 1 << 20
    assert not list(home.glob("workspaces/*/net"))

    write(source, {"note.txt": "###ZARF_VAR_REGION###"})
    refused = cli("deploy", source, *flags, "--layer=app", code=1)
    assert "the variable REGION has no value" in refused.err
    assert (tmp_path / "app").read_text() == "north"


def test_a_nested_user_holds_on_through_a_failed_redeploy(project, cli, tmp_path):
    base = project(root("net", inputs={"value": 1}), files={"net/main.tf": ECHO}, name="base")
    cli("deploy", base, "-c")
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
