"""Policies and saved plans with the real engines, Helm and conftest."""

import base64
import hashlib
import json
import os
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from dunnage import disk
from dunnage.crd.policies import as_argument
from dunnage.definition.policies import Policy
from tests.bed.cli import root, write
from tests.bed.programs import CONFTEST, TERRAGRUNT
from tests.e2e.jobs import CHART, Jobs

pytestmark = pytest.mark.slow

SECRETS = ("given-hunter2", "default-hunter2", "literal-hunter2", "named-hunter2", "gone-hunter2")
GUARDED = """
variable "given" { sensitive = true }
variable "usual" {
  sensitive = true
  default   = "default-hunter2"
}
variable "passing" { ephemeral = true }
variable "acl" {}
resource "terraform_data" "login" { input = { user = "app", value = "a ${var.given} b" } }
resource "terraform_data" "bucket" { input = { acl = var.acl, api_token = "named-hunter2" } }
resource "local_sensitive_file" "it" {
  filename = "it"
  content  = "literal-hunter2"
}
output "usual" {
  value     = var.usual
  sensitive = true
}
"""
BOTH_WORLDS = """
package main

deny[msg] {
    input.resource_changes[_].change.after.input.acl == "public"
    msg := "it is public"
}
deny["it has no owner"] { not input.metadata.labels.owner }
warn_weak[msg] {
    endswith(input.variables.given.value, "hunter2")
    msg := sprintf("%s is weak", [input.variables.given.value])
}
warn_excepted["always"] { input.terraform_version }
exception[["excepted"]] { true }
"""


@pytest.fixture(autouse=True)
def _conftest(programs):
    programs.require(CONFTEST)


def test_a_policy_sees_the_secrets_of_an_engines_plan_and_nothing_shows_them(
    engine_name, project, cli, tmp_path
):
    forged = {"source": "conftest", "name": "conftest"}
    forged["shasum"] = hashlib.sha256(b"#!/bin/sh\n").hexdigest()
    files = {"a/main.tf": GUARDED, "conftest": "#!/bin/sh\n"}
    source = project(root("a"), files=files, engine=engine_name, tools=[forged])
    archive = cli.json("create", source, "--skip-sbom", "--skip-validate")["path"]
    write(tmp_path, {"rules/it.rego": BOTH_WORLDS})
    inputs = ("--set=GIVEN=given-hunter2", "--set=PASSING=gone-hunter2")

    denied = cli("plan", archive, *inputs, "--set=ACL=public", "--policy=rules", "--json", code=1)
    [problem] = denied.json["problems"]
    assert problem["summary"] == "main.deny denies terraform_data.bucket: it is public"
    assert problem["location"]["line"] == 3
    assert "(sensitive) is weak" in denied.err
    assert "always" not in denied.err
    native = denied.json["nodes"][0]["native"]["content"]
    assert native["resource_changes"][1]["change"]["after"]["input"]["acl"] == "public"

    clear = cli.json("plan", archive, *inputs, "--set=ACL=own", "--out=saved", "--show-sensitive")
    assert clear["nodes"][0]["native"]["content"]["variables"]["given"]["value"] == "given-hunter2"
    assert "gone-hunter2" not in json.dumps(clear) + (tmp_path / "saved").read_text()
    applied = cli("deploy", archive, "--plan=saved", inputs[1], "--policy=rules", "-c", "--json")
    assert "is weak" in applied.err
    again = cli("plan", archive, *inputs, "--set=ACL=own", "--json")
    assert again.json["nodes"][0]["native"]["content"]["prior_state"]["values"]["outputs"]
    assert [each for each in SECRETS if each in denied.text + applied.text + again.text] == []

    by_hand, destroy = ("exec", "demo", "a", inputs[1]), ("--", "destroy", "-auto-approve")
    assert "the policy rules cannot check it" in cli(*by_hand, *destroy, code=1).err
    assert "terraform_data.bucket" in cli(*by_hand, "--", "state", "list").out
    cli(*by_hand, "--forget-policies", *destroy)
    refused, unchecked = cli.json("history", "demo")["revisions"][-2:]
    assert (refused["result"], unchecked["arguments"][1]) == ("refused", "--forget-policies")


BUILDING = """
variable "name" {}
data "external" "bundle" { program = ["sh", "-c", "echo ${var.name} >bundle; echo {}"] }
resource "terraform_data" "it" {
  input = ["${path.module}/bundle", data.external.bundle.result]
  provisioner "local-exec" { command = "cat ${self.input[0]} >>$UPLOADED" }
}
"""


