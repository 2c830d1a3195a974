"""`secretKeyRef` in `env`, with the local runner."""

import json
import os
import re
from pathlib import Path

import pytest

from tests.bed.cli import root
from tests.bed.cluster_objects import named
from tests.bed.programs import TERRAGRUNT

pytestmark = pytest.mark.slow

MODULE = """
variable "CLIENT_ID" {}
variable "CLIENT_SECRET" { sensitive = true }
variable "text" { default = "" }
variable "after" { default = "" }
resource "terraform_data" "it" {
  input = sha1(var.CLIENT_ID)
  provisioner "local-exec" {
    command = "echo $TF_VAR_CLIENT_ID $TF_VAR_CLIENT_SECRET | tee -a $SEEN"
  }
  provisioner "local-exec" {
    when    = destroy
    command = "echo gone $TF_VAR_CLIENT_SECRET | tee -a $SEEN"
  }
}
output "id" { value = terraform_data.it.id }
output "text" { value = var.text }
"""


def from_secret(key, name="azure"):
    return {"secretKeyRef": {"name": name, "key": key}}


def test_credentials_come_from_a_secret_at_each_step(cli, cluster, programs, project, tmp_path):
    programs.require(TERRAGRUNT)
    namespace, seen = cluster.namespace(), tmp_path / "seen"
    env = {"TF_VAR_CLIENT_ID": from_secret("id"), "SEEN": str(seen)}
    unit = {"source": "unit", "env": env | {"TF_VAR_CLIENT_SECRET": from_secret("later")}}
    env |= {"TF_VAR_CLIENT_SECRET": from_secret("secret"), "TF_VAR_text": "${{ values.text }}"}
    source = project(
        root("first", {"env": env}),
        {"name": "tree", "required": True, "terragrunt": unit}
        | {"inputs": {"after": "${{ outputs.first.id }}"}},
        files={"first/main.tf": MODULE, "unit/main.tf": MODULE, "unit/terragrunt.hcl": ""}
        | {"values.yaml": {"text": from_secret("secret")}},
        values={"files": ["values.yaml"]},
        runner={"namespace": namespace},
    )
    archive = cli.json("create", source, "-o", tmp_path)["path"]
    far, local = cluster.cli(tmp_path, **cli.env), "--runner=local"

    def store(**data):
        secret = named("v1", "Secret", "azure", namespace) | {"stringData": data}
        cluster.apply(named("v1", "Namespace", namespace), secret)

    said = cli("explain", archive).text
    assert "the key secret of the Secret azure" in said
    store(id="the-client-id", secret="first-password", Later="x")
    failed = far("deploy", archive, "--confirm", local, code=1).text
    assert f"{namespace}/azure has no key later" in failed
    assert ("Did you mean 'Later'?" in failed, "dunnage.yaml:" in failed) == (True, True)
    assert not seen.exists()

    store(id="the-client-id", secret="first-password", later="later-password")
    said += far("deploy", archive, "--confirm", "--log-level=debug", local).text
    assert seen.read_text() == "the-client-id first-password\nthe-client-id later-password\n"
    # A value that looks like a reference is still only text.
    outputs = far.json("output", "demo", "first")
    assert "secretKeyRef" in json.dumps(outputs)

    far = far.with_env(KUBECONFIG=None)
    store(id="the-client-id", secret="second-password", later="later-password")
    said += far("drift", "demo", local).text
    home = Path(os.environ["DUNNAGE_HOME"])
    files = (each for each in home.rglob("*") if each.is_file() and "content" not in each.parts)
    assert [
        each for each in files if re.search(rb"\w-password|the-client", each.read_bytes())
    ] == []
    said += far("remove", "demo", "--confirm", "--log-level=debug", local).text
    assert seen.read_text().endswith("gone later-password\ngone second-password\n")
    assert "-password" not in said
    assert "the-client-id" not in said
    cluster.kubectl("delete", "namespace", namespace, "--wait=false")
