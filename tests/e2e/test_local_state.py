"""A first deploy beside a state file that it would ignore."""

import json
import re
import shlex
import shutil
import subprocess

import pytest

import dunnage
from tests.bed.cli import package, root, write
from tests.e2e.roots import ECHO

STATE = json.dumps({"version": 4, "serial": 1, "lineage": "a", "outputs": {"a": {"value": 1}}})
EMPTY = json.dumps({"version": 4, "serial": 1, "lineage": "a"})
WORKSPACE = "terraform.tfstate.d/prod/terraform.tfstate"


def backend(path):
    return f'terraform {{\n  backend "local" {{ path = "{path}" }}\n}}\n'


def states(folder, component, files):
    write(folder, {"dunnage.yaml": package(component), **files})
    found = (each.summary for each in dunnage.lint(folder))
    return [each.split()[0] for each in found if "is state, which" in each]


@pytest.mark.parametrize(
    ("code", "settings", "file", "is_ignored"),
    [
        ("", {}, "a/terraform.tfstate", True),
        ("", {}, f"a/{WORKSPACE}", True),
        ("", {"workspace": "prod"}, f"a/{WORKSPACE}", True),
        ("", {"workspace": "${{ deployment.name }}"}, f"a/{WORKSPACE}", True),
        ("", {"workspace": "test"}, f"a/{WORKSPACE}", False),
        (backend("../states/a.json"), {}, "states/a.json", True),
        ("", {"backend": {"type": "local", "config": {"path": "b"}}}, "a/b", True),
        ("", {"backend": {"type": "s3"}}, "a/terraform.tfstate", True),
        (backend("HERE/a/terraform.tfstate"), {}, "a/terraform.tfstate", False),
    ],
)
def test_where_the_engine_leaves_state(tmp_path, code, settings, file, is_ignored):
    component = {"name": "a", "terraform": {"source": "a", **settings}}
    files = {"a/main.tf": code.replace("HERE", str(tmp_path)), file: STATE}
    assert states(tmp_path, component, files) == [file] * is_ignored
    assert states(tmp_path, component, {file: EMPTY}) == []


def test_where_terragrunt_leaves_state(tmp_path):
    contents = backend("${get_terragrunt_dir()}/../b.json")
    generate = f'generate "b" {{\n path = "b.tf"\n contents = <<EOF\n{contents}EOF\n}}'
    fixed = f'remote_state {{\n backend = "local"\n config = {{ path = "{tmp_path}/c" }}\n}}'
    units = {"a": "", "b": generate, "c": fixed}
    files = {f"live/{name}/terragrunt.hcl": text for name, text in units.items()}
    files |= {f"live/{name}/main.tf": "" for name in units}
    left = [f"live/a/.terragrunt-cache/x/y/{WORKSPACE}", "live/b.json"]
    component = {"name": "tree", "terragrunt": {"source": "live"}}
    assert states(tmp_path, component, files | dict.fromkeys([*left, "c"], STATE)) == left


@pytest.mark.slow
def test_a_first_deploy_stops_until_the_state_is_imported(project, cli, programs):
    source = project(root("a"), files={"a/main.tf": ECHO})
    clean = cli.json("create", source, "-o", "clean")["path"]
    apply = [programs.engine("opentofu"), "apply", "-auto-approve"]
    subprocess.run(apply, cwd=source / "a", check=True, capture_output=True)
    archive = cli.json("create", source)["path"]
    assert "state import demo a a/terraform.tfstate" in cli("deploy", archive, "-c", code=1).err
    assert cli.json("plan", archive, "--ignore-local-state")["hasChanges"]

    shutil.copytree(source / "a", cli.cwd / "a")
    assert "state import demo a a/terraform.tfstate" in cli("plan", clean, code=1).err
    shutil.rmtree(cli.cwd / "a")

    said = cli("deploy", source, "-c", code=1).err
    cli(*shlex.split(re.search(r"dunnage (state import [^`\n]+)", said)[1]))
    assert cli.json("deploy", source, "-c")["total"] == {}
    assert not cli.json("plan", archive)["hasChanges"]


@pytest.mark.slow
def test_a_removal_takes_the_outputs_out_of_a_backend(cli, project, tmp_path):
    state = tmp_path / "shared.tfstate"
    code = backend(state) + 'output "region" { value = "north" }\n'
    cli("deploy", project(root("a"), files={"a/main.tf": code}), "--confirm")
    assert list(json.loads(state.read_text())["outputs"]) == ["region"]
    cli("remove", "demo", "--confirm")
    assert json.loads(state.read_text())["outputs"] == {}