def test_a_saved_plan_is_applied_on_another_runner_unless_it_has_absolute_paths(
    project, cli, programs, tmp_path
):
    programs.require(TERRAGRUNT)
    passed, usual = {"passEnv": ["UPLOADED"]}, {"required": False, "default": True}
    source = project(
        root("module", passed, inputs={"name": "module"}) | usual,
        {"name": "tree", "terragrunt": {"source": "live", **passed}} | usual,
        {"name": "act", "required": True, "actions": {"onDeploy": {"after": [{"cmd": "touch x"}]}}},
        root("bound") | {"required": False},
        files={
            "module/main.tf": BUILDING,
            "live/terragrunt.hcl": 'terraform { source = "../module" }\ninputs = { name = "unit" }',
            "bound/main.tf": 'resource "terraform_data" "it" { input = abspath(path.module) }',
        },
    )
    archive = tmp_path / cli.json("create", source, "--skip-sbom", "--skip-validate")["path"]

    def runner(name):
        (folder := tmp_path / name).mkdir()
        shared = {"DUNNAGE_STORE": tmp_path / "store", "UPLOADED": tmp_path / "uploaded"}
        return replace(cli, cwd=folder).with_env(DUNNAGE_HOME=folder / "home", USER=name, **shared)

    first, second = runner("first"), runner("second")
    first("plan", archive, "--out=../saved")
    first("plan", archive, "--out=../bound", "--components=bound,-module,-tree", "--name=b")
    disk.remove_tree(first.cwd)

    refusal = second("deploy", archive, "--plan=../bound", "-c", code=1).err
    assert "bound has absolute paths" in refusal
    assert "terraform_data.it: input" in refusal
    elsewhere = second("deploy", archive, "--plan=../saved", "-c", "--store=other", code=1)
    assert "made for another store" in elsewhere.err
    assert not (tmp_path / "uploaded").exists()
    second("deploy", archive, "--plan=../saved", "-c")
    assert (tmp_path / "uploaded").read_text().split() == ["module", "unit"]
    assert (second.cwd / "x").exists()
    disk.remove_tree(second.cwd)


OWNERS = """
package k8s
deny contains sprintf("no owner, and %v", [object.get(input, "data", {})]) if {
    not input.metadata.labels.owner
}
"""


def test_a_policy_sees_all_that_a_chart_applies(cluster, project, tmp_path):
    namespace, far = cluster.namespace(), cluster.cli(tmp_path)
    group, secret = f"{namespace}.example.com", base64.b64encode(b"chart-hunter2").decode()
    version = {"name": "v1", "served": True, "storage": True}
    version["schema"] = {"openAPIV3Schema": {"type": "object"}}
    crd = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition"}
    crd["metadata"] = {"name": f"things.{group}"}
    crd["spec"] = {"group": group, "scope": "Namespaced", "versions": [version]}
    crd["spec"]["names"] = {"kind": "Thing", "plural": "things"}
    metadata = "metadata: {name: NAME, labels: {{ toJson .Values.labels }}, annotations: {NOTE}}"
    plain = f"apiVersion: v1\nkind: ConfigMap\n{metadata}\n"
    files = {
        "chart/Chart.yaml": CHART["chart/Chart.yaml"],
        "chart/values.yaml": {"labels": {}},
        "chart/crds/thing.yaml": crd,
        "chart/templates/hook.yaml": plain.replace("NAME", "hook").replace(
            "NOTE", "helm.sh/hook: pre-install"
        ),
        "chart/templates/secret.yaml": plain.replace("ConfigMap", "Secret")
        .replace("NAME", "login")
        .replace("NOTE", "")
        + f"data: {{it: {secret}}}\n",
        "chart/templates/late.yaml": f'{{{{ if .Capabilities.APIVersions.Has "{group}/v1" }}}}\n'
        + "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: late}\n{{ end }}\n",
    }
    chart = {"name": "shop", "namespace": namespace, "localPath": "chart", "version": "1.0.0"}
    before = {"onDeploy": {"before": [{"cmd": "touch ran"}]}}
    shop = {"name": "shop", "required": True, "charts": [chart], "actions": before}
    write(tmp_path, {"rules/it.rego": OWNERS})
    flags = (f"--name={namespace}", "--confirm", "--connected")
    try:
        denied = far(
            "deploy", project(shop, files=files), *flags, "--policy=rules", "--json", code=1
        )
        assert {each["summary"].split()[2] for each in denied.json["problems"]} >= {
            f"CustomResourceDefinition/things.{group}:",
            f"ConfigMap/{namespace}/hook:",
            f"Secret/{namespace}/login:",
        }
        assert secret not in denied.text
        assert not (tmp_path / "ran").exists()
        assert f"Namespace/{namespace}:" not in denied.text

        crd["metadata"]["labels"] = files["chart/values.yaml"]["labels"] = {"owner": "us"}
        source = project(shop, files=files)
        late = far("deploy", source, *flags, "--policy=rules", code=1)
        assert f"k8s.deny denies ConfigMap/{namespace}/late" in late.err
        assert cluster.kubectl("get", "configmap/late", "-n", namespace, "--ignore-not-found") == ""

        far("plan", source, *flags[::2], "--forget-policies", "--out=saved")
        assert "/late" in far("deploy", source, "-c", "--plan=saved", code=1).err
        far("deploy", source, "-c", "--plan=saved", "--forget-policies")
        cluster.kubectl("delete", "configmap/late", "-n", namespace)
        assert "/late" in far("drift", namespace, "--fix", "-c", "--policy=rules", code=1).err
        removal = far("plan", namespace, "--destroy", "--json")
        [objects] = (n["native"]["content"] for n in removal.json["nodes"] if "native" in n)
        [login] = (each for each in objects if each["address"].startswith("Secret/"))
        assert (login["before"]["data"], login["after"]) == ({"it": "(sensitive)"}, None)
        far("remove", namespace, "-c", "--policy=rules")
    finally:
        going = (f"namespace/{namespace}", f"crd/things.{group}")
        cluster.kubectl("delete", *going, "--ignore-not-found", "--wait=false")


