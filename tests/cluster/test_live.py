"""The client, waits and tunnels, against the real cluster."""

import hashlib
import json
import os
import socket

import httpx
import pytest

from dunnage.cluster.client import ApiError
from dunnage.cluster.connect import connect, locate
from dunnage.cluster.port_forward import forward, git_address, registry_address
from dunnage.cluster.wait import unready, wait_for, wait_ready
from dunnage.cluster.websocket import execute
from dunnage.cluster.zarf.state import ZarfState
from dunnage.definition.document import read_document
from dunnage.errors import DunnageError
from dunnage.kinds.helm.live import LiveObjects
from dunnage.kinds.helm.releases import ReleaseId
from dunnage.process.stop import Stop
from tests.bed.cli import write
from tests.bed.cluster_objects import deployment, named, service

pytestmark = pytest.mark.slow


@pytest.fixture
def client(cluster):
    with cluster.inside():
        yield connect(locate([str(cluster.kubeconfig)], None))


@pytest.fixture
def namespace(cluster, client):
    name = cluster.namespace()
    client.apply(named("v1", "Namespace", name))
    yield name
    client.delete("v1", "Namespace", name)


def test_objects_are_applied_listed_and_deleted(client, namespace):
    wanted = named("v1", "ConfigMap", "a", namespace, data={"k": "ü 🦄"})
    assert client.apply(wanted, dry_run=True)["data"] == wanted["data"]
    assert client.get("v1", "ConfigMap", "a", namespace) is None
    client.apply(wanted)
    with pytest.raises(ApiError) as conflict:
        client.apply(wanted | {"data": {"k": "other"}}, manager="someone")
    assert (conflict.value.status, conflict.value.reason) == (409, "Conflict")
    listed = client.list("v1", "ConfigMap", namespace, fields="metadata.name=a")
    assert [(each["kind"], each["data"]) for each in listed] == [("ConfigMap", wanted["data"])]
    for _ in range(2):
        client.delete("v1", "ConfigMap", "a", namespace)
    wait_for(client, "cm", "a", namespace, "delete", timeout=60, stop=Stop())
    assert client.resource("example.com/v1", "Nothing") is None
    for name in ("deploy", "Deployment", "deployments.apps", "deployment.v1.apps"):
        assert client.discovery.named(name) == client.resource("apps/v1", "Deployment")
    with pytest.raises(DunnageError, match="now leads to another cluster"):
        connect(client.target.model_copy(update={"identity": "another"}))


def test_many_objects_are_read_with_one_list(client, namespace, monkeypatch):
    objects = [named("v1", "ConfigMap", f"c{number}", namespace) for number in range(12)]
    absent, unlabelled, *others = objects
    client.apply(unlabelled)
    for each in objects:
        each["metadata"]["labels"] = {"shared": "yes", "own": each["metadata"]["name"]}
    for each in others:
        client.apply(each)
    asked, request = [], client.api.request

    def counted(method, path, **options):
        asked.append(path.rpartition("/")[2])
        return request(method, path, **options)

    monkeypatch.setattr(client.api, "request", counted)
    assert [obj for obj, _ in unready(client, objects)] == [absent]
    assert asked == ["configmaps", "c0", "c1"]

    asked.clear()
    live = LiveObjects(client, ReleaseId(namespace, "any"))
    found = live.for_each(live.get, objects)
    assert sorted(asked) == ["c0", "c1", "configmaps"]
    assert found == list(map(live.get, objects))

    # Labels that the server refuses, like a list that it forbids, cost only time.
    for each in objects:
        each["metadata"]["labels"] = {"not a label": "!"}
    assert live.for_each(live.get, objects) == found


def test_a_credential_plugin_is_asked_again_when_its_token_is_refused(cluster, tmp_path):
    config = read_document(cluster.kubeconfig).data
    version = "client.authentication.k8s.io/v1"
    answers = [
        json.dumps({"apiVersion": version, "kind": "ExecCredential", "status": {"token": token}})
        for token in ("revoked", config["users"][0]["user"]["token"])
    ]
    config["users"][0]["user"] = {"exec": {"apiVersion": version, "command": "./login"}}
    script = "#!/bin/sh\nif mkdir asked 2>&-; then echo '{}'; else echo '{}'; fi".format(*answers)
    write(tmp_path, {"config": config, "login": script})
    with cluster.inside():
        target = locate([str(tmp_path / "config")], None)
    uid = cluster.kubectl("get", "namespace", "kube-system", "-o", "jsonpath={.metadata.uid}")
    assert target.identity == uid


def test_a_workload_is_awaited_and_reached(cluster, client, namespace):
    serve = "nc -ll -p 9000 -e sh -c 'head -c 3000000 | md5sum' & exec httpd -f -p 8080 -h /tmp"
    web = deployment("web", namespace, cluster.image, serve)
    client.apply(web)
    client.apply(exposed := service("web", namespace))
    exposed["spec"]["type"] = "NodePort"
    node_port = client.apply(exposed)["spec"]["ports"][0]["nodePort"]
    wait_ready(client, [web], timeout=180, stop=Stop())
    for kind, name, condition in [
        ("deployment", "web", "available"),
        ("Pod", "app=web", "'{.status.phase}'=Running"),
        ("svc", "", ""),
    ]:
        wait_for(client, kind, name, namespace, condition, timeout=60, stop=Stop())
    with pytest.raises(DunnageError, match=r"Deployment .*/web: \.spec\.replicas is 1"):
        wait_for(client, "deploy", "web", namespace, "{.spec.replicas}=2", timeout=0, stop=Stop())

    pod = client.list("v1", "Pod", namespace)[0]["metadata"]["name"]
    data, place = os.urandom(3_000_000), (client, namespace, pod, "web")
    execute(
        *place,
        ["sh", "-c", "head -c 3000000 > /tmp/blob && echo done"],
        stdin=[data],
        check=Stop().check,
    )
    with pytest.raises(DunnageError, match="No such file"):
        execute(*place, ["ls", "/missing"], check=Stop().check)

    state = ZarfState.model_validate(
        {
            "registryInfo": {"address": f"127.0.0.1:{node_port}"},
            "gitServer": {"address": f"http://web.{namespace}.svc.cluster.local:80"},
        }
    )
    with registry_address(client, state) as registry, git_address(client, state) as git:
        assert registry != state.registry.address
        assert httpx.get(f"http://{registry}/blob", timeout=60).content == data
        assert httpx.get(f"{git}/blob", timeout=60).content == data
    with (
        forward(client, namespace, pod=pod, port=9000) as port,
        socket.create_connection(("127.0.0.1", port), timeout=60) as upload,
    ):
        upload.sendall(data)
        assert upload.makefile().read(32) == hashlib.md5(data).hexdigest()
