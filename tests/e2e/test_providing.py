"""A package that provides its own cluster, with tokens that stop working."""

import json
import os
from pathlib import Path

import pytest
import yaml

from tests.bed.cli import root, wait_until, write

pytestmark = pytest.mark.slow

# Like a cloud's data source, it gives a new token at each plan. Each lasts as long as a Secret.
CLUSTER = """
variable "namespace" {}
variable "admin" {}
resource "terraform_data" "cluster" { input = yamldecode(file(var.admin)).clusters[0].cluster }
data "external" "login" {
  program = ["sh", "-c", <<-SH
    export KUBECONFIG=${var.admin}
    token=$(kubectl -n ${var.namespace} create token maker --bound-object-kind Secret \\
      --bound-object-name session) && printf '{"token": "%s"}' "$token"
  SH
  ]
}
output "endpoint" { value = terraform_data.cluster.output.server }
output "ca" { value = terraform_data.cluster.output["certificate-authority-data"] }
output "token" {
  value     = data.external.login.result.token
  sensitive = true
}
"""
WITNESS = """
resource "terraform_data" "seen" {
  provisioner "local-exec" { command = "kubectl --kubeconfig $KUBE_CONFIG_PATH get ns default" }
}
"""


@pytest.fixture
def maker(cluster):
    """A namespace, whose service account may do anything."""
    name = cluster.namespace()
    cluster.kubectl("create", "namespace", name)
    cluster.kubectl("-n", name, "create", "serviceaccount", "maker")
    cluster.kubectl("-n", name, "create", "secret", "generic", "session")
    binding = ("--clusterrole=cluster-admin", f"--serviceaccount={name}:maker")
    cluster.kubectl("create", "clusterrolebinding", name, *binding)
    yield name
    cluster.kubectl("delete", "clusterrolebinding", name)
    cluster.kubectl("delete", "namespace", name, "--wait=false")


def app(namespace, **keys):
    manifests = [{"name": "note", "namespace": namespace, "files": ["note.yaml"]}]
    return {"name": "app", "required": True, "layer": "app", "manifests": manifests, **keys}


NOTE = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "note"}, "data": {"a": "b"}}


def test_later_components_use_it_and_an_expired_token_does_no_harm(
    cluster, maker, project, tmp_path, shared_cache
):
    name, outputs = maker, "${{ outputs.cluster.%s }}"
    provides = {key: outputs % key for key in ("endpoint", "ca", "token")}
    inputs = {"namespace": maker, "admin": str(cluster.kubeconfig)}
    source = project(
        root("cluster", inputs=inputs, providesCluster=provides),
        root("witness", layer="platform"),
        app(maker, needs=[]),
        files={"cluster/main.tf": CLUSTER, "witness/main.tf": WITNESS, "note.yaml": NOTE},
    )
    admin = yaml.safe_load(cluster.kubeconfig.read_text())
    admin["clusters"][0]["cluster"]["server"] = "https://127.0.0.1:1"
    write(tmp_path, {"ambient": admin})
    cli = cluster.cli(tmp_path, KUBECONFIG=tmp_path / "ambient", DUNNAGE_CACHE=shared_cache)
    archive = cli.json("create", source, "-o", "out")["path"]

    def expire():
        cli("kubeconfig", name, "-o", "own")
        cluster.kubectl("-n", maker, "delete", "secret", "session")
        cluster.kubectl("-n", maker, "create", "secret", "generic", "session")

        def refused():
            asked = cli.spawn("kubectl", "--kubeconfig=own", "get", "ns", "default")
            return "Unauthorized" in cli.finish(asked, code=None).err

        wait_until(refused, "the token is refused")

    first = {n["node"]: n["deferred"] for n in cli.json("plan", archive, "--name", name)["nodes"]}
    assert first.pop("cluster") is None
    assert "until cluster is applied" in first["witness"]
    assert "until cluster is applied" in first["app/manifest:note"]
    deployed = cli("deploy", archive, "--name", name, "--confirm")
    assert json.loads(cluster.kubectl("-n", maker, "get", "cm", "note", "-ojson"))["data"]
    token = cli.json("kubeconfig", name)["users"][0]["user"]["token"]
    assert token not in deployed.text + cli("status", name, "--json").text
    assert (
        "while app uses it"
        in cli("remove", name, "--components=cluster", "--ignore-users", code=1).err
    )
    assert "not gone" in cli("remove", name, "--cluster-gone", "--ignore-users", code=1).err

    expire()
    app_only = ("deploy", archive, "--name", name, "--layer", "app", "--confirm")
    assert "--kubeconfig" in cli(*app_only, code=1).err
    cli(*app_only, "--kubeconfig", cluster.kubeconfig)
    cluster.kubectl("-n", maker, "delete", "cm", "note")
    assert (
        "renewed the cluster's credentials"
        in cli("drift", name, "--layer=infra", "--layer=app", code=2).err
    )
    cli(*app_only)
    cli("remove", name, "--confirm", "--ignore-users")  # other tests share the cluster
    assert "note" not in cluster.kubectl("-n", maker, "get", "cm", "-oname")