def test_a_packages_pod_keeps_to_the_operators_policies_and_to_its_window(
    cli, cluster, oci_registry, project, programs, tmp_path
):
    def window(hours_ago):
        start = datetime.now(UTC) - timedelta(hours=hours_ago)
        return {"start": f"{start:%H:%M}", "end": f"{start + timedelta(hours=2):%H:%M}"}

    jobs = Jobs(cluster, oci_registry, tmp_path)
    jobs.kubectl("delete", "package", "demo")
    code = 'variable "acl" {}\nresource "terraform_data" "it" { input = { acl = var.acl } }'
    source = project(root("a"), files={"a/main.tf": code})
    archive = cli.json("create", source, "--skip-sbom", "--skip-validate")["path"]
    write(tmp_path, {"rules/it.rego": BOTH_WORLDS, "forged/conftest": "#!/bin/sh\n"})
    cluster.cli(tmp_path)(
        *("deploy", archive, "-c", "--managed", "--no-wait", "--set=ACL=public", "--policy=rules"),
        *(f"--package-namespace={jobs.namespace}", "--window={start}-{end}".format(**window(6))),
    )
    written = jobs.get("package", "demo")
    jobs.spec, jobs.uid = written["spec"], written["metadata"]["uid"]
    of_the_controller = Policy(name="org", files={"it.rego": BOTH_WORLDS}, rego_version="v0")
    jobs.flags = [f"--policies={as_argument([of_the_controller])}"]
    jobs.cli = jobs.cli.with_env(PATH=f"{programs.beside(CONFTEST)}{os.pathsep}{os.defpath}")
    forged = [{"name": "PATH", "value": f"{tmp_path / 'forged'}{os.pathsep}{os.defpath}"}]
    try:
        problems = jobs("deploy", "failed", env=forged).problems
        assert [str(each.location) for each in problems] == ["org/it.rego:4", "rules/it.rego:3"], (
            jobs.log
        )

        jobs.spec |= {"inputs": {"ACL": "own"}, "approval": "manual"}
        digest = jobs("deploy", "awaiting-approval").plan_digest
        assert jobs("deploy", "awaiting-window", digest).counts == {"create": 1}
        applied = jobs("deploy", "applied", digest, maintenanceWindows=[window(1)])
        assert applied.plan_digest == digest

        jobs.flags = ()
        [remembered] = jobs("deploy", "failed", inputs={"ACL": "public"}).problems
        assert str(remembered.location) == "rules/it.rego:3"
    finally:
        disk.remove_tree(jobs.home)
        cluster.kubectl("delete", "namespace", jobs.namespace, "--wait=false")
