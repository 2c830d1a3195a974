"""Packages go through their faults side by side, in real pods that make real, counted things."""

import base64
import json
import socketserver
import threading
import time
from collections import defaultdict
from contextlib import contextmanager, suppress

import pytest

from dunnage.crd import names
from tests.bed.cli import root, wait_until
from tests.bed.controlled import Controllers, condition, is_ready, package_object, publish

pytestmark = pytest.mark.slow

NODE, PORT = "10.244.0.1", 7070
OUTAGE_SECONDS = 20
CALL = f"exec 3<>/dev/tcp/{NODE}/{PORT} && echo %s >&3 && read -r _ <&3"
COUNTED = f"""
  byte_length = 8
  prefix      = "${{var.who}}_"
  provisioner "local-exec" {{ command = "{CALL % "made ${self.hex}"}" }}
  provisioner "local-exec" {{
    when    = destroy
    command = "{CALL % "destroyed ${self.hex}"}"
  }}
"""
MAIN = f"""
variable "who" {{}}
resource "random_id" "first" {{ {COUNTED} }}
resource "random_id" "slow" {{
  byte_length = 8
  depends_on  = [random_id.first]
  provisioner "local-exec" {{ command = "{CALL % "waits ${var.who}_"}" }}
}}
resource "random_id" "last" {{
  depends_on = [random_id.slow] {COUNTED} }}
output "ids" {{ value = "${{random_id.first.hex}} ${{random_id.last.hex}}" }}
"""


class Cloud(socketserver.ThreadingTCPServer):
    """It counts what is made and destroyed, and holds each apply in its middle."""

    daemon_threads = allow_reuse_address = True

    def __init__(self):
        self.heard, self.released = defaultdict(list), defaultdict(threading.Event)
        super().__init__((NODE, PORT), _Call)
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def release(self, *packages):
        for name in packages:
            self.released[name].set()


class _Call(socketserver.StreamRequestHandler):
    def handle(self):
        verb, thing = self.rfile.readline().decode().split()
        who = thing.partition("_")[0]
        self.server.heard[who, verb].append(thing)
        if verb == "waits":
            self.server.released[who].wait()
        with suppress(OSError):
            self.wfile.write(b"done\n")


class Scene:
    def __init__(self, cluster, cloud, url):
        self.cluster, self.cloud, self.url = cluster, cloud, url
        self.namespace = cluster.new_namespace()

    def kubectl(self, *arguments):
        return self.cluster.kubectl("--namespace", self.namespace, *arguments)

    def all(self, kind):
        found = json.loads(self.kubectl("get", kind, "-ojson"))["items"]
        return {each["metadata"]["name"]: each for each in found}

    def package(self, name):
        return self.all("packages")[name]

    def pod_of(self, name):
        return self.package(name)["status"]["run"]["pod"]

    def add(self, name, **spec):
        # An interrupt leaves `slow` tainted, and replacing it is a destroy.
        usual = {"inputs": {"who": name}, "outputs": {"secretName": name}, "allowDestroy": True}
        usual["runner"] = {"resources": {"requests": {"cpu": "10m"}}}
        self.cluster.apply(package_object(self.namespace, name, self.url, **usual | spec))

    def until(self, holds, *packages):
        def reached():
            time.sleep(0.5)
            found = self.all("packages")
            stalled = [each for each in found.values() if condition(each, "Stalled")]
            assert not stalled, condition(stalled[0])
            return all(holds(found.get(name)) for name in packages)

        wait_until(reached, f"{', '.join(packages)} have come that far")

    def until_mid_apply(self, *packages):
        self.until(lambda p: self.cloud.heard[p["metadata"]["name"], "waits"], *packages)

    def events(self, name):
        found = (e for e in self.all("events").values() if e["involvedObject"]["name"] == name)
        return {each["reason"]: each["message"] for each in found}

    def kill(self, pod):
        [container] = self.all("pods")[pod]["status"]["containerStatuses"]
        task = container["containerID"].removeprefix("containerd://")
        self.cluster.on_node("ctr", "-n", "k8s.io", "tasks", "kill", "--signal=SIGKILL", task)

    @contextmanager
    def outage(self):
        """For everyone on the cluster's own network: pods, the controller and the kubelet."""
        rule = ("INPUT", "-p", "tcp", "--dport", 6443, "-j", "REJECT", "--reject-with", "tcp-reset")
        self.cluster.on_node("iptables", "-w", "-I", *rule)
        try:
            self.cluster.on_node("ss", "--kill", "dport = :6443")  # or an idle watch would survive
            yield
        finally:
            self.cluster.on_node("iptables", "-w", "-D", *rule)

    def in_state(self, name):
        return base64.b64decode(self.all("secrets")[name]["data"]["base.ids"]).decode().split()


