"""Terraform's types decide how a value is read, and how an output is written."""

import json

import pytest
import yaml

from tests.bed.cli import package, write

MODULE = """
variable "tag" { type = string }
variable "site" {
  type = object({
    country = string
    public  = bool
    ratio   = number
  })
}
variable "inner" { type = string }
output "seen" { value = jsonencode([var.tag, var.site, var.inner]) }
output "id" { value = "12" }
output "size" { value = 12 }
"""


@pytest.mark.slow
def test_terraform_says_which_are_strings_and_its_strings_stay_text(cli, tmp_path):
    inputs = {"tag": "${{ values.tag }}", "site": "${{ values.site }}", "inner": "v${{ values.v }}"}
    root = {"name": "root", "required": True, "inputs": inputs, "terraform": {"source": "module"}}
    outputs = {name: f"${{{{ outputs.root.{name} }}}}" for name in ("id", "size", "seen")}
    files = [{"source": "out.yaml", "target": str(tmp_path / "out.yaml")}]
    user = {"name": "user", "required": True, "inputs": outputs, "files": files}
    source = {
        "dunnage.yaml": package(root, user, values={"files": ["own.yaml"]}),
        "module/main.tf": MODULE,
        "own.yaml": "tag: 1.10\n",
        "out.yaml": "id: ###ZARF_VAR_ID###\nsize: ###ZARF_VAR_SIZE###\nseen: ###ZARF_VAR_SEEN###\n",
        "site.yaml": "site: {country: no, public: no, ratio: 0.50}\nv: 2.0\n",
    }
    folder = write(tmp_path / "source", source)
    cli("deploy", folder, "--values", folder / "site.yaml", "--confirm")
    found = yaml.safe_load((tmp_path / "out.yaml").read_text())
    assert (found["id"], found["size"]) == ("12", 12)
    site = {"country": "no", "public": False, "ratio": 0.5}
    assert json.loads(found["seen"]) == ["1.10", site, "v2.0"]
