"""The awkward values, from the command line through a real engine and Terragrunt, and back."""

import json
import os
import re

import pytest

import dunnage
from dunnage.cli import main
from tests.bed.awkward import AWKWARD
from tests.bed.cli import package, root, write
from tests.bed.guarded_site import Site
from tests.bed.programs import TERRAGRUNT

pytestmark = pytest.mark.slow

ALL = "".join(f"<{each}>" for each in AWKWARD)
# Terragrunt itself writes a unit's own `inputs`, and a list as JSON, which the engine reads as HCL.
IN_A_LIST = [each for each in AWKWARD if not re.search(r"%\{|\$\$\{|\x08", each)]
FIRST = """
variable "by_name" {}
variable "input" {}
variable "in_tfvars" {}
variable "in_env" {}
variable "listed" { type = list(string) }
resource "terraform_data" "each" {
  for_each = toset(var.listed)
  input    = each.key
}
output "listed" { value = [for text in var.listed : terraform_data.each[text].output] }
output "all" {
  value = [var.by_name, var.input, var.in_tfvars, var.in_env, local.made, "###ZARF_VAR_BY_NAME###"]
}
"""
PASSING_ON = """
variable "text" { type = string }
variable "listed" { type = list(string) }
output "text" { value = var.text }
output "listed" { value = var.listed }
"""
READING = """
output "text" { value = jsondecode(file("all.json"))[0] }
output "listed" { value = jsondecode(file("all.json"))[1] }
"""
DEPENDENT = """
dependency "one" { config_path = "../one" }
inputs = dependency.one.outputs
"""


def test_values_arrive_unchanged(programs, tmp_path, monkeypatch, capfd):
    programs.require(TERRAGRUNT)
    monkeypatch.setenv("PATH", f"{programs.bin}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setattr("signal.signal", lambda *_: None)
    monkeypatch.chdir(tmp_path)
    site, given = Site(tmp_path, {"state": "¦".join(AWKWARD)}), "${{ vars.BY_NAME }}"
    login = {"username": "ali", "password": "${{ values.password }}"}
    block = {
        "env": {"TF_VAR_in_env": given},
        "generate": [{"path": "made.tf", "contents": f'locals {{ made = "{given}" }}'}],
        "backend": {"type": "http", "config": {"address": f"http://{site.host}/state", **login}},
    }
    first = root("first", block, inputs={"input": given, "listed": "${{ values.listed }}"})
    outputs = {"text": "${{ outputs.first.all[0] }}", "listed": "${{ outputs.first.listed }}"}
    unit = {"name": "unit", "required": True, "inputs": outputs, "terragrunt": {"source": "unit"}}
    unit["files"] = [{"source": "text", "target": "placed"}]
    unit["actions"] = {"onDeploy": {"after": [{"cmd": 'printf %s "$ZARF_VAR_TEXT" | tee said'}]}}
    tree = {"name": "tree", "required": True, "terragrunt": {"source": "tree"}}
    variables = [{"name": "BY_NAME"}, {"name": "X", "default": "expanded"}]
    files = {
        "dunnage.yaml": package(first, unit, tree, variables=variables),
        "first/main.tf": FIRST,
        "first/terraform.tfvars": 'in_tfvars = "###ZARF_VAR_BY_NAME###"',
        "unit/main.tf": PASSING_ON,
        "unit/terragrunt.hcl": "",
        "tree/one/main.tf": READING,
        "tree/one/all.json": json.dumps([ALL, IN_A_LIST]),
        "tree/one/terragrunt.hcl": "",
        "tree/two/main.tf": PASSING_ON,
        "tree/two/terragrunt.hcl": DEPENDENT,
        "text": "###ZARF_VAR_TEXT###",
        "given.yaml": {"listed": AWKWARD, "password": site.passwords["state"]},
    }
    write(tmp_path / "src", files)

    with site.running():
        flags = ["--confirm", f"--set=BY_NAME={ALL}", "--values=src/given.yaml"]
        code, shown = main(["deploy", "src", *flags]), "".join(capfd.readouterr())
    assert (code, site.admitted) == (0, {"state"}), shown
    assert dunnage.output("demo", "first") == {"all": [ALL] * 6, "listed": AWKWARD}
    assert dunnage.output("demo", "unit") == {"text": ALL, "listed": AWKWARD}
    assert dunnage.output("demo", "tree/two") == {"text": ALL, "listed": IN_A_LIST}
    assert (tmp_path / "said").read_bytes().decode() == ALL
    assert (tmp_path / "placed").read_bytes().decode() == ALL
    assert "[bold red]x[/]" in shown
    assert re.findall(r"(?m)[\x00-\x08\x0b-\x1f\x7f-\x9f]|^Forged", shown) == []
    assert list(tmp_path.rglob("ran")) == []
