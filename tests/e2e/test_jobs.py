"""What a Package's pod does, without the pod."""

import json
import os
import signal

import pytest

import dunnage
from dunnage import disk
from tests.bed.cli import package, root, wait_until, write
from tests.bed.images import OciRegistry
from tests.e2e.jobs import CHART, Jobs, Tenant, shop
from tests.sources import test_oci

pytestmark = pytest.mark.slow

PASSWORD, CLIENT = "an-input-from-a-secret", "a-credential-from-a-secret"
BASE = """
variable "folder" {}
variable "password" { default = "none" }
variable "CLIENT_ID" { default = "none" }
resource "local_file" "marker" {
  filename = "${var.folder}/marker"
  content  = "${var.password} ${var.CLIENT_ID}"
}
output "host" { value = "db.internal" }
output "login" { value = { password = var.password } }
"""


@pytest.fixture
def jobs(cluster, tmp_path):
    with cluster.inside():
        registry = OciRegistry(tmp_path / "registry")
    with registry:
        found = Jobs(cluster, registry, tmp_path)
        found.spec["inputs"] = {"folder": str(tmp_path)}
        yield found
    disk.remove_tree(found.home)
    cluster.kubectl("delete", "namespace", found.namespace, "--wait=false")


def summary(report):
    return report.problems[0].summary


def test_a_package_is_deployed_corrected_and_removed_unattended(jobs, cli, project, tmp_path):
    private, public = dunnage.generate_key(tmp_path / "maker", password="")
    _, other = dunnage.generate_key(tmp_path / "other", password="")
    builder, marker = cli.with_env(COSIGN_PASSWORD=""), tmp_path / "marker"
    source = project(root("base"), shop(jobs.namespace), files={"base/main.tf": BASE, **CHART})
    digest = jobs.publish(builder, source, "--signing-key", private)
    jobs.put_secret("inputs", password=PASSWORD)
    jobs.put_secret("cloud", id=CLIENT)
    jobs.put_secret("maker", **{"cosign.pub": public.read_text()})
    jobs.spec["source"]["verify"] = {"secretRef": {"name": "maker"}}
    jobs.spec |= {
        "inputsFrom": [{"secretRef": {"name": "inputs"}}],
        "env": [{"name": "TF_VAR_CLIENT_ID", "secretKeyRef": {"name": "cloud", "key": "id"}}],
        "outputs": {"secretName": "out"},
        "drift": "correct",
    }

    distrusted = jobs.spec["source"] | {"verify": {"key": other.read_text()}}
    assert "sign" in summary(jobs("deploy", "failed", source=distrusted))
    assert "does not belong" in summary(jobs("deploy", "failed", outputs={"secretName": "cloud"}))
    assert not marker.exists()

    deployed = jobs("deploy", "applied")
    assert (deployed.version, deployed.digest, deployed.counts) == ("1.0.0", digest, {"create": 2})
    assert marker.read_text() == f"{PASSWORD} {CLIENT}"
    assert jobs.settings("shop") == {"host": "db.internal"}
    assert jobs.secret("out") == {
        "base.host": "db.internal",
        "base.login": json.dumps({"password": PASSWORD}),
    }
    assert "base: applying" in jobs.log
    assert not [word for word in (PASSWORD, CLIENT, "warning") if word in jobs.log], jobs.log

    marker.unlink()
    jobs.tamper("shop", host="elsewhere")
    # A spec that has changed only in how it is watched is no reason to deploy again.
    found = jobs("deploy", "drifted", drift="detect")
    assert "local_file.marker" in found.drift
    assert "ConfigMap" in found.drift
    assert not marker.exists()
    corrected = jobs("check", "applied")
    assert corrected.outputs_digest == deployed.outputs_digest
    assert marker.exists()
    assert jobs.settings("shop") == {"host": "db.internal"}

    # A new input replaces the file, which nobody has allowed.
    jobs.put_secret("inputs", password="another-input-from-a-secret")
    blocked = jobs("check", "awaiting-approval")
    assert blocked.counts == {"replace": 1}
    changed = jobs("deploy", "applied", blocked.plan_digest)
    assert marker.read_text().startswith("another")
    assert changed.outputs_digest != deployed.outputs_digest

    jobs.publish(cli, project({"name": "nothing", "required": True}, files={}))
    jobs.kubectl("delete", "secret", "inputs", "cloud", "maker")
    assert jobs("remove", "removed").counts == {"delete": 2}
    assert not marker.exists()
    assert jobs.settings("shop") is None
    assert jobs.stored_keys() == []


