"""A kubeconfig gives dunnage the identity and the route that it gives kubectl."""

import base64
import json
import os
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
import trustme
import yaml

from dunnage.cluster.api import Api
from dunnage.cluster.client import Cluster
from dunnage.cluster.connect import connect, locate
from dunnage.cluster.kubeconfig import Credentials
from dunnage.cluster.websocket import execute
from dunnage.errors import DunnageError
from dunnage.process.environment import closed_environment
from tests.bed.cli import write
from tests.bed.programs import HELM, KUBECTL
from tests.cluster.recording_server import RecordingApi, RecordingProxy
from tests.state.servers import kubeconfig

V1 = "client.authentication.k8s.io/v1"
AUTHORITY = trustme.CA()
CLIENT = AUTHORITY.issue_cert("ali.test")
CERTIFICATE, KEY = CLIENT.cert_chain_pems[0].bytes(), CLIENT.private_key_pem.bytes()
PLUGIN = """
    #!/bin/sh
    cd "$(dirname "$0")"
    echo "$KUBERNETES_EXEC_INFO" | grep . >> runs
    sed "s/TOKEN/$1-$WHO-$(wc -l < runs)/" "${ANSWER:-token.json}"
    """


def encoded(data):
    return base64.b64encode(data).decode()


def credential(**status):
    return json.dumps({"apiVersion": V1, "kind": "ExecCredential", "status": status})


def plugin(answer="token.json", **more):
    env = [{"name": "WHO", "value": "ali"}, {"name": "ANSWER", "value": answer}]
    usual = {"apiVersion": V1, "command": "./plugin", "args": ["sso"], "interactiveMode": "Never"}
    return {"exec": usual | {"env": env} | more}


def id_token(seconds):
    claims = json.dumps({"exp": int(time.time()) + seconds}).encode()
    return f"e30.{base64.urlsafe_b64encode(claims).decode().rstrip('=')}.e30"


@pytest.fixture
def api():
    with RecordingApi(AUTHORITY) as server:
        yield server


@pytest.fixture
def configure(api, tmp_path):
    """Writes a kubeconfig for `api`, beside the files that it may name. None drops a key."""
    pair = {"clientCertificateData": CERTIFICATE.decode(), "clientKeyData": KEY.decode()}
    files = {"ca.pem": AUTHORITY.cert_pem.bytes().decode(), "token": "from-file\n"}
    files |= {"ali.crt": CERTIFICATE.decode(), "ali.key": KEY.decode(), "plugin": PLUGIN}
    files |= {"token.json": credential(token="TOKEN"), "pair.json": credential(**pair)}
    files |= {"token.yaml": yaml.safe_dump(json.loads(files["token.json"])), "empty": ""}
    write(tmp_path, files)

    def configure(user, cluster=()):
        cluster = {"server": api.url, "certificate-authority": "ca.pem"} | dict(cluster)
        return str(kubeconfig(tmp_path / "config", cluster, user))

    return configure


@pytest.fixture
def kubectl(programs):
    programs.require(KUBECTL)

    def kubectl(file):
        command = [programs.bin / "kubectl", f"--kubeconfig={file}", "get", "--raw", "/api"]
        return subprocess.run(command, capture_output=True, stdin=subprocess.DEVNULL, text=True)

    return kubectl


def runs(folder):
    """What the plugin was told at each run, which are then forgotten."""
    (file := folder / "runs").touch()
    told = [json.loads(line) for line in file.read_text().splitlines()]
    file.unlink()
    return told


def request_and_websocket(file):
    api = Api(Credentials([file], None))
    api.json("GET", "/api", patient=False)
    assert execute(Cluster(None, api), "a", "b", "c", ["echo"], check=lambda: None) == "hello"


def identities(api):
    seen, api.seen = api.seen, []
    return [each | {"path": None} for each in seen]


