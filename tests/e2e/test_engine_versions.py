"""One lifecycle on the oldest and the newest version of each engine that conda-forge has."""

import json
import os
import re
from pathlib import Path

import pytest

from dunnage.kinds.terraform.engine_versions import series_of
from tests.bed.cli import root
from tests.bed.programs import ENGINE_VERSIONS, OLDER_ENGINES

pytestmark = pytest.mark.slow

PINS = (*OLDER_ENGINES, *(f"{name}=={version}" for name, version in ENGINE_VERSIONS.items()))
PASSPHRASE = "correct horse battery staple"

COMMON = """
variable "up" { type = string }
resource "terraform_data" "new" { input = var.up }
check "site" {
  assert {
    condition     = fileexists(var.up)
    error_message = "The site is <down>."
  }
}
"""
# The tfvars file is outranked by `--set` only if the variable reaches the engine in a later file.
ENCRYPTED = """
variable "passphrase" { type = string }
variable "salt" { type = string }
variable "state" { type = string }
terraform {
  backend "local" { path = var.state }
  encryption {
    key_provider "pbkdf2" "main" {
      passphrase = "${var.passphrase}${var.salt}"
      iterations = 200000
      hash_function = "sha256"
    }
    method "aes_gcm" "main" { keys = key_provider.pbkdf2.main }
    state { method = method.aes_gcm.main }
    plan { method = method.aes_gcm.main }
  }
}
"""
EPHEMERAL = """
variable "token" { ephemeral = true }
variable "unset" {
  ephemeral = true
  default   = null
}
ephemeral "random_password" "once" { length = 12 }
resource "terraform_data" "login" {
  provisioner "local-exec" {
    command = "echo ${var.token} ${length(ephemeral.random_password.once.result)} > ${var.up}.login"
  }
}
"""
ACTION = """
variable "fixed" { const = true }
action "local_command" "note" {
  config {
    command   = "touch"
    arguments = ["${var.up}.${var.fixed}"]
  }
}
resource "terraform_data" "trigger" {
  lifecycle {
    action_trigger {
      events  = [after_create]
      actions = [action.local_command.note]
    }
  }
}
"""


def using(cli, programs, pin):
    return cli.with_env(PATH=f"{programs.beside(pin)}{os.pathsep}{cli.env['PATH']}")


@pytest.mark.parametrize("pin", PINS)
def test_lifecycle(project, cli, programs, tmp_path, pin):
    engine, _, version = pin.partition("==")
    cli, up, is_recent = using(cli, programs, pin), tmp_path / "up", series_of(version) >= (1, 11)
    files, inputs, block, given = {"app/main.tf": COMMON}, {"up": str(up)}, {}, []
    variables = []
    if engine == "opentofu":
        files |= {"app/key.tf": ENCRYPTED, "app/site.tfvars": 'salt = "-and-pepper"\n'}
        files["app/terraform.tfvars"] = 'passphrase = "not the one that is meant"\n'
        inputs |= {"state": str(tmp_path / "state.json"), "passphrase": "${{ vars.KEY }}"}
        block = {"varFiles": ["site.tfvars"]}
        variables.append({"name": "KEY", "sensitive": True})
        given += ["--set", f"KEY={PASSPHRASE}"]
    if is_recent:
        files["app/ephemeral.tf"] = EPHEMERAL
        inputs["unset"] = None
        given += ["--set", "TOKEN=short-lived"]
    has_action = is_recent and engine == "terraform"
    if has_action:
        files["app/action.tf"] = ACTION
        inputs["fixed"] = "ran"
    component = root("app", block, inputs=inputs)
    source = project(component, files=files, engine=engine, variables=variables)
    archive = cli.json("create", source, "--skip-sbom")["path"]
    assert f'version: "{version}"' in (source / "dunnage.lock").read_text()

    deployed = cli.json("deploy", archive, "--confirm", *given)
    [node] = deployed["plan"]["nodes"]
    failed = [{"address": "check.site", "message": "The site is <down>."}]
    assert node["failedChecks"] == failed
    others = [(c["action"], c["address"], c["reason"]) for c in node["changes"]]
    assert [each for each in others if each[0] != "create"] == has_action * [
        ("run", "action.local_command.note", "after_create of terraform_data.trigger")
    ]
    assert (tmp_path / "up.ran").exists() == has_action
    if is_recent:
        assert (tmp_path / "up.login").read_text() == "short-lived 12\n"
    if engine == "opentofu":
        assert "encrypted_data" in json.loads((tmp_path / "state.json").read_text())
    assert not list(Path(os.environ["DUNNAGE_HOME"]).glob("**/*.auto.tfvars*"))
    assert "check.site  failed: The site is <down>." in cli("status", "demo", "--troubled").out
    assert "terraform_data.new" in cli("exec", *given, "demo", "app", "--", "state", "list").out

    # With nothing else to report, and then mended with no deploy.
    drift = cli("drift", "demo", *given).out
    assert "in sync, with 1 failed check" in drift
    assert "The site is <down>." in drift
    up.touch()
    cli("drift", "demo", *given)
    assert cli.json("status", "demo")["nodes"][0]["failedChecks"] == []
    assert cli.json("remove", "demo", "--confirm", *given)["total"]["delete"] >= 1