LATE = """
variable "folder" {}
variable "size" { default = "small" }
resource "local_file" "marker" {
  filename = "${var.folder}/marker"
  content  = var.size
}
resource "terraform_data" "stamp" {
  input = plantimestamp()
  lifecycle { ignore_changes = all }
}
output "host" { value = terraform_data.stamp.id }
"""


def test_manual_approval_applies_only_what_was_shown(jobs, cli, project, tmp_path):
    marker, failed = tmp_path / "marker", tmp_path / "failed"
    handler = {"onDeploy": {"onFailure": [{"cmd": f"touch {failed}"}]}}
    components = (root("base"), shop(jobs.namespace, actions=handler))
    jobs.publish(cli, project(*components, files={"base/main.tf": LATE, **CHART}))
    jobs.spec |= {"approval": "manual", "drift": "correct"}

    stale = jobs("deploy", "awaiting-approval")
    assert stale.counts["deferred"]
    jobs.spec["inputs"]["size"] = "large"
    first = jobs("deploy", "awaiting-approval", stale.plan_digest)
    assert first.plan_digest != stale.plan_digest
    assert jobs("check", "awaiting-approval").plan_digest == first.plan_digest
    assert not marker.exists()

    # The chart could not be planned before, so it has not been shown.
    further = jobs("deploy", "awaiting-approval", first.plan_digest)
    assert further.plan_digest != first.plan_digest
    assert (marker.read_text(), jobs.settings("shop"), failed.exists()) == ("large", None, False)
    assert jobs("deploy", "applied", further.plan_digest).plan_digest == further.plan_digest
    settings = jobs.settings("shop")

    def drift():
        marker.unlink()
        jobs.tamper("shop", host="elsewhere")

    drift()
    correction = jobs("check", "awaiting-approval")
    assert correction.counts == {"create": 1, "update": 1}
    assert not marker.exists()
    jobs("deploy", "applied", correction.plan_digest)
    assert (marker.read_text(), jobs.settings("shop")) == ("large", settings)

    drift()
    again = jobs("check", "awaiting-approval", correction.plan_digest)
    assert again.counts == correction.counts
    assert again.plan_digest != correction.plan_digest
    assert not marker.exists()


TOKEN = """
variable "token" {}
resource "terraform_data" "user" { input = var.token }
"""


def test_what_an_action_defers_in_every_plan_is_approved_in_the_end(jobs, cli, project):
    setting = {"cmd": "echo issued", "setVariables": [{"name": "TOKEN"}]}
    issuer = {"name": "issuer", "required": True, "actions": {"onDeploy": {"after": [setting]}}}
    jobs.publish(cli, project(issuer, root("base"), files={"base/main.tf": TOKEN}))
    jobs.spec |= {"approval": "manual", "inputs": {}}
    first = jobs("deploy", "awaiting-approval")
    further = jobs("deploy", "awaiting-approval", first.plan_digest)
    assert (first.counts, further.counts) == ({"run": 1, "deferred": 1}, {"run": 1, "create": 1})
    jobs("deploy", "applied", further.plan_digest)
    jobs("check", "unchanged")
    assert jobs("deploy", "awaiting-approval", requested_at="now").counts["run"] == 1


GATED = """
variable "folder" {}
resource "random_integer" "slow" {
  min = 1
  max = 9
  provisioner "local-exec" {
    command = <<-SH
      cd ${var.folder} && echo $PPID $$ > pids && mv pids waiting
      while [ -e waiting ] && [ ! -e open ]; do sleep 0.05; done
    SH
  }
}
"""