IMPERSONATION = {
    "as": "zoë",
    "as-uid": "7",
    "as-groups": ["one", "two, three"],
    "as-user-extra": {"acme.com/scope %": ["a", "b"]},
}
EXTENSION = [{"name": "client.authentication.k8s.io/exec", "extension": {"audience": "a"}}]
FILES = {"client-certificate": "ali.crt", "client-key": "ali.key"}
ACCEPTED = {
    "impersonation": ({"token": "t", **IMPERSONATION}, {}),
    "token file": ({"tokenFile": "token"}, {}),
    "token file before token": ({"token": "t", "tokenFile": "token"}, {}),
    "token when its file is gone": ({"token": "t", "tokenFile": "gone"}, {}),
    "password": ({"username": "ali", "password": "pä:ss"}, {}),
    "certificate and token": (FILES | {"token": "t"}, {}),
    "certificate data": (
        {"client-certificate-data": encoded(CERTIFICATE), "client-key-data": encoded(KEY)},
        {},
    ),
    "server name": ({"token": "t"}, {"tls-server-name": "api.internal"}),
    "unverified": (
        {"token": "t"},
        {"certificate-authority": None, "insecure-skip-tls-verify": True},
    ),
    "nulls and unknown keys": ({"token": "t", "exec": None, "new": 1}, {"extensions": None}),
    "plugin": (plugin() | IMPERSONATION, {}),
    "plugin that prints YAML": (plugin("token.yaml"), {}),
    "plugin with a certificate": (plugin("pair.json"), {}),
    "plugin with the cluster": (plugin(provideClusterInfo=True), {"extensions": EXTENSION}),
    "token before plugin": (plugin() | {"token": "t"}, {}),
    "certificate before plugin": (plugin() | FILES, {}),
}


@pytest.mark.slow
@pytest.mark.parametrize(("user", "cluster"), ACCEPTED.values(), ids=ACCEPTED)
def test_the_identity_is_kubectls(user, cluster, api, configure, kubectl, tmp_path):
    done = kubectl(file := configure(user, cluster))
    assert done.returncode == 0, done.stderr
    wanted, told = identities(api)[-1], runs(tmp_path)
    request_and_websocket(file)
    assert identities(api) == [wanted, wanted]
    assert runs(tmp_path) == told


@pytest.mark.slow
def test_no_credentials_travel_without_tls(configure, kubectl):
    with RecordingApi(None) as plain:
        for server in (plain.url, plain.url.removeprefix("http://")):
            file = configure({"token": "t", "as": "ali"}, {"server": server})
            assert kubectl(file).returncode == 0
            wanted = identities(plain)[-1]
            request_and_websocket(file)
            assert identities(plain) == [wanted, wanted]
            assert wanted["headers"] == [("impersonate-user", "ali")]


@pytest.mark.slow
@pytest.mark.parametrize("setting", ["proxy-url", "HTTPS_PROXY"])
@pytest.mark.parametrize(
    "prefix", ["http://me:p%40ss@", "https://me:p@", "socks5://", "socks5://me:p@"]
)
def test_the_proxy_is_kubectls(setting, prefix, api, configure, kubectl, monkeypatch):
    with RecordingProxy(api.server_port, AUTHORITY if "https" in prefix else None) as proxy:
        cluster = {"server": "https://api.internal:6443"}
        if setting == "proxy-url":  # which wins over the environment
            cluster |= {"server": api.url, setting: prefix + proxy.address}
            monkeypatch.setenv("NO_PROXY", "*")
        else:
            monkeypatch.setenv(setting, prefix + proxy.address)
        done = kubectl(file := configure({"token": "t", **IMPERSONATION}, cluster))
        assert done.returncode == 0, done.stderr
        wanted, route = identities(api)[-1], proxy.seen[-1]
        proxy.seen.clear()
        request_and_websocket(file)
        assert (identities(api), proxy.seen) == ([wanted, wanted], [route, route])


REFUSED = {
    "need `as` too": ({"token": "hunter2", "as-groups": ["one"]}, {}),
    "both a token and a password": ({"token": "hunter2", "username": "ali"}, {}),
    "both a certificate authority and": ({"token": "hunter2"}, {"insecure-skip-tls-verify": True}),
    "no client-key": ({"client-certificate": "ali.crt"}, {}),
    "no PEM pair": (FILES | {"client-key": "token"}, {}),
    "no PEM certificate": ({"token": "hunter2"}, {"certificate-authority": "token"}),
    "gone: No such file": ({"tokenFile": "gone"}, {}),
    "empty is empty": ({"tokenFile": "empty"}, {}),
    "line break": ({"token": "hunter2\nmore"}, {}),
    "user.token: .*string": ({"token": ["hunter2"]}, {}),
    "not the address of a proxy": ({"token": "t"}, {"proxy-url": "ftp://me:hunter2@127.0.0.1:1"}),
    "CERTIFICATE_VERIFY_FAILED": ({"token": "hunter2"}, {"tls-server-name": "other.internal"}),
    "gke-gcloud-auth-plugin": ({"auth-provider": {"name": "gcp"}}, {}),
    "Get it from IT": (plugin(command="./gone", installHint="Get it from IT."), {}),
    "exit code 2(.|\n)*gone": (plugin("gone"), {}),
    "did not print an ExecCredential": (plugin("token"), {}),
    "there is no terminal": (plugin(interactiveMode="Always"), {}),
    f"answered in {V1}": (plugin(apiVersion=f"{V1}beta1"), {}),
}


