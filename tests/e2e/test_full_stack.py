import json
import shutil
from contextlib import suppress
from pathlib import Path

import pytest

from dunnage import disk
from tests.bed.cli import wait_until, write
from tests.bed.cluster import place_for_cluster, private_network
from tests.bed.full_stack import create_full_stack
from tests.bed.moto import moto_beside
from tests.bed.offline import far_side
from tests.bed.programs import Programs

pytestmark = pytest.mark.slow

NAME = "full-stack"


@pytest.fixture
def shell(tmp_path, path_without_engines):
    """A shell with no route out, no engine, no credentials and no cluster."""
    with private_network() as prefix:
        yield far_side(tmp_path, path_without_engines, prefix)
    disk.remove_tree(tmp_path / "state" / "content")
    for archive in tmp_path.glob("*.tar.zst"):
        archive.unlink()


@pytest.fixture
def moto(shell):
    with moto_beside(shell) as server:
        yield server


@pytest.fixture
def ambient(shell):
    """Somebody else's cluster, within reach, which logs each request."""
    with place_for_cluster() as cluster:
        done = cluster.start_beside(shell, "api", API_PORT=7443, ETCD_PORT=7379, AUDIT=1)
        assert done.code == 0, done.text
        yield cluster


@pytest.fixture
def made():
    with place_for_cluster() as cluster:
        yield cluster


def run(cli, *command):
    return cli.finish(cli.spawn(*command)).out


def requests_to(cluster):
    """All but the API server's own."""
    lines = (cluster.folder / "log" / "audit.log").read_text().split("\n")[:-1]
    events = [each for each in map(json.loads, lines) if each["stage"] == "RequestReceived"]
    others = [each for each in events if each["user"].get("username") != "system:apiserver"]
    return [(each["verb"], each["requestURI"]) for each in others]


def processes_in(namespace):
    """`namespace` is as /proc names it, such as net:[4026532000]."""
    found = set()
    for link in Path("/proc").glob(f"[0-9]*/ns/{namespace.partition(':')[0]}"):
        with suppress(OSError):
            if str(link.readlink()) == namespace:
                found.add(link.parts[2])
    return found


def watch_engine(home, log):
    """Have the carried engine note each of its starts in `log`."""
    engines = [each for each in (home / "content").rglob("tofu") if each.is_file()]
    assert engines
    for engine in engines:
        real = engine.rename(engine.with_name("tofu-real"))
        write(engine.parent, {"tofu": f'#!/bin/sh\necho "$*" >>{log}\nexec {real} "$@"\n'})


def test_from_nothing_to_a_platform_and_back(shell, moto, ambient, made, tmp_path):
    archive = create_full_stack(tmp_path)
    (tmp_path / "home" / ".kube").mkdir()
    shutil.copy(ambient.kubeconfig, tmp_path / "home" / ".kube" / "config")
    developer = shell.with_env(KUBECONFIG=ambient.kubeconfig)
    operator = developer.with_env(**moto.env, K8S_BIN=Programs.bin)
    network = run(shell, "readlink", "/proc/self/ns/net").strip()
    processes, requests = processes_in(network), requests_to(ambient)
    assert run(shell, "cat", "/proc/net/route").splitlines()[1:] == []

    def served():
        curl = ("curl", "-fsS", "-m2", "--retry", "20", "--retry-delay", "1", "--retry-all-errors")
        return run(shell, *curl, "127.0.0.1:30080").strip()

    folder = f"--set=CLUSTER_FOLDER={made.folder}"
    deployed = operator("deploy", archive, folder, "--confirm")

    # A first deploy only looks whether the shell's cluster has this deployment's records.
    looked = requests_to(ambient)[len(requests) :]
    assert [(verb, uri.partition("?")[0]) for verb, uri in looked] == [
        ("get", "/api/v1/namespaces/kube-system"),
        ("get", "/api/v1/namespaces/zarf/secrets/zarf-state"),
        ("list", "/api/v1/namespaces/dunnage/secrets"),
    ]
    requests += looked
    assert "deferred: its cluster is not there until cluster is applied" in deployed.out
    (bucket,) = (each["Name"] for each in moto.call("s3", "list_buckets")["Buckets"])
    states = {key: json.loads(text) for key, text in moto.objects(bucket).items()}
    held = {key: [each["type"] for each in state["resources"]] for key, state in states.items()}
    assert held == {"bucket.tfstate": ["aws_s3_bucket"], "cluster.tfstate": ["terraform_data"]}
    assert served() == f"Hello from {bucket}"
    (pod,) = json.loads(made.kubectl("get", "pods", "-n=site", "-o=json"))["items"]
    (container,) = pod["spec"]["containers"]
    assert container["image"].startswith("127.0.0.1:31999/library/busybox:1.36-zarf-")
    assert container["resources"]["limits"] == {"memory": "64Mi"}  # the platform layer's
    registry = made.kubectl("get", "service/zarf-docker-registry", "-n=zarf", "-o=json")
    assert json.loads(registry)["spec"]["ports"][0]["nodePort"] == 31999
    token = (made.folder / "pki" / "tokens.csv").read_text().partition(",")[0]
    assert token not in deployed.text
    assert "No changes." in operator("plan", archive, folder, "--detailed-exitcode").out

    status = developer.json("status", NAME)
    assert {(n["layer"], n["component"], n["status"]) for n in status["nodes"]} == {
        ("infra", "bucket", "deployed"),
        ("infra", "cluster", "deployed"),
        ("platform", "tenancy", "deployed"),
        ("app", "site", "deployed"),
    }

    # The app layer alone, from a shell with no AWS variables.
    starts = tmp_path / "engine-starts"
    watch_engine(tmp_path / "state", starts)
    upgraded = developer("deploy", archive, "--layer=app", "--set=GREETING=Hej", "--confirm")
    assert f"Deployed {NAME}: 2 updated." in upgraded.out
    wait_until(lambda: served() == f"Hej from {bucket}", "the Service has left the old pod")
    assert not starts.exists()

    # A teammate, with only the kubeconfig that dunnage gives.
    elsewhere = write(tmp_path / "teammate", {"kubeconfig": developer("kubeconfig", NAME).out})
    teammate = far_side(elsewhere, shell.env["PATH"], shell.prefix)
    teammate = teammate.with_env(KUBECONFIG=elsewhere / "kubeconfig")
    seen = teammate.json("status", NAME)
    assert [each["node"] for each in seen["nodes"]] == [each["node"] for each in status["nodes"]]
    assert seen["last"]["changes"] == {"update": 2}
    assert teammate.json("output", NAME, "bucket") == {"name": bucket}

    # Pods have networks of their own, but they end with the node's first process.
    first = (made.folder / "pid").read_text().split()[0]
    node = str(Path("/proc", first, "ns", "pid").readlink())
    assert first in processes_in(node)
    archive.unlink()
    operator("remove", NAME, "--confirm")

    assert starts.exists()
    assert moto.call("s3", "list_buckets")["Buckets"] == []
    assert not made.folder.exists()
    assert first not in processes_in(node)
    assert processes_in(network) == processes
    assert shell.with_env(HOME=elsewhere / "home").json("status") == {"deployments": []}

    # The other cluster has heard nothing more, though the same shell does reach it.
    assert requests_to(ambient) == requests
    run(operator, Programs.bin / "kubectl", "get", "--raw=/version")
    assert requests_to(ambient) == [*requests, ("get", "/version")]


def test_the_script_shares_only_a_network_that_it_made(offline, made):
    refused = made.start_beside(offline, "api")

    assert refused.code == 1
    assert "this may be the machine's own network" in refused.err
    assert not made.folder.exists()
