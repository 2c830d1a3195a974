import json
import subprocess
from pathlib import Path

import pytest

from tests.bed.cli import root
from tests.e2e.roots import ECHO, FILE, addresses, lines, noting

pytestmark = pytest.mark.slow


def test_two_deployments_and_a_partial_upgrade(project, ship, offline, tmp_path):
    log = tmp_path / "log"

    def release(version):
        inputs = {"value": "${{ deployment.name }}-${{ vars.SITE }}"}
        return ship(
            project(
                root("base", layer="infra", inputs=inputs),
                root("app", layer="app", inputs=inputs),
                files={f"{n}/main.tf": noting(log, f"{n}-v{version}") for n in ("base", "app")},
                variables=[{"name": "SITE"}],
                version=str(version),
            )
        )

    first, second = release(1), release(2)
    offline("deploy", first, "-c", "--name", "dev", "--set", "SITE=north")
    offline("deploy", first, "-c", "--name", "prod", "--set", "SITE=south")
    prod = offline.json("status", "prod")
    offline("deploy", second, "-c", "--name", "dev", "--set", "SITE=north", "--layer", "app")
    versions = [node["package"]["version"] for node in offline.json("status", "dev")["nodes"]]
    assert versions == ["1", "2"]

    Path(first).unlink()
    Path(second).unlink()
    log.unlink()
    offline("remove", "dev", "-c")
    assert lines(log) == ["destroy app-v2 dev-north", "destroy base-v1 dev-north"]
    assert offline.json("status", "prod") == prod
    offline("remove", "prod", "-c")
    assert lines(log)[2:] == ["destroy app-v1 prod-south", "destroy base-v1 prod-south"]


def test_a_rename_keeps_state_and_frees_the_old_name(project, cli):
    files = {"old/main.tf": ECHO, "new/main.tf": ECHO}
    cli("deploy", project(root("old"), files=files), "-c")
    made = cli.json("output", "demo", "old")["id"]

    result = cli.json("deploy", project(root("new", movedFrom="old"), files=files), "-c")
    assert (result["plan"]["nodes"][0]["movedFrom"], result["total"]) == ("old", {})
    assert cli.json("output", "demo", "new")["id"] == made

    cli("deploy", project(root("new"), root("old"), files=files), "-c")
    assert cli.json("output", "demo", "new")["id"] == made
    assert cli.json("output", "demo", "old")["id"] != made
    pruned = cli.json("deploy", project(root("new"), files=files), "-c", "--prune")
    assert pruned["total"] == {"delete": 1}
    assert cli.json("output", "demo", "new")["id"] == made


def test_a_provider_that_the_new_version_drops_still_destroys(engine_name, project, cli, tmp_path):
    inputs = {"path": str(tmp_path / "made"), "text": "x"}
    first = project(root("a", inputs=inputs), files={"a/main.tf": FILE}, engine=engine_name)
    cli("deploy", first, "-c")
    cli("deploy", project(root("a"), files={"a/main.tf": ECHO}, engine=engine_name), "-c")
    assert not (tmp_path / "made").exists()
    cli("remove", "demo", "-c")


def test_the_workspace_path_survives_a_new_layout(project, cli):
    code = """
    resource "terraform_data" "this" {
      triggers_replace = abspath(path.module)
      provisioner "local-exec" { command = "echo written > note" }
    }
    output "folder" { value = abspath(path.module) }
    """
    cli("deploy", project(root("net"), files={"net/main.tf": code, "net/old.tf": ""}), "-c")
    folder = Path(cli.json("output", "demo", "net")["folder"])
    assert folder.name == "net"

    calls = 'module "m" { source = "../../../modules/m" }\nlocals { x = file("../../prod/x") }'
    files = {
        "envs/prod/network/main.tf": code,
        "envs/prod/network/calls.tf": calls,
        "envs/prod/x": "x",
        "modules/m/main.tf": "",
    }
    moved = project(root("net", {"source": "envs/prod/network"}), files=files)
    assert cli.json("deploy", moved, "-c")["total"] == {}
    assert (folder / "note").read_text() == "written\n"
    assert not (folder / "old.tf").exists()

    files["envs/prod/net/beside.txt"] = "a sibling with the root's first name"
    clashing = {"source": "envs/prod/network", "include": ["envs/prod/net"]}
    cli("deploy", project(root("net", clashing), files=files), "-c")
    folder = Path(cli.json("output", "demo", "net")["folder"])
    assert sorted(each.name for each in folder.parent.glob("net/*")) == ["beside.txt"]
    assert (folder / "note").exists()


