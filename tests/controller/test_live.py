"""The controller against a real API server and kubelet, with pods that never get to run dunnage."""

import json
import queue
import threading

import pytest

from dunnage.cluster.connect import connect, locate
from dunnage.controller.manager.cache import Watch
from tests.bed.cli import wait_until
from tests.bed.controlled import Controllers, condition, namespace_object, package_object

pytestmark = pytest.mark.slow

URL = "oci://registry.invalid/demo:1"


def test_what_cannot_start_says_why_and_a_standby_takes_over(cluster, tmp_path):
    namespace, home = cluster.namespace(), cluster.namespace()
    cluster.apply(namespace_object(namespace), namespace_object(home))

    def kubectl(*arguments):
        return cluster.kubectl("--namespace", namespace, *arguments)

    def package(name):
        return json.loads(kubectl("get", "package", name, "--ignore-not-found", "-ojson") or "null")

    def reaches(name, reason, kind="Ready"):
        def reached():
            found = package(name)
            return condition(found, kind).get("reason") == reason and found

        return wait_until(reached, f"{name} is {reason}")

    def add(name, **spec):
        cluster.apply(package_object(namespace, name, URL, **spec))

    # The kubelet refuses this image, whose user is root.
    with Controllers(cluster, tmp_path, cluster.image) as controllers:
        add("root")
        assert package("root")["status"] == {"observedGeneration": -1}  # for kstatus
        add("homeless", runner={"nodeSelector": {"no": "such"}})
        add("nobody", runner={"serviceAccount": "absent"}, deletionPolicy="destroy")
        add("hen", dependsOn=[{"name": "egg"}])
        add("egg", dependsOn=[{"name": "hen"}])
        first = controllers.start(f"--watch-namespace={namespace}", lease=home)
        leader = first.says(r"Leading as (\S+)")[1]
        second = controllers.start(f"--watch-namespace={namespace}", lease=home)

        assert "run as root" in condition(reaches("root", "PodCannotStart", "Stalled"))["message"]
        assert "no node can take" in condition(reaches("homeless", "PodCannotStart"))["message"]
        refused = reaches("nobody", "PodCannotStart", "Stalled")
        assert '"absent" not found' in condition(refused)["message"]
        assert "hen -> egg -> hen" in condition(reaches("hen", "DependencyCycle"))["message"]
        assert "DependencyCycle" in kubectl("events", "--for=package/hen", "--types=Warning")
        kubectl("wait", "--for=condition=Stalled", "package/egg")

        second.says("Standing by")
        assert (second.get("/readyz"), second.get("/healthz")) == ("ok\n", "ok\n")
        assert (first.metrics()["dunnage_leader"], second.metrics()["dunnage_leader"]) == (1, 0)
        assert first.metrics()[f'dunnage_package_ready{{namespace="{namespace}",name="hen"}}'] == 0
        settled = package("hen")["metadata"]["resourceVersion"]
        first.stop()
        lease = cluster.kubectl("get", "lease", "-n", home, "-ojsonpath={..holderIdentity}")
        assert lease != leader
        second.says("Leading")
        kubectl("delete", "package", "root")
        assert package("hen")["metadata"]["resourceVersion"] == settled

        cluster.kubectl("delete", "namespace", namespace, "--wait=false")
        assert "orphan" in condition(reaches("nobody", "NamespaceTerminating"))["message"]
        orphan = json.dumps({"spec": {"deletionPolicy": "orphan"}})
        kubectl("patch", "package", "nobody", "--type=merge", "--patch", orphan)
        wait_until(lambda: not kubectl("get", "packages,pods", "-oname"), "nothing is left")
        assert "Traceback" not in first.log + second.log
    cluster.kubectl("delete", "namespace", home, "--wait=false")


class ExpiredWatch(Watch):
    """A young cluster has yet to forget any version, so the answer to the first is given here."""

    def _lines(self):
        if self._version != "1":
            return super()._lines()
        status = {"code": 410, "reason": "Expired", "message": "too old resource version: 1"}
        return [json.dumps({"type": "ERROR", "object": status}).encode()]


def test_a_watch_from_an_expired_version_lists_again(cluster):
    namespace, ending, heard = cluster.namespace(), threading.Event(), queue.SimpleQueue()

    def put(name):
        metadata = {"name": name, "namespace": namespace, "labels": {"watched": "yes"}}
        cluster.apply({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata})

    cluster.apply(namespace_object(namespace))
    put("early")
    with cluster.inside():
        watch = ExpiredWatch(
            connect(locate([str(cluster.kubeconfig)], None)).api,
            f"/api/v1/namespaces/{namespace}/configmaps",
            "watched",
            lambda found: heard.put([each["metadata"]["name"] for each in found]),
            lambda each, gone: heard.put((each["metadata"]["name"], gone)),
            heard.put,
            _version="1",
        )
        threading.Thread(target=watch.run, args=(ending,), daemon=True).start()
    assert heard.get(timeout=60) == ["early"]
    put("late")
    assert heard.get(timeout=60) == ("late", False)
    ending.set()
    cluster.kubectl("delete", "configmap", "late", "-n", namespace)
    assert heard.get(timeout=60) == ("late", True)
    cluster.kubectl("delete", "namespace", namespace, "--wait=false")
