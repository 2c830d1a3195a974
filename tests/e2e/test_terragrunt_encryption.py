"""A unit whose state encryption takes its variables from `extra_arguments`."""

import json
import os

import pytest

from tests.bed.programs import OLDER_ENGINES, TERRAGRUNT

pytestmark = pytest.mark.slow

MODULE = """
variable "passphrase" { type = string }
variable "salt" { type = string }
terraform {
  backend "local" {}
  encryption {
    key_provider "pbkdf2" "main" {
      passphrase    = "${var.passphrase}${var.salt}"
      iterations    = 200000
      hash_function = "sha256"
    }
    method "aes_gcm" "main" { keys = key_provider.pbkdf2.main }
    state { method = method.aes_gcm.main }
    plan { method = method.aes_gcm.main }
  }
}
resource "terraform_data" "it" { input = "made" }
output "it" { value = terraform_data.it.output }
"""
UNIT = """
terraform {
  extra_arguments "key" {
    commands  = ["init", "plan", "apply", "destroy", "output"]
    arguments = ["-var-file=${get_terragrunt_dir()}/salt.tfvars", "-var", "passphrase=a horse"]
  }
}
remote_state {
  backend = "local"
  config  = { path = "STATE" }
}
"""


def test_every_command_that_opens_the_state_gets_them(project, cli, programs, tmp_path):
    """On an OpenTofu that takes no variables beside a saved plan."""
    programs.require(TERRAGRUNT)
    [pin] = (each for each in OLDER_ENGINES if each.startswith("opentofu"))
    cli = cli.with_env(PATH=f"{programs.beside(pin)}{os.pathsep}{cli.env['PATH']}")
    files = {
        "live/app/main.tf": MODULE,
        "live/app/salt.tfvars": 'salt = " battery staple"\n',
        "live/app/terragrunt.hcl": UNIT.replace("STATE", str(state := tmp_path / "state.json")),
    }
    component = {"name": "tree", "required": True, "terragrunt": {"source": "live"}}
    source = project(component, files=files)
    archive = cli.json("create", source, "--skip-sbom")["path"]
    assert f'version: "{pin.partition("==")[2]}"' in (source / "dunnage.lock").read_text()
    cli("deploy", archive, "--confirm")
    assert "encrypted_data" in json.loads(state.read_text())
    assert cli.json("output", "demo", "tree/app") == {"it": "made"}
