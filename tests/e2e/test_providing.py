"""A package that provides its own cluster, with tokens that stop working."""

import json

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
