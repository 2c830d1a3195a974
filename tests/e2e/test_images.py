"""Images, from a builder's registry to a running pod."""

import base64
import os
from pathlib import Path

import httpx
import pytest
import trustme

import dunnage
from dunnage.cluster.zarf.rewrites import rewrite_image
from dunnage.events import Transfer
from tests.bed.cli import CHECKOUT, package, wait_until, write
from tests.bed.images import MANIFEST, OciRegistry, layer_of, push_busybox
from tests.e2e.servers import service_for, use_state

pytestmark = pytest.mark.slow

BUILT_BY_ZARF = CHECKOUT / "tests/fixtures/zarf/zarf-package-signed-image-amd64-1.0.0.tar.zst"
NOTE = "sha256:3602165d18e1f135b5655aa4fb52374d69b96bf2481fc9a2a8986a38ac86465d"


def pushes(plan):
    return [change.address for node in plan.nodes for change in node.changes]


def test_a_pod_runs_from_an_image_that_came_in_the_package(cli, cluster, oci_registry, tmp_path):
    cluster.initialise()
    name = cluster.namespace()
    push_busybox(oci_registry, f"{name}/hello", "1", "echo carried across")
    image = f"images.example/{name}/hello:1"
    definition = package({"name": "app", "required": True, "images": [image]}, name=name)
    source = write(tmp_path / "src", {"zarf.yaml": definition})
    override = f"--registry-override=images.example={oci_registry.host}"
    archive = cli.json("create", source, "-o", tmp_path, override)["path"]
    far = cluster.cli(tmp_path, DUNNAGE_CACHE=tmp_path / "empty")

    assert far.json("plan", archive, "--connected", code=None)["total"] == {}
    done = far("deploy", archive, "--confirm")

    assert image in done.text
    pulled = rewrite_image(cluster.registry, image)
    cluster.kubectl("create", "namespace", name)
    wait_until(lambda: cluster.kubectl("get", "serviceaccounts", "-n", name), "pods may be made")
    cluster.kubectl("run", "hello", "-n", name, f"--image={pulled}", "--restart=Never")
    ended = "--for=jsonpath={.status.phase}=Succeeded"
    cluster.kubectl("wait", "-n", name, "pod/hello", ended, "--timeout=5m")
    assert cluster.kubectl("logs", "-n", name, "hello") == "carried across\n"
    cluster.kubectl("delete", "namespace", name, "--wait=false")
    assert far.json("plan", archive)["total"] == {}

    far("remove", name, "--confirm")
    with cluster.inside():
        url = f"http://{cluster.registry}/v2/{name}/hello/manifests/1"
        assert httpx.head(url, headers={"Accept": MANIFEST}).status_code == 200


def test_pushing_through_a_port_forward(cluster, oci_registry, tmp_path, monkeypatch):
    cluster.initialise()
    base = layer_of({"base": os.urandom(5 << 20)})
    images = {each: oci_registry.put_image(each, "1", base, command=[each]) for each in "abc"}
    other = oci_registry.put_image("c", None, base, architecture="s390x")
    index = oci_registry.put_index("c", "1", images["c"], other)["digest"]
    names = ["x.example/a:1", "y.example/a:1", "x.example/b:1", f"x.example/c@{index}"]
    definition = package(
        {"name": "one", "required": True, "images": names[:3]},
        {"name": "two", "required": True, "images": names[3:]},
        name=cluster.namespace(),
    )
    overrides = {"x.example": oci_registry.host, "y.example/a": f"{oci_registry.host}/b"}
    source = write(tmp_path / "src", {"zarf.yaml": definition})
    archive = dunnage.create(source, output=tmp_path, registry_overrides=overrides)
    events = []
    options = {"kubeconfig": cluster.kubeconfig, "on_event": events.append}

    with (
        cluster.inside(),
        OciRegistry(tmp_path / "far") as far,
        service_for(cluster, cluster.namespace(), "registry", 5000, far.port) as node_port,
    ):
        address = f"127.0.0.1:{node_port}"
        use_state(monkeypatch, registryInfo={"address": address, "nodePort": node_port})

        def own_tag(name):
            return rewrite_image(address, name).rpartition(":")[2]

        assert pushes(dunnage.plan(archive, **options)) == names
        assert {method for method, _, _ in far.requests()} == {"HEAD"}
        assert dunnage.deploy(archive, confirm=True, **options).total == {"push": 4}

        assert far.digest("a", own_tag(names[0])) == images["a"]["digest"]
        assert far.digest("a", own_tag(names[1])) == far.digest("a", "1") == images["b"]["digest"]
        assert far.digest("c", index) == index
        sent = [path for method, path, _ in far.requests() if method == "PUT" and "blobs" in path]
        assert len(sent) == 5  # four configurations, and the one layer
        moved = [e for e in events if isinstance(e, Transfer) and e.label == "pushing one/images"]
        assert moved[-1].done == moved[-1].total > 5 << 20
        assert pushes(dunnage.plan(archive, **options)) == []

        far.put_image("b", own_tag(names[2]), layer_of({"other": b"1"}))
        repaired = dunnage.deploy(archive, confirm=True, **options)
        assert pushes(repaired.plan) == [names[2]]
        assert far.digest("b", own_tag(names[2])) == images["b"]["digest"]

    record = next(Path(os.environ["DUNNAGE_HOME"]).rglob("*two*/*.json")).read_text()
    assert f"{address}/c@{index}" in record


def test_an_archive_built_by_zarf_and_a_registry_with_mutual_tls(cluster, tmp_path, monkeypatch):
    cluster.initialise()
    authority = trustme.CA()
    authority.cert_pem.write_to_path(ca := tmp_path / "ca.pem")
    served = authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem
    served.write_to_path(pem := tmp_path / "server.pem")
    tls = {"certificate": str(pem), "key": str(pem), "clientcas": [str(ca)]}
    client = authority.issue_cert("client")
    data = {
        "ca.crt": authority.cert_pem,
        "tls.crt": client.cert_chain_pems[0],
        "tls.key": client.private_key_pem,
    }
    cluster.apply(
        {
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": "zarf-registry-client-tls", "namespace": "zarf"},
            "data": {key: base64.b64encode(each.bytes()).decode() for key, each in data.items()},
        }
    )
    with (
        cluster.inside(),
        OciRegistry(tmp_path / "plain") as plain,
        OciRegistry(tmp_path / "far", storage=plain.storage, tls=tls) as far,
    ):
        state = {"address": f"{far.host}/mirror", "mtlsStrategy": "zarf-managed"}
        use_state(monkeypatch, registryInfo=state)

        key = BUILT_BY_ZARF.with_name("signed-image.pub")
        result = dunnage.deploy(BUILT_BY_ZARF, key=key, confirm=True, kubeconfig=cluster.kubeconfig)

        assert pushes(result.plan) == ["example.org/team/note:1.0"]
        assert plain.digest("mirror/team/note", "1.0") == NOTE
        assert len(plain.client.get("mirror/team/note/tags/list").json()["tags"]) == 2
        assert dunnage.remove("signed-image", confirm=True).ok