def test_a_backend_that_variables_configure_is_followed(project, cli, tmp_path):
    code = """
    variable "place" { type = string }
    locals { file = "${var.place}/app.tfstate" }
    terraform {
      backend "local" { path = local.file }
    }
    resource "terraform_data" "this" {}
    """
    source = project(root("app"), files={"app/main.tf": code})
    cli("deploy", source, "--confirm", "--set", "PLACE=states")
    [stored] = Path(os.environ["DUNNAGE_HOME"]).glob("**/state.tfstate")
    made = json.loads(stored.read_text())["resources"]
    moved = cli.json("deploy", source, "--confirm", "--set", f"PLACE={tmp_path}")
    assert moved["total"] == {}
    assert json.loads((tmp_path / "app.tfstate").read_text())["resources"] == made
    assert cli.json("remove", "demo", "--confirm")["total"] == {"delete": 1}


def test_the_plan_shows_new_versions_imports_moves_and_checks_in_every_form(
    project, cli, programs, tmp_path
):
    null = 'terraform {\n  required_providers {\n    null = { version = "%s" }\n  }\n}\n'
    component = root("app", inputs={"up": str(tmp_path / "up")})
    old = 'variable "up" {}\nresource "terraform_data" "old" { input = var.up }\n' + null % "3.2.3"
    source = project(component, files={"app/main.tf": old})
    using(cli, programs, OLDER_ENGINES[0])("deploy", source, "--confirm")

    code = f"""{COMMON}{null % "3.2.4"}
    moved {{
      from = terraform_data.old
      to   = terraform_data.new
    }}
    import {{
      to = terraform_data.found
      id = "id-7"
    }}
    resource "terraform_data" "found" {{}}
    """
    source = project(component, files={"app/main.tf": code})
    page = tmp_path / "plan.html"
    text = cli("plan", source, "--html", page).out
    now = ENGINE_VERSIONS["opentofu"]
    for line in (
        f"engine: opentofu 1.9.1 → opentofu {now}  in app",
        "provider hashicorp/null: 3.2.3 → 3.2.4  in app",
        "terraform_data.new  move: moved from terraform_data.old",
        "terraform_data.found  import: from the id id-7",
        "check.site  failed: The site is <down>.",
    ):
        assert line in text
    markdown = cli("plan", source, "--markdown").out
    for shown in (markdown, page.read_text()):
        assert re.search(r"hashicorp/null.*3\.2\.3.*3\.2\.4", shown)
        assert re.search(r"(?s)check\.site.*The site is &(lt|#60);down", shown)
