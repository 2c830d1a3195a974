import json
import os
import signal
import subprocess
from pathlib import Path

import pytest

from dunnage import disk
from dunnage.archive.frames import zstd
from tests.bed.cli import wait_until, write
from tests.bed.git import commit_all
from tests.bed.moto import REGION
from tests.bed.programs import TERRAGRUNT

pytestmark = pytest.mark.slow

INCLUDE = 'include "root" {\n  path = find_in_parent_folders("root.hcl")\n}\n'
ECHO = """
variable "value" {}
resource "terraform_data" "it" { input = var.value }
output "value" { value = terraform_data.it.output }
"""


@pytest.fixture(autouse=True)
def _terragrunt(programs):
    programs.require(TERRAGRUNT)


def tree(source="live", inputs=None, **keys):
    block = {"source": source, **keys}
    return {"name": "tree", "required": True, "inputs": inputs or {}, "terragrunt": block}


def needing(name):
    return f"""
dependency "it" {{
  config_path  = "../{name}"
  mock_outputs = {{ value = "mock" }}
}}
inputs = {{ value = dependency.it.outputs.value }}
"""


def workspaces(far):
    return Path(far.env["DUNNAGE_HOME"]) / "workspaces"


def test_a_tree_that_plain_terragrunt_applied_plans_no_change(
    project, ship, offline, moto, programs, tmp_path
):
    """Its root is of the old style, and it is packed with no credentials."""
    root = f"""
        remote_state {{
          backend  = "s3"
          generate = {{ path = "backend.tf", if_exists = "overwrite_terragrunt" }}
          config = {{
            bucket         = "state-${{get_aws_account_id()}}"
            key            = "${{path_relative_to_include()}}/tofu.tfstate"
            region         = "{REGION}"
            use_path_style = true
          }}
        }}
        terraform {{
          source = "${{get_repo_root()}}/modules//echo"
        }}
    """
    include = "include {\n  path = find_in_parent_folders()\n}\n"
    files = {
        "live/terragrunt.hcl": root,
        "live/prod/one/terragrunt.hcl": include + "inputs = { value = get_aws_account_id() }\n",
        "live/prod/two/terragrunt.hcl": include + needing("one"),
        "modules/echo/main.tf": ECHO,
    }
    lone = tree("live/prod/two", passEnv=["AWS_*"]) | {"name": "lone", "required": False}
    source = project(tree(passEnv=["AWS_*"]), lone, files=files)
    commit_all(source)
    bucket = "state-123456789012"
    moto.add_bucket(bucket)
    far = offline.with_env(**moto.env, AWS_REGION=REGION)
    plain = far.with_env(PATH=f"{programs.bin}{os.pathsep}{far.env['PATH']}")
    apply = ("run", "--all", "--non-interactive", "--working-dir", source / "live/prod", "apply")
    plain.finish(plain.spawn("terragrunt", *apply))
    before = moto.objects(bucket)
    assert sorted(before) == ["prod/one/tofu.tfstate", "prod/two/tofu.tfstate"]

    archive = ship(source)
    far = far.with_env(PATH=tmp_path / "no-git")
    plan = far.json("deploy", archive, "--confirm")["plan"]
    assert [node["node"] for node in plan["nodes"]] == ["tree/prod/one", "tree/prod/two"]
    assert not any(node["changes"] or node["deferred"] for node in plan["nodes"])
    assert moto.objects(bucket) == before
    assert far.json("output", "demo", "tree/prod/two") == {"value": "123456789012"}

    # By itself, that unit reads its dependency from the bucket, and then finds its state taken.
    refused = far("plan", archive, "--components", "lone", code=1).text
    assert "its backend holds the state of tree/prod/two" in refused