@pytest.fixture
def scene(prepared, cli, project, tmp_path):
    source = project(root("base"), files={"base/main.tf": MAIN})
    archive = cli.json("create", source, "-o", tmp_path)["path"]
    with prepared.inside():
        cloud = Cloud()
    with cloud:
        url = publish(prepared, prepared.cli(tmp_path), archive, tmp_path)
        scene = Scene(prepared, cloud, url)
        yield scene
        cloud.shutdown()
    for name in scene.all("packages"):  # no controller is left to let them go
        scene.kubectl("patch", "package", name, "--type=merge", '-p={"metadata":{"finalizers":[]}}')
    prepared.kubectl("delete", "namespace", scene.namespace, "--wait=false")


@pytest.fixture
def controllers(scene, tmp_path):
    with Controllers(scene.cluster, tmp_path, scene.cluster.kit) as found:
        yield found
    print(*(each.log for each in found.started), scene.kubectl("get", "packages,pods"), sep="\n")


def test_no_fault_loses_state_strands_a_lock_or_makes_a_thing_twice(scene, controllers):
    cloud, kubectl = scene.cloud, scene.kubectl
    first = controllers.start("--concurrency=8")
    for name in ("cut-off", "deleted", "overdue", "killed", "adopted"):
        scene.add(name)
    scene.add("regretted", deletionPolicy="destroy")
    scene.add("contested", dependsOn=[{"name": "adopted"}])
    scene.until_mid_apply("cut-off", "deleted", "overdue", "killed", "adopted", "regretted")
    assert condition(scene.package("contested"))["reason"] == "DependencyNotReady"

    # One apply ends while there is nowhere to save its state. The others sit the outage out.
    with scene.outage():
        cloud.release("cut-off")
        time.sleep(OUTAGE_SECONDS)
        assert len(cloud.heard["cut-off", "made"]) == 2
        assert (first.metrics()["dunnage_leader"], first.get("/healthz")) == (0, "ok\n")
        assert first.metrics()['dunnage_watch_connected{resource="pods"}'] == 0
    scene.until(is_ready, "cut-off")

    # Three pods end, and a Package is deleted, while no controller is there to see it.
    first.process.kill()
    ending = [scene.pod_of(name) for name in ("deleted", "overdue", "killed")]
    kubectl("delete", "pod", ending[0], "--wait=false")
    kubectl("patch", "pod", ending[1], "--patch", '{"spec": {"activeDeadlineSeconds": 1}}')
    scene.kill(ending[2])
    kubectl("delete", "package", "regretted", "--cascade=foreground", "--wait=false")
    kubectl("wait", "--for=jsonpath={.status.phase}=Failed", "--timeout=180s", "pod", *ending)

    # One waits for the dead leader's Lease to expire, and the other has a Lease of its own.
    cloud.release("deleted", "overdue", "killed", "contested")
    heir = controllers.start("--concurrency=8")
    rival = controllers.start("--concurrency=8", lease=scene.namespace)
    scene.until(lambda p: condition(p)["reason"] == "WaitingForPod", "regretted")
    heir.says("Leading")
    rival.says("Leading")
    assert not cloud.heard["regretted", "destroyed"]
    cloud.release("adopted", "regretted")

    scene.until(lambda p: condition(p)["reason"] == names.AWAITING_APPROVAL, "killed")
    status = scene.package("killed")["status"]
    assert any("random_id.slow" in each for each in status["untracked"])
    assert "random_id.slow" in scene.events("killed")["UntrackedResources"]
    [made] = cloud.heard["killed", "made"]
    reported = [made] * any("random_id.first" in each for each in status["untracked"])
    approval = json.dumps({"spec": {"approvedPlan": status["pendingPlan"]["digest"]}})
    kubectl("patch", "package", "killed", "--type=merge", "--patch", approval)

    whole = ("cut-off", "deleted", "overdue", "adopted", "contested")
    scene.until(is_ready, *whole, "killed")
    scene.until(lambda p: p is None, "regretted")
    for name in whole:
        assert cloud.heard[name, "made"] == scene.in_state(name), name
        assert not cloud.heard[name, "destroyed"], name
    assert cloud.heard["killed", "made"] == reported + scene.in_state("killed")
    assert len(cloud.heard["regretted", "made"]) == 2
    assert cloud.heard["regretted", "destroyed"] == cloud.heard["regretted", "made"][::-1]

    for name in ("cut-off", "adopted", "contested"):
        assert (scene.package(name)["status"]["runs"], len(cloud.heard[name, "waits"])) == (1, 1)
    assert "passed its deadline" in scene.events("overdue")["DeadlineExceeded"]
    assert "signal 9" in scene.events("killed")["PodKilled"]
    assert "was deleted" in scene.events("deleted")["PodDeleted"]
    counted = heir.metrics() | rival.metrics()
    assert 'dunnage_runs_total{purpose="deploy",outcome="interrupted"}' in counted  # by its Report
    assert set(scene.all("leases")) == {names.CONTROLLER}
    wait_until(lambda: not scene.all("pods"), "the pods are cleared away")
    assert "Traceback" not in first.log + heir.log + rival.log