@pytest.mark.slow
@pytest.mark.parametrize("words", REFUSED)
def test_what_kubectl_refuses_is_refused_by_name(words, api, configure, kubectl):
    file = configure(*REFUSED[words])
    assert kubectl(file).returncode == 1
    with pytest.raises(DunnageError, match=words) as raised:
        locate([file], None)
    assert "hunter2" not in str(raised.value)
    assert api.seen == []


def test_a_plugin_runs_once_for_each_token(api, configure, tmp_path, monkeypatch):
    soon = (datetime.now(UTC) + timedelta(seconds=200)).strftime("%Y-%m-%dT%H:%M:%SZ")
    write(tmp_path, {"token.json": credential(token="TOKEN", expirationTimestamp=soon)})
    file = configure(plugin())

    def tokens_of_many_connections():
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(request_and_websocket, [file] * 8))
        sent = {each["headers"][0][1] for each in identities(api)}
        return sent - api.refused

    assert tokens_of_many_connections() == {"Bearer sso-ali-1"}
    api.refused.add("Bearer sso-ali-1")
    assert tokens_of_many_connections() == {"Bearer sso-ali-2"}
    write(tmp_path, {"token.json": credential(token="TOKEN")})
    later = time.time() + 300
    monkeypatch.setattr(time, "time", lambda: later)
    assert tokens_of_many_connections() == {"Bearer sso-ali-3"}


@pytest.mark.slow
def test_helm_runs_a_plugin_as_the_same_user(api, configure, programs, tmp_path, monkeypatch):
    programs.require(HELM)
    for name, value in {"WHO": "bo", "HELM_KUBETOKEN": "other", "HELM_KUBEASUSER": "other"}.items():
        monkeypatch.setenv(name, value)
    assert "WHO" not in connect(locate([configure({"token": "t"})], None)).environment()
    api.seen.clear()
    (file := tmp_path / "with-plugin").write_text(Path(configure(plugin(env=[]))).read_text())
    cluster = connect(locate([str(file)], None))
    wanted, _ = identities(api)[-1], runs(tmp_path)
    assert wanted["headers"] == [("authorization", "Bearer sso-bo-1")]
    environment = closed_environment(os.environ, ()) | cluster.environment()
    subprocess.run([programs.bin / "helm", "list"], env=environment, capture_output=True)
    assert identities(api)[-1] == wanted


def test_a_rotated_token_file_is_read_again_for_a_websocket(api, configure, tmp_path):
    client = Api(Credentials([configure({"tokenFile": "token"})], None))
    client.json("GET", "/api")
    api.refused.add("Bearer from-file")
    write(tmp_path, {"token": "rotated"})
    assert execute(Cluster(None, client), "a", "b", "c", ["echo"], check=lambda: None) == "hello"
    assert api.seen[-1]["headers"] == [("authorization", "Bearer rotated")]


def test_the_first_entry_wins_and_paths_start_from_their_own_file(api, configure, tmp_path):
    second = configure({"tokenFile": "token"}, {"server": "https://127.0.0.1:1"})
    (tmp_path / "other").mkdir()
    cluster = {"server": f"{api.url}/k8s/c-1/", "certificate-authority": "../ca.pem"}
    first = {"clusters": [{"name": "it", "cluster": cluster}]}
    write(tmp_path, {"other/config": json.dumps(first)})
    Api(Credentials([str(tmp_path / "other/config"), second], None)).json("GET", "/api")
    [seen] = api.seen
    assert seen["path"] == "/k8s/c-1/api"
    assert seen["headers"] == [("authorization", "Bearer from-file")]


@pytest.mark.slow
def test_an_oidc_token_is_renewed_once_and_saved_for_kubectl(api, configure, kubectl, tmp_path):
    api.id_token = id_token(3600)
    config = {"idp-issuer-url": api.url, "idp-certificate-authority": str(tmp_path / "ca.pem")}
    config |= {"client-id": "cli", "client-secret": "s/1", "refresh-token": "r1"}
    user = {"auth-provider": {"name": "oidc", "config": config | {"id-token": id_token(-1)}}}
    assert kubectl(configure(user)).returncode == 0
    wanted, renewal = identities(api)[-1], api.renewals.pop()

    request_and_websocket(file := configure(user))
    assert (identities(api), api.renewals) == ([wanted, wanted], [renewal])
    [saved] = yaml.safe_load((tmp_path / "config").read_text())["users"]
    assert saved["user"]["auth-provider"]["config"]["refresh-token"] == "r2"
    assert kubectl(file).returncode == 0
    assert (identities(api)[-1], api.renewals) == (wanted, [renewal])
