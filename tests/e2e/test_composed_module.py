"""A cluster module as platform teams write them, with every kind of source in one graph."""

import re
import shutil
from pathlib import Path

import pytest

from dunnage import host
from tests.bed.cli import package, root, write
from tests.bed.git import commit_all
from tests.bed.origins import FILES, Origins

pytestmark = pytest.mark.slow

ROOT = """
variable "workers" { type = number }

resource "null_resource" "yq" {
  triggers = { always = timestamp() }
  provisioner "local-exec" { command = "../common/install-yq.sh" }
}

module "network" {
  source     = "../../modules/network"
  depends_on = [null_resource.yq]
}

module "control_plane" {
  source     = "../../modules/control-plane"
  subnet     = module.network.subnet
  depends_on = [null_resource.yq]
}

module "workers" {
  source     = "../../modules/workers"
  server     = module.control_plane.server
  size       = var.workers
  depends_on = [null_resource.yq, module.control_plane]
}

output "nodes" { value = module.workers.nodes }
output "kubeconfig" { value = abspath("kubeconfig") }
"""
CONTROL_PLANE = """
variable "subnet" { type = string }

locals { server = "https://${cidrhost(var.subnet, 10)}:6443" }

# It runs once, so no later apply can make up for a lost file.
resource "null_resource" "kubeconfig" {
  provisioner "local-exec" {
    command     = "./yq -n '.clusters[0].cluster.server = strenv(SERVER)' > kubeconfig"
    environment = { SERVER = local.server }
  }
}

output "server" { value = local.server }
"""
JOIN = """
variable "name" { type = string }

resource "null_resource" "join" {
  provisioner "local-exec" {
    command = "echo ${var.name} $(./yq '.clusters[0].cluster.server' kubeconfig) >> joined"
  }
}
"""


@pytest.fixture
def versions(engine_name, registry, programs, ship, tmp_path, monkeypatch):
    """Two archives. All that they were made from is gone."""
    null = registry.add_provider("acme/null", "3.2.4", programs.provider("null", "3.2.4"))
    uses_null = f"""
        terraform {{
          required_providers {{
            null = {{ source = "{null.address}" }}
          }}
        }}
    """
    subnets = registry.add_module(
        "acme/subnets/null", "1.2.0", {"main.tf": 'output "first" { value = "10.8.0.0/24" }\n'}
    )
    repositories = tmp_path / "repositories"
    node = {"join/main.tf": JOIN, "join/versions.tf": uses_null}
    node_url = commit_all(write(repositories / "node", node))
    pool = f"""
        variable "server" {{ type = string }}
        variable "size" {{ type = number }}
        module "node" {{
          source = "git::{node_url}//join?ref=v1"
          count  = var.size
          name   = "worker-${{count.index}}"
        }}
        output "nodes" {{ value = [for n in range(var.size) : "${{var.server}}/worker-${{n}}"] }}
    """
    pool_url = commit_all(write(repositories / "pool", {"main.tf": pool}))
    files = {
        "clusters/prod/main.tf": ROOT,
        "clusters/prod/versions.tf": uses_null,
        "clusters/common/install-yq.sh": f"""
            #!/bin/sh
            set -eu
            VERSION=v4.44.3
            OS=$(uname -s | tr '[:upper:]' '[:lower:]')
            case "$(uname -m)" in
              x86_64) ARCH=amd64 ;;
              aarch64 | arm64) ARCH=arm64 ;;
              *) echo "no yq for this processor" >&2; exit 1 ;;
            esac
            if [ ! -x ./yq ]; then
              curl -fsSL -o ./yq "https://{FILES}/yq/$VERSION/yq_${{OS}}_$ARCH"
              chmod +x ./yq
            fi
            ./yq --version >> yq-runs
        """,
        "modules/network/main.tf": f"""
            module "subnets" {{
              source  = "{subnets}"
              version = "~> 1.0"
            }}
            output "subnet" {{ value = module.subnets.first }}
        """,
        "modules/control-plane/main.tf": CONTROL_PLANE,
        "modules/control-plane/versions.tf": uses_null,
        "modules/workers/main.tf": f"""
            variable "server" {{ type = string }}
            variable "size" {{ type = number }}
            module "pool" {{
              source = "git::{pool_url}?ref=v1"
              server = var.server
              size   = var.size
            }}
            output "nodes" {{ value = module.pool.nodes }}
        """,
    }
    archives = []
    with Origins(tmp_path) as origins, monkeypatch.context() as patch:
        origins.add_file(f"yq/v4.44.3/yq_linux_{host.architecture()}", programs.bin / "yq")
        patch.setenv("HTTPS_PROXY", origins.env["HTTPS_PROXY"])
        patch.setenv("CURL_CA_BUNDLE", origins.env["SSL_CERT_FILE"])  # beside the registry's CA
        for workers in (1, 2):
            definition = package(
                root("cluster", {"source": "clusters/prod"}, inputs={"workers": workers}),
                version=f"{workers}.0.0",
                engine={"name": engine_name},
            )
            archives.append(ship(write(tmp_path / "src", {"dunnage.yaml": definition, **files})))
    asked = {path for path, _ in registry.requests}
    assert {"/v1/modules/acme/subnets/null/versions", "/v1/providers/acme/null/versions"} <= asked
    registry.stop()
    shutil.rmtree(repositories)
    return archives


def test_it_deploys_and_keeps_its_kubeconfig_over_an_upgrade(versions, offline):
    server = "https://10.8.0.10:6443"

    assert offline.json("deploy", versions[0], "--confirm")["total"] == {"create": 3}

    outputs = offline.json("output", "demo", "cluster")
    assert outputs["nodes"] == [f"{server}/worker-0"]
    kubeconfig = Path(outputs["kubeconfig"])
    written = kubeconfig.read_text()
    assert f"server: {server}" in written

    assert offline.json("deploy", versions[1], "--confirm")["total"] == {"create": 1, "replace": 1}

    assert offline.json("output", "demo", "cluster") == {
        "nodes": [f"{server}/worker-0", f"{server}/worker-1"],
        "kubeconfig": str(kubeconfig),
    }
    assert kubeconfig.read_text() == written
    joined = kubeconfig.with_name("joined").read_text().splitlines()
    assert joined == [f"worker-0 {server}", f"worker-1 {server}"]
    runs = kubeconfig.with_name("yq-runs").read_text().splitlines()
    assert [line.split()[0] for line in runs] == ["yq", "yq"]

    assert offline.json("remove", "demo", "--confirm")["total"] == {"delete": 4}


def test_a_tool_of_the_package_can_be_placed_in_the_workspace(project, ship, offline):
    code = """
    resource "terraform_data" "this" {
      provisioner "local-exec" { command = "./yq -n '6 * 7'" }
    }
    """
    component = root("app", {"workspaceFiles": [{"target": "yq", "tool": "yq"}]})
    tools = [{"name": "yq", "conda": "go-yq=4.*"}]
    archive = ship(project(component, files={"app/main.tf": code}, tools=tools))
    assert re.search(r" 42$", offline("deploy", archive, "--confirm").err, re.MULTILINE)