def test_kept_files_and_state_follow_the_store_to_another_machine(project, cli, tmp_path):
    code = """
    resource "terraform_data" "this" {
      provisioner "local-exec" { command = "mkdir out; echo secret > out/kubeconfig" }
      provisioner "local-exec" {
        when    = destroy
        command = "test -s out/kubeconfig"
      }
    }
    """
    source = project(root("a", {"keep": ["out"]}), files={"a/main.tf": code})
    cli = cli.with_env(DUNNAGE_STORE=tmp_path / "store")
    cli("deploy", source, "-c")
    other = cli.with_env(DUNNAGE_HOME=tmp_path / "other")
    assert "not on this machine" in other("remove", "demo", "-c", code=1).err
    assert not other.json("plan", source)["hasChanges"]
    assert other.json("remove", "demo", "-c")["total"] == {"delete": 1}


def test_state_import_adopts_what_the_plain_engine_made(engine_name, project, cli, programs):
    source = project(root("a"), files={"a/main.tf": ECHO}, engine=engine_name)
    apply = [programs.engine(engine_name), "apply", "-auto-approve"]
    subprocess.run(apply, cwd=source / "a", check=True, capture_output=True)
    state = source / "a" / "terraform.tfstate"
    made = json.loads(state.read_text())["outputs"]["id"]["value"]

    assert (
        "not a state file" in cli("state", "import", "demo", "a", source / "a/main.tf", code=1).err
    )
    assert "dunnage state import" in cli("lint", source).out
    assert cli.json("state", "import", "demo", "a", state) == {"resources": 1}
    assert cli.json("deploy", source, "-c")["total"] == {}
    assert cli.json("output", "demo", "a")["id"] == made

    cli("exec", "demo", "a", "--", "state", "mv", "terraform_data.this", "terraform_data.that")
    assert addresses(cli, "demo", "a") == ["terraform_data.that"]
    assert "--force" in cli("state", "import", "demo", "a", state, code=1).err
    cli("state", "import", "demo", "a", state, "--force")
    assert addresses(cli, "demo", "a") == ["terraform_data.this"]
    assert not cli.json("plan", source)["hasChanges"]


def test_lost_state_is_not_taken_for_a_fresh_start(project, cli, tmp_path):
    source = project(root("a"), files={"a/main.tf": ECHO})
    cli("deploy", source, "-c", "--store", tmp_path / "store")
    next((tmp_path / "store").rglob("state.tfstate")).unlink()
    for command in (["deploy", source], ["remove", "demo"]):
        done = cli(*command, "-c", "--store", tmp_path / "store", code=1)
        assert "holds no state" in done.err


def test_one_backend_never_serves_two_owners(project, cli, tmp_path):
    backend = {"backend": {"type": "local", "config": {"path": str(tmp_path / "fixed.tfstate")}}}
    files = {"a/main.tf": ECHO, "b/main.tf": ECHO}
    source = project(root("a", backend), files=files)
    cli("deploy", source, "-c", "--name", "prod")
    refusal = cli("deploy", source, "-c", "--name", "dev", code=1).err
    assert "holds the state of a in the deployment prod" in refusal
    renamed = project(root("b", backend), files=files)
    assert "movedFrom: a" in cli("deploy", renamed, "-c", "--name=prod", "--prune", code=1).err


def test_neither_keep_nor_exec_changes_what_the_next_deploy_sees(project, cli):
    code = 'resource "terraform_data" "user" { for_each = fileset(path.module, "*.yaml") }'
    files = {"a/main.tf": code, "a/ann.yaml": ""}
    keeping = root("a", {"keep": ["*"]})
    cli("deploy", project(keeping, files=files | {"a/bob.yaml": ""}), "-c")
    cli("exec", "demo", "a", "--", "workspace", "new", "scratch")
    assert cli.json("deploy", project(keeping, files=files), "-c")["total"] == {"delete": 1}