def test_a_failing_unit_names_its_place_and_stops_only_its_dependents(project, ship, offline):
    failing = """
        resource "terraform_data" "it" {
          provisioner "local-exec" {
            command = "echo the disk is full; exit 1"
          }
        }
        output "value" { value = terraform_data.it.id }
    """
    files = {
        "modules/bad/main.tf": failing,
        "live/bad/terragrunt.hcl": 'terraform {\n  source = "../../modules/bad"\n}\n',
        "live/after/terragrunt.hcl": needing("bad"),
        "live/good/terragrunt.hcl": 'inputs = { value = "fine" }',
        "live/typo/terragrunt.hcl": needing("good").replace("outputs.value", "outputs.valeu"),
        "live/hooked/terragrunt.hcl": needing("good")
        + 'terraform {\n  before_hook "gate" {\n    commands = ["apply"]\n'
        + '    execute = ["sh", "-c", "echo closed >&2; exit 3"]\n  }\n}\n',
        **{f"live/{name}/main.tf": ECHO for name in ("after", "good", "typo", "hooked")},
    }
    archive = ship(project(tree(), files=files))
    done = offline("deploy", archive, "--confirm", "--json", code=1)
    problems = {
        each["node"]: (each["location"]["file"], each["location"]["line"], each["summary"])
        for each in done.json["problems"]
    }
    assert problems == {
        "tree/bad": ("modules/bad/main.tf", 2, "terraform_data.it: local-exec provisioner error"),
        "tree/typo": ("live/typo/terragrunt.hcl", 5, "Unsupported attribute"),
        "tree/hooked": ("live/hooked/terragrunt.hcl", 7, "the hook 'gate' failed"),
    }
    states = {node["node"]: node["status"] for node in done.json["nodes"]}
    assert (states["tree/good"], states["tree/after"]) == ("applied", "not-run")
    assert offline.json("output", "demo", "tree/good") == {"value": "fine"}


def test_a_lone_unit_with_hooks_arguments_and_an_interrupt(
    project, ship, offline, engine_name, tmp_path
):
    log, gate = tmp_path / "hooks.log", tmp_path / "gate"
    files = {
        "root.hcl": """
            remote_state {
              backend  = "local"
              generate = { path = "backend.tf", if_exists = "overwrite" }
              config   = { path = "${get_terragrunt_dir()}/terraform.tfstate" }
            }
            terraform {
              extra_arguments "values" {
                commands           = get_terraform_commands_that_need_vars()
                required_var_files = ["${get_parent_terragrunt_dir()}/common.tfvars"]
              }
              after_hook "note" {
                commands = ["apply", "destroy"]
                execute  = ["${get_parent_terragrunt_dir()}/note.sh"]
              }
            }
        """,
        "common.tfvars": 'size = "from the file"\n',
        "note.sh": f"#!/bin/sh\n$TG_CTX_TF_PATH version -json && echo $TG_CTX_COMMAND >>{log}\n",
        "unit/terragrunt.hcl": INCLUDE
        + 'inputs = { size = "input", zone = "input", now = uuid(), key = get_env("KEY") }\n',
        "unit/main.tf": f"""
            variable "size" {{}}
            variable "zone" {{ type = list(string) }}
            variable "now" {{}}
            variable "key" {{ sensitive = true }}
            variable "region" {{ default = "default" }}
            resource "terraform_data" "first" {{}}
            resource "terraform_data" "slow" {{
              input = [terraform_data.first.id, nonsensitive(var.key)]
              provisioner "local-exec" {{
                command = "test -e {gate} || {{ touch {gate}; exec sleep 600; }}"
              }}
            }}
            output "all" {{ value = [var.size, var.zone, var.region] }}
        """,
    }
    component = tree("unit", {"zone": ["a", "b"]}, passEnv=["KEY"])
    variables = [{"name": "REGION", "default": "zarf"}]
    archive = ship(project(component, files=files, engine=engine_name, variables=variables))
    far = offline.with_env(KEY="hunter2-hunter2", TF_VAR_region="ambient")

    running = far.start("deploy", archive, "--confirm")
    wait_until(lambda: gate.exists() or running.poll() is not None, "the apply has begun")
    running.send_signal(signal.SIGINT)
    shown = far.finish(running, code=None).text
    assert "its state is saved" in shown
    disk.remove_tree(workspaces(far))
    assert "terraform_data.first" in far("exec", "demo", "tree", "--", "state", "list").out

    shown += far("deploy", archive, "--confirm").text
    assert far.json("output", "demo", "tree") == {"all": ["from the file", ["a", "b"], "default"]}
    shown += far("remove", "demo", "--confirm").text
    assert log.read_text().split() == ["apply", "destroy"]
    assert "hunter2" not in shown


