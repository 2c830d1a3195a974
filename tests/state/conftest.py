import http.client
import secrets
from contextlib import contextmanager

import pytest

from dunnage.state.stores.open import open_store
from tests.bed import s3_servers
from tests.bed.cli import Cli
from tests.bed.moto import moto_beside
from tests.state.servers import Relay, kubeconfig, relay_to_cluster


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    with moto_beside(Cli(tmp_path_factory.mktemp("moto"))) as server:
        yield server


@pytest.fixture(scope="module")
def minio(programs, tmp_path_factory):
    with s3_servers.minio(programs, tmp_path_factory.mktemp("minio")) as server:
        yield server


@pytest.fixture(scope="module")
def seaweedfs(programs, tmp_path_factory):
    with s3_servers.seaweedfs(programs, tmp_path_factory.mktemp("seaweedfs")) as server:
        yield server


def new_bucket(server, monkeypatch):
    for name in ("AWS_ENDPOINT_URL", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.setenv(name, server.env[name])
    server.add_bucket(name := f"test-{secrets.token_hex(4)}")
    return name


@pytest.fixture
def bucket(s3_server, monkeypatch):
    return new_bucket(s3_server, monkeypatch)


@pytest.fixture
def namespace(cluster, monkeypatch):
    """It does not exist yet."""
    monkeypatch.setenv("KUBECONFIG", str(cluster.kubeconfig))
    name = cluster.namespace()
    with cluster.inside():
        yield name
    cluster.kubectl("delete", "namespace", name, "--ignore-not-found", "--wait=false")


@pytest.fixture
def kind():
    return "folder"


@pytest.fixture
def store(request, kind, tmp_path, monkeypatch):
    if kind in ("minio", "seaweedfs"):
        return open_store(f"s3://{new_bucket(request.getfixturevalue(kind), monkeypatch)}/team/a")
    if kind == "s3":
        return open_store(f"s3://{request.getfixturevalue('bucket')}/team/a")
    if kind == "cluster":
        return open_store(f"kubernetes://{request.getfixturevalue('namespace')}")
    return open_store(tmp_path / "store")


@contextmanager
def _relayed(request, kind, store, folder):
    if kind == "s3":
        server = request.getfixturevalue("s3_server").url.removeprefix("http://")
        with Relay(lambda: http.client.HTTPConnection(server)) as relay:
            yield relay, open_store(f"{store.label}?endpoint={relay.url}")
    else:
        with relay_to_cluster(request.getfixturevalue("cluster")) as relay:
            file = kubeconfig(folder / "relayed", {"server": relay.url})
            yield relay, open_store(store.label, kubeconfig=file)


@pytest.fixture
def relayed(request, kind, store, tmp_path):
    """A relay, and the same store through it."""
    with _relayed(request, kind, store, tmp_path) as both:
        yield both