def test_a_killed_or_stopped_run_leaves_no_lock_and_is_reported(jobs, cli, project, tmp_path):
    jobs.publish(cli, project(root("base"), files={"base/main.tf": GATED}))
    jobs.spec["allowDestroy"] = True
    waiting = tmp_path / "waiting"

    def start_applying(approved=None):
        waiting.unlink(missing_ok=True)
        process = jobs.start("deploy", approved)
        wait_until(lambda: waiting.exists() or process.poll() is not None, "the engine waits")
        assert waiting.exists(), process.communicate()
        return process

    process = start_applying()
    brief = {"runner": {"cleanupWaitSeconds": 0}}
    assert "is locked by" in summary(jobs.finish(jobs.start("remove", **brief), "locked"))
    wait_until(lambda: any("journal" in key for key in jobs.stored_keys()), "it is journalled")
    process.kill()
    for each in waiting.read_text().split():
        os.kill(int(each), signal.SIGKILL)
    process.communicate()

    # The home stays, since without a pod only its files prove that the holder has died.
    doubt = jobs.finish(jobs.start("deploy"), "awaiting-approval")
    assert doubt.untracked == ("base: random_integer.slow",)

    process = start_applying(doubt.plan_digest)
    process.terminate()
    process.terminate()
    jobs.finish(process, "interrupted")
    assert jobs.kubectl("get", "leases", "-oname") == ""
    assert jobs("remove", "removed").counts == {"delete": 1}


def test_a_plain_package_is_pinned_and_outlives_its_tag_and_its_helm(jobs, cli, programs, tmp_path):
    def version(number, name):
        manifest = {"name": name, "namespace": jobs.namespace, "files": ["map.yaml"]}
        component = {"name": name, "required": True, "manifests": [manifest]}
        made = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}}
        files = {"zarf.yaml": package(component, version=number), "map.yaml": made}
        return jobs.publish(cli, write(tmp_path / name, files))

    def with_helm(build):
        write(tmp_path, {"bin/helm": f'#!/bin/sh\n# {build}\nexec {programs.bin}/helm "$@"\n'})

    first, second = version("1.0.0", "old"), version("2.0.0", "new")
    jobs.cli = jobs.cli.with_env(PATH=f"{tmp_path / 'bin'}:{os.defpath}")
    (tmp_path / "htpasswd").write_text(test_oci.HTPASSWD)
    auth = {"htpasswd": {"realm": "test", "path": str(tmp_path / "htpasswd")}}
    with jobs.cluster.inside():
        private = OciRegistry(tmp_path / "private", storage=jobs.registry.storage, auth=auth)
    with private:
        logins = {"auths": {private.host: {"username": "ali", "password": test_oci.PASSWORD}}}
        jobs.put_secret("login", **{".dockerconfigjson": json.dumps(logins)})
        url = jobs.spec["source"]["url"].replace(jobs.registry.host, private.host)
        source = {"url": url, "secretRef": {"name": "login"}}
        jobs.spec = {"source": source, "prune": True, "allowDestroy": True}
        with_helm("one")
        assert "cannot pull" in summary(jobs("deploy", "failed", source={"url": url}))
        assert jobs("deploy", "applied", source=source | {"digest": first}).version == "1.0.0"

        with_helm("two")
        moved = jobs("check", "applied")
    assert (moved.digest, moved.counts) == (second, {"create": 1, "delete": 1})
    assert (bool(jobs.get("configmap", "old")), bool(jobs.get("configmap", "new"))) == (False, True)


def test_another_namespace_is_out_of_reach(jobs, cluster):
    other = Tenant(cluster, cluster.namespace())
    cluster.kubectl("create", "namespace", other.namespace)
    other.put_secret("inputs", password=PASSWORD)
    jobs.spec["source"] = {"url": f"oci://{jobs.registry.host}/demo:1"}
    jobs.spec["inputsFrom"] = [{"secretRef": {"name": "inputs"}}]

    assert f"not in {jobs.namespace}" in summary(jobs("deploy", "failed"))
    assert "forbidden" in summary(jobs("deploy", "failed", namespace=other.namespace))
    refused = jobs.cli("status", "demo", "--store", f"kubernetes://{other.namespace}", code=1)
    assert other.namespace in refused.err
    assert "nothing named" not in refused.err
    assert "DUNNAGE_HOME" in summary(jobs("deploy", "failed", env=[{"name": "DUNNAGE_HOME"}]))
    jobs("remove", "removed")
    cluster.kubectl("delete", "namespace", other.namespace, "--wait=false")