def test_a_stack_of_local_remote_and_registry_units(project, ship, offline, registry, tmp_path):
    typed = ECHO.replace("{}", "{ type = any }")
    registry.add_module("acme/echo/local", "1.2.0", {"inner/main.tf": typed})
    catalog = {
        "units/echo/terragrunt.hcl": f"""
            terraform {{
              source = "tfr://{registry.host}/acme/echo/local//inner?version=${{values.version}}"
            }}
            inputs = {{ value = values.value }}
        """,
    }
    address = commit_all(write(tmp_path / "catalog", catalog))
    files = {
        "live/terragrunt.stack.hcl": f"""
            unit "first" {{
              source = "git::{address}//units/echo?ref=v1"
              path   = "first"
              values = {{ version = "1.2.0", value = {{ word = get_env("WORD"), n = [1, null] }} }}
            }}
            unit "second" {{
              source = "../units/follower"
              path   = "second"
            }}
        """,
        "units/follower/terragrunt.hcl": needing("first"),
        "units/follower/main.tf": typed,
    }
    archive = ship(project(tree(env={"WORD": "${{ deployment.name }}"}), files=files))
    disk.remove_tree(tmp_path / "catalog")
    offline("deploy", archive, "--confirm")
    value = {"value": {"word": "demo", "n": [1, None]}}
    assert offline.json("output", "demo", "tree") == {"first": value, "second": value}


def test_imported_state_lasts_through_upgrades_and_moves_to_a_backend(
    project, ship, offline, programs, tmp_path
):
    by_hand = write(tmp_path / "by-hand", {"main.tf": ECHO})
    apply = [programs.engine("opentofu"), "apply", "-auto-approve", "-var=value=1"]
    subprocess.run(apply, cwd=by_hand, capture_output=True, check=True)
    offline("state", "import", "demo", "tree/db", by_hand / "terraform.tfstate")

    def version(root, module=ECHO, flags=()):
        unit = INCLUDE + 'terraform {\n  source = "../../modules//db"\n}\ninputs = { value = 1 }\n'
        files = {
            "live/root.hcl": root,
            "live/db/terragrunt.hcl": unit,
            "modules/db/main.tf": module,
        }
        return ship(project(tree(), files=files), *flags)

    def generating(value):
        lines = ['generate "extra" {', 'path = "extra.tf"', 'if_exists = "overwrite"']
        return "\n".join([*lines, "contents = <<EOF", 'output "extra" {', value, "}", "EOF", "}\n"])

    plan = offline.json("deploy", version(generating("value = 1")), "--confirm")["plan"]
    assert plan["nodes"][0]["changes"] == []
    unchecked = version(generating("value = var.no"), flags=["--skip-validate"])
    [problem] = offline.json("plan", unchecked, code=1)["problems"]
    assert (problem["location"]["file"], problem["location"]["line"]) == ("live/root.hcl", 6)

    # The generated file goes with its block, and this backend is given by flags.
    elsewhere = tmp_path / "elsewhere.tfstate"
    root = f'remote_state {{\n  backend = "local"\n  config = {{ path = "{elsewhere}" }}\n}}\n'
    offline("deploy", version(root, ECHO + 'terraform {\n  backend "local" {}\n}\n'), "--confirm")
    assert offline.json("output", "demo", "tree") == {"db": {"value": "1"}}
    moved, first = (json.loads(f.read_text()) for f in (elsewhere, by_hand / "terraform.tfstate"))
    assert moved["resources"][0]["instances"] == first["resources"][0]["instances"]


def test_a_generated_file_with_no_signature_is_not_packed(project, ship):
    """Terragrunt before 1.0 leaves it beside the unit, with the environment of whoever ran it."""
    unit = """
        generate "values" {
          path              = "made.auto.tfvars.json"
          if_exists         = "overwrite"
          disable_signature = true
          contents          = jsonencode({ value = get_env("VALUE", "") })
        }
    """
    files = {
        "live/terragrunt.hcl": unit,
        "live/main.tf": ECHO + "# written by hand\n",
        "live/made.auto.tfvars.json": '{"value": "of the builder"}',
    }
    with zstd.open(ship(project(tree(), files=files))) as stream:
        packed = stream.read()
    assert (b"written by hand" in packed, b"of the builder" in packed) == (True, False)