def test_content_before_the_provider_never_goes_to_the_shells_cluster(cli, project):
    provider = {"name": "cluster", "required": True, "providesCluster": {"kubeconfig": "/absent"}}
    source = project(app("early", layer="infra"), provider, files={"note.yaml": NOTE})
    assert "comes before cluster provides one" in cli("plan", source, code=1).err
    source = project(provider, app("late"), files={"note.yaml": NOTE})
    said = cli("plan", source, "--layer", "app", code=1).err
    assert "cluster of cluster, which is neither selected nor deployed" in said
    actions = {"onDeploy": {"before": [{"cmd": "echo it-is-$KUBECONFIG"}]}}
    source = project({"name": "early", "required": True, "actions": actions}, provider, files={})
    done = cli.with_env(KUBECONFIG="/the/shells")("deploy", source, "--confirm", code=1)
    assert "it-is-/dev/null" in done.text


LOGIN = """#!/bin/sh
token=$(kubectl --kubeconfig "$ADMIN" -n "$1" create token maker) || exit 1
printf '{"apiVersion": "client.authentication.k8s.io/v1beta1", "kind": "ExecCredential",'
printf '"status": {"token": "%s"}}' "$token"
"""
# A resource that drifts, and has another id once it is fixed.
RECREATED = """
resource "local_file" "note" {
  filename = "%(file)s"
  content  = "a"
}
resource "terraform_data" "made" {
  lifecycle { replace_triggered_by = [local_file.note] }
}
output "made" { value = terraform_data.made.id }
"""
FAILING = """
variable "fails" {}
variable "authority" {}
resource "terraform_data" "cluster" {
  input = var.authority
  provisioner "local-exec" { command = "! ${var.fails}" }
}
output "ca" { value = terraform_data.cluster.output }
"""


def test_a_saved_plan_exec_and_a_fix_come_back_to_it(
    cluster, maker, project, tmp_path, shared_cache
):
    name, outputs, note = maker, "${{ outputs.cluster.%s }}", tmp_path / "note"
    provides = {key: outputs % key for key in ("endpoint", "ca", "token")}
    inputs = {"namespace": maker, "admin": str(cluster.kubeconfig)}
    files = {
        "cluster/main.tf": CLUSTER + RECREATED % {"file": note},
        "witness/main.tf": 'variable "made" {}\n' + WITNESS.replace("{\n", "{\ninput = var.made\n"),
    }
    source = project(
        root("cluster", inputs=inputs, providesCluster=provides),
        root("witness", layer="platform", inputs={"made": outputs % "made"}),
        files=files,
    )
    cli = cluster.cli(tmp_path, KUBECONFIG=tmp_path / "absent", DUNNAGE_CACHE=shared_cache)
    archive = cli.json("create", source, "-o", "out")["path"]
    cli("deploy", archive, "--name", name, "--confirm", "--no-move-in")
    [in_use] = Path(os.environ["DUNNAGE_HOME"]).glob("workspaces/*/cluster+api/kubeconfig")

    def expire():
        cluster.kubectl("-n", maker, "delete", "secret", "session")
        cluster.kubectl("-n", maker, "create", "secret", "generic", "session")

        def refused():
            asked = cli.spawn("kubectl", f"--kubeconfig={in_use}", "get", "ns", "default")
            return "Unauthorized" in cli.finish(asked, code=None).err

        wait_until(refused, "the token is refused")

    cli("plan", archive, "--name", name, "--out", "saved")
    expire()
    gone = ("remove", name, "--cluster-gone", "--ignore-users")
    assert "may not be gone" in cli(*gone, "--layer=platform", code=1).err  # it cannot renew
    assert "not gone" in cli(*gone, "--kubeconfig", "elsewhere", code=1).err
    cli("deploy", archive, "--plan", "saved", "--confirm")

    in_use.unlink()  # as on another machine
    again = ("apply", "-auto-approve", "-replace=terraform_data.seen")
    cli("exec", name, "witness", "--", *again)

    note.unlink()
    fixed = cli.json("drift", name, "--fix", "--confirm", "--allow-destroy")
    assert "witness" in [each["node"] for each in fixed["result"]["nodes"]]
    cli("explain", archive, "--name", name)
    cli("remove", name, "--confirm", "--ignore-users")


