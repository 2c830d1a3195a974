"""Layers and separately deployed packages, joined by their outputs."""

import pytest

from tests.bed.cli import root, write
from tests.e2e.roots import ECHO

pytestmark = pytest.mark.slow


def note(name, target, **keys):
    """A component that needs no engine, and writes its input VALUE to a file."""
    files = [{"source": "note.txt", "target": str(target)}]
    return {"name": name, "required": True, "files": files, **keys}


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
