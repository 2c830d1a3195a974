"""What needs no cluster: kubeconfig faults, readiness rules, JSONPath and Zarf's state."""

import io
import socket
import tarfile

import pytest

from dunnage.cluster import jsonpath
from dunnage.cluster.connect import locate
from dunnage.cluster.kstatus import health_of
from dunnage.cluster.zarf.state import ZarfState
from dunnage.errors import DunnageError
from dunnage.kinds.data_injections import streams
from tests.bed.cli import write


def kubeconfig(name, server, user=None):
    return {
        "current-context": name,
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        "clusters": [{"name": name, "cluster": {"server": server}}],
        "users": [{"name": name, "user": user or {"token": "hunter2"}}],
    }


def test_a_cluster_that_cannot_be_reached_is_explained(tmp_path, monkeypatch, capfd):
    def failure(*files, context=None):
        with pytest.raises(DunnageError) as raised:
            locate([str(tmp_path / each) for each in files], context)
        assert "hunter2" not in str(raised.value)
        return str(raised.value)

    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        server = f"https://127.0.0.1:{deaf.getsockname()[1]}"
        plugin = {"apiVersion": "client.authentication.k8s.io/v1", "command": "no-such-plugin"}
        files = {"a": kubeconfig("first", server), "b": kubeconfig("second", server), "empty": ""}
        files |= {"plugin": kubeconfig("sso", server, {"exec": plugin}), "bad": "token: [hunter2"}
        write(tmp_path, files)

        assert "/.kube/config with its current context" in failure()
        monkeypatch.setenv("KUBECONFIG", f"{tmp_path}/empty:{tmp_path}/a:{tmp_path}/b")
        assert f"{tmp_path}/b with the context 'first'" in failure()
        assert f"cannot reach {server}" in failure("a")
        assert "Did you mean 'second'?" in failure("a", "b", context="secnd")
        assert "no-such-plugin" in failure("plugin")
        assert f"{tmp_path}/bad:1: " in failure("bad")
    assert capfd.readouterr() == ("", "")


def conditions(**states):
    return {"conditions": [{"type": name, "status": status} for name, status in states.items()]}


ROLLED_OUT = dict.fromkeys(("replicas", "updatedReplicas", "readyReplicas", "availableReplicas"), 1)
STUCK = {"conditions": [{"type": "Progressing", "reason": "ProgressDeadlineExceeded"}]}


@pytest.mark.parametrize(
    ("kind", "status", "state"),
    [
        ("v1 ConfigMap", {}, "ready"),
        ("v1 PersistentVolumeClaim", {"phase": "Pending"}, "progressing"),
        ("apps/v1 Deployment", ROLLED_OUT | conditions(Available="True"), "ready"),
        ("apps/v1 Deployment", ROLLED_OUT | {"replicas": 2}, "progressing"),
        ("apps/v1 Deployment", STUCK, "failed"),
        ("apps/v1 StatefulSet", ROLLED_OUT | {"updateRevision": "next"}, "progressing"),
        ("apps/v1 DaemonSet", {}, "progressing"),
        ("batch/v1 Job", conditions(Failed="True"), "failed"),
        ("example.com/v1 Deployment", {}, "ready"),
        ("example.com/v1 Database", conditions(Ready="False"), "progressing"),
        ("example.com/v1 Database", conditions(Stalled="True"), "failed"),
        ("example.com/v1 Database", {"observedGeneration": 1}, "progressing"),
    ],
)
def test_readiness(kind, status, state):
    api_version, kind = kind.split()
    obj = {"apiVersion": api_version, "kind": kind, "metadata": {"generation": 2}, "status": status}
    assert health_of(obj).state == state


def test_jsonpath():
    data = {"labels": {"a.b/c": "x"}, "status": conditions(Ready="True", Full="False")}
    assert jsonpath.find(r".labels.a\.b/c", data) == ["x"]
    assert jsonpath.find('.status.conditions[?(@.type=="Full")].status', data) == ["False"]
    assert jsonpath.find("status.conditions[*].type", data) == ["Ready", "Full"]
    assert jsonpath.find("..conditions[-1].type", data) == ["Full"]
    assert jsonpath.find(".status.conditions[2]", data) == []
    with pytest.raises(DunnageError, match="cannot read the JSONPath"):
        jsonpath.find(".status[", data)


def test_an_old_state_is_read_and_its_secrets_need_access():
    registry = {"address": "127.0.0.1:31999", "nodePort": 31999, "pullPassword": "hunter2"}
    state = ZarfState.model_validate({"registryInfo": registry, "agentTLS": {"ca": None}})
    assert state.registry.internal
    assert state.built_ins()["ZARF_REGISTRY_PORT"] == "31999"
    assert state.built_ins()["ZARF_IPV6_ONLY"] == "false"
    assert "hunter2" in state.secrets()
    assert "hunter2" not in f"{state!r} {state.for_templates(['gitCredentials'])}"
    assert state.for_templates(["registryCredentials"])["Registry"]["PullPassword"] == "hunter2"
    assert [each["metadata"]["name"] for each in state.pull_secrets("x")] == ["private-registry"]


def test_injected_data_is_a_whole_tar(tmp_path):
    long = "é" * 90 + "/run.sh"
    source = write(tmp_path / "data", {long: "#!/bin/sh\n", "empty": ""})
    (source / "link").symlink_to("empty")
    stream = b"".join(streams.gzipped(streams.tar_of(streams.members_of(source, ""), 0)))
    with tarfile.open(fileobj=io.BytesIO(stream)) as tar:
        assert tar.extractfile(long).read() == b"#!/bin/sh\n"
        assert (tar.getmember(long).mode, tar.getmember("empty").mode) == (0o755, 0o644)
        assert tar.getmember("link").linkname == "empty"
