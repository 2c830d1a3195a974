"""Health checks, data injections, `connect`, and Zarf's records in the cluster."""

import base64
import json
import os

import httpx
import pytest

from tests.bed.cli import CHECKOUT, package, wait_until, write
from tests.bed.cluster_objects import container, deployment, named, service

pytestmark = pytest.mark.slow

ZARF = CHECKOUT / "tests" / "fixtures" / "zarf"


@pytest.fixture
def dunnage(cluster, tmp_path, shared_cache):
    return cluster.cli(tmp_path, DUNNAGE_CACHE=shared_cache)


@pytest.fixture
def name(cluster):
    """Of a package, and of its namespace."""
    name = cluster.namespace()
    yield name
    cluster.kubectl("delete", "namespace", name, "--ignore-not-found", "--wait=false")


def zarf_record(cluster, name):
    flags = ("--namespace=zarf", "--ignore-not-found", "--output=jsonpath={.data.data}")
    text = cluster.kubectl("get", "secret", f"zarf-package-{name}", *flags)
    return json.loads(base64.b64decode(text)) if text else None


def listed(dunnage, name):
    return [each for each in dunnage.json("package", "list")["packages"] if each["name"] == name]


def checking(name, namespace):
    return [{"apiVersion": "apps/v1", "kind": "Deployment", "name": name, "namespace": namespace}]


def test_injected_data_is_served_through_a_named_connection(cluster, dunnage, name):
    awaiting = "until [ -f /data/site/###ZARF_DATA_INJECTION_MARKER### ]; do sleep 0.2; done"
    loader = container("loader", cluster.image, awaiting)
    serve = "exec httpd -f -p 8080 -h /data/site"
    web = deployment("web", name, cluster.image, serve, replicas=2, initContainers=[loader])
    exposed = service("web", name)
    exposed["metadata"]["labels"] = {"zarf.dev/connect-name": name}
    exposed["metadata"]["annotations"] = {"zarf.dev/connect-url": "/deep/page.txt"}
    target = {"namespace": name, "selector": "app=web", "container": "loader", "path": "/data/site"}
    component = {
        "name": "site",
        "required": True,
        "manifests": [{"name": "web", "namespace": name, "files": ["web.yaml", "service.yaml"]}],
        "dataInjections": [{"source": "pages", "target": target, "compress": True}],
        "healthChecks": checking("web", name),
    }
    files = {"web.yaml": web, "service.yaml": exposed, "pages/deep/page.txt": "first"}
    write(dunnage.cwd, files | {"zarf.yaml": package(component, name=name)})
    (dunnage.cwd / "pages" / "large").write_bytes(large := os.urandom(5_000_000))
    flags = (".", "--connected", "--timeout=2m")
    dunnage("deploy", *flags, "--confirm")
    assert not dunnage.json("plan", *flags)["hasChanges"]
    offered = dunnage.json("connect", "list")["connections"]
    assert [each["service"] for each in offered if each["name"] == name] == ["web"]

    tunnel = dunnage.start("connect", name)
    try:
        url = tunnel.stdout.readline().strip()
        with cluster.inside():
            assert httpx.get(url, timeout=60).text == "first"
            assert httpx.get(url.replace("deep/page.txt", "large"), timeout=60).content == large
            # The rollout makes its second pod only after the first has its data.
            write(dunnage.cwd, {"pages/deep/page.txt": "second"})
            nodes = dunnage.json("deploy", *flags, "--confirm")["nodes"]
            assert httpx.get(url, timeout=60).text == "second"
    finally:
        tunnel.terminate()
        dunnage.finish(tunnel)
    assert [each["status"] for each in nodes] == ["applied"] * 3
    record = zarf_record(cluster, name)
    assert (record["generation"], list(record["connectStrings"])) == (2, [name])
    assert [each["knownTo"] for each in listed(dunnage, name)] == ["store"]
    dunnage("package", "remove", name, "--confirm")
    assert zarf_record(cluster, name) is None


def test_a_failed_health_check_shows_the_pod_and_is_recorded(cluster, dunnage, name):
    crashing = deployment("db", name, cluster.image, "echo the disk is on fire; exit 3")
    crashing["spec"]["template"]["spec"]["containers"][0]["readinessProbe"] = {
        "tcpSocket": {"port": 8080}
    }
    cluster.apply(named("v1", "Namespace", name), crashing)
    wait_until(lambda: "exitCode" in cluster.kubectl("get", "pod", "-n", name, "-oyaml"), "it ends")
    component = {"name": "db", "required": True, "healthChecks": checking("db", name)}
    write(dunnage.cwd, {"zarf.yaml": package(component, name=name)})
    said = dunnage("deploy", ".", "--confirm", "--timeout=1s", code=1).text
    for words in (f"Deployment {name}/db is not ready", "exit code 3", "the disk is on fire"):
        assert words in said
    assert zarf_record(cluster, name)["deployedComponents"][0]["status"] == "Failed"
    dunnage("remove", name, "--confirm")
    assert zarf_record(cluster, name) is None


def test_a_package_that_only_the_cluster_knows_is_listed_and_removed(cluster, dunnage, name):
    archive = ZARF / "zarf-package-sampler-amd64-1.0.0.tar.zst"
    flags = ("--connected", "--components=cluster-things", "--namespace", name, "--confirm")
    dunnage("package", "deploy", archive, *flags)
    key, by_zarf = f"sampler-override-{name}", (ZARF / "sampler-record.json").read_text()
    by_zarf = json.loads(by_zarf) | {"namespaceOverride": name}
    for chart in by_zarf["deployedComponents"][-1]["installedCharts"]:
        chart["namespace"] = name
    ours = zarf_record(cluster, key)
    assert ours == by_zarf | {"data": ours["data"]}
    assert ours["data"]["metadata"] == by_zarf["data"]["metadata"]

    # From here on, the Secret is Zarf's own, and the machine has no record.
    count = f"./zarf tools helm list --short --namespace {name} | wc -l >> releases"
    on_remove = {"before": [{"cmd": count}], "after": [{"cmd": count}]}
    by_zarf["data"]["components"][-1]["actions"]["onRemove"] |= on_remove
    patch = json.dumps({"stringData": {"data": json.dumps(by_zarf)}})
    cluster.kubectl("patch", "secret", f"zarf-package-{key}", "--namespace=zarf", "--patch", patch)
    other = dunnage.with_env(DUNNAGE_HOME=dunnage.cwd / "elsewhere")
    assert [(each["knownTo"], each["version"]) for each in listed(other, key)] == [
        ("cluster", "1.0.0")
    ]
    assert "--confirm" in other("package", "remove", key, code=1).err
    other("package", "remove", "sampler", "-n", name, "--components=cluster-things", "--confirm")
    assert (dunnage.cwd / "releases").read_text().split() == ["2", "0"]
    assert zarf_record(cluster, key)["deployedComponents"] == by_zarf["deployedComponents"][:2]
    other("package", "remove", key, "--confirm")
    assert zarf_record(cluster, key) is None
    assert "Nor does the cluster" in other("package", "remove", key, code=1).err
