"""A Package's whole life, with the controller and real pods."""

import json

import pytest

from tests.bed.cli import root, wait_until
from tests.bed.controlled import Controllers, condition, is_ready, package_object, publish
from tests.bed.programs import KUBERNETES
from tests.e2e.jobs import CHART, Tenant, chart_rights, shop

pytestmark = pytest.mark.slow

PASSWORD = "an-input-from-a-secret"
BASE = """
variable "namespace" {}
variable "password" {}
resource "kubernetes_config_map_v1" "database" {
  metadata {
    name      = "database"
    namespace = var.namespace
  }
  data = { size = "small", password = var.password }
}
output "host" { value = "db.internal" }
"""
WANTED = {"database": {"size": "small", "password": PASSWORD}, "shop": {"host": "db.internal"}}


def test_a_package_becomes_ready_is_kept_right_and_is_destroyed(
    prepared, programs, cli, project, tmp_path
):
    programs.require(KUBERNETES)
    namespace = prepared.new_namespace()
    tenant, admin = Tenant(prepared, namespace), prepared.cli(tmp_path)
    base = root("base", {"passEnv": ["KUBERNETES_SERVICE_*"]})
    source = project(base, shop(namespace), files={"base/main.tf": BASE, **CHART})
    url = publish(prepared, admin, cli.json("create", source, "-o", tmp_path)["path"], tmp_path)
    tenant.put_secret("inputs", password=PASSWORD)
    spec = {
        "inputs": {"namespace": namespace},
        "inputsFrom": [{"secretRef": {"name": "inputs"}}],
        "outputs": {"secretName": "out"},
        "interval": "10s",
        "drift": "correct",
        "deletionPolicy": "destroy",
    }

    def package():
        found = tenant.get("package", "demo")
        assert not (found and found["status"].get("failures")), condition(found)["message"]
        return found

    def settings():
        return {name: tenant.settings(name) for name in WANTED}

    def tamper():
        tenant.tamper("database", size="huge")
        tenant.tamper("shop", host="elsewhere")

    with Controllers(prepared, tmp_path, prepared.kit) as controllers:
        prepared.apply(*chart_rights(namespace), package_object(namespace, "demo", url, **spec))
        controller = controllers.start(f"--watch-namespace={namespace}", lease=namespace)
        wait_until(lambda: is_ready(package()), "it is Ready")
        assert settings() == WANTED
        assert tenant.secret("out") == {"base.host": "db.internal"}

        tamper()
        wait_until(lambda: package() and settings() == WANTED, "both are corrected")
        # From now on the node has the programs, and a run pulls only a few small documents.
        wait_until(lambda: "run" not in package()["status"], "that run has ended")
        pulled = prepared.registry_bytes_sent()

        tenant.kubectl("patch", "package/demo", "--type=merge", '-p={"spec":{"approval":"manual"}}')
        wait_until(lambda: is_ready(package()), "it is manual")
        tamper()
        wait_until(
            lambda: package()["status"].get("pendingPlan", {}).get("summary") == "2 to update",
            "a plan waits",
        )
        assert condition(package())["reason"] == "AwaitingApproval"
        assert not any(settings()[name] == wanted for name, wanted in WANTED.items())
        digest = package()["status"]["pendingPlan"]["digest"]
        shown = admin("approve", "demo", "-n", namespace, "--confirm", "--digest", digest).text
        assert all(word in shown for word in ("huge", "elsewhere"))
        wait_until(lambda: is_ready(package()), "the approved plan is applied")
        assert settings() == WANTED

        assert 0 < prepared.registry_bytes_sent() - pulled < 1_000_000

        status = admin.json("status", "demo", "--store", f"kubernetes://{namespace}")
        public = json.dumps([package(), status]) + tenant.kubectl("get", "events,pods", "-ojson")
        assert PASSWORD not in public + shown + controller.log

        tenant.kubectl("delete", "package/demo", "--wait=false")
        wait_until(lambda: package() is None, "the finalizer is gone")
        assert settings() == dict.fromkeys(WANTED)
        assert tenant.stored_keys() == []
        assert "dunnage.dev" not in tenant.kubectl("get", "leases", "-ojson")
        wait_until(lambda: tenant.get("secret", "out") is None, "the outputs are collected")
    prepared.kubectl("delete", "namespace", namespace, "--wait=false")