def test_actions_of_a_failed_first_deploy_never_get_the_shells_cluster(
    cluster, maker, project, tmp_path, shared_cache
):
    seen, entry = tmp_path / "seen", yaml.safe_load(cluster.kubeconfig.read_text())["clusters"][0]
    write(tmp_path, {"login": LOGIN})
    plugin = {"command": str(tmp_path / "login"), "args": [maker]}
    provides = {
        "endpoint": entry["cluster"]["server"],
        "ca": "${{ outputs.cluster.ca }}",
        "exec": plugin | {"env": {"ADMIN": str(cluster.kubeconfig)}},
    }
    actions = {"onRemove": {"before": [{"cmd": f'echo "$KUBECONFIG" >> {seen}'}]}}
    source = project(
        root("cluster", providesCluster=provides, actions=actions)
        | {"manifests": [{"name": "note", "namespace": maker, "files": ["note.yaml"]}]},
        files={"cluster/main.tf": FAILING, "note.yaml": NOTE | {"kind": "Unknown"}},
        variables=[{"name": "AUTHORITY"}, {"name": "FAILS"}],
    )
    cli = cluster.cli(tmp_path, KUBECONFIG=tmp_path / "ambient", DUNNAGE_CACHE=shared_cache)
    archive = cli.json("create", source, "-o", "out")["path"]
    authority = entry["cluster"]["certificate-authority-data"]
    deploy = ("deploy", archive, "--name", maker, "--confirm", "--no-move-in")
    for fails in ("true", "false"):
        cli(*deploy, "--set", f"AUTHORITY={authority}", "--set", f"FAILS={fails}", code=1)
        cli("remove", maker, "--confirm", "--ignore-users")
    never_there, there = seen.read_text().split()
    assert never_there == "/dev/null"
    assert there.endswith("/cluster+api/kubeconfig")


def test_a_new_provider_does_not_silently_move_what_is_deployed(
    cluster, maker, project, tmp_path, shared_cache
):
    cli = cluster.cli(tmp_path, DUNNAGE_CACHE=shared_cache)
    flags, files = ("--name", maker, "--confirm", "--no-move-in"), {"note.yaml": NOTE}
    cli("deploy", project(app(maker), files=files), *flags, "--connected")
    identity = json.loads(cluster.kubectl("get", "ns", "kube-system", "-ojson"))["metadata"]["uid"]
    for record in Path(os.environ["DUNNAGE_HOME"]).glob("store/deployments/*/nodes/*/record.json"):
        record.write_text(record.read_text().replace(identity, "another"))

    provides = {"kubeconfig": str(cluster.kubeconfig)}
    provider = {"name": "cluster", "required": True, "providesCluster": provides}
    upgrade = ("deploy", project(provider, app(maker), files=files), *flags, "--connected")
    assert "would go to another cluster" in cli(*upgrade, code=1).err
    cli(*upgrade, "--retarget")
    cli("remove", maker, "--confirm", "--ignore-users")
