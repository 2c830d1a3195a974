"""The OCI client against docker-registry, and against a server that misbehaves on request."""

import base64
import hashlib
import json
import os
import threading
import time
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest
import trustme
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, utils

from dunnage.definition.image_names import parse_image
from dunnage.errors import DunnageError, Interrupted
from dunnage.events import Transfer
from dunnage.oci.artifacts import CachedRepository, explained
from dunnage.oci.connection import RegistryConnection
from dunnage.oci.credentials import Login, stored_login
from dunnage.oci.manifests import for_platform
from dunnage.oci.options import RegistryOptions
from dunnage.oci.push import ManifestUpload, Pusher
from tests.bed.cli import write
from tests.bed.images import CONFIG, LAYER, OciRegistry, descriptor_of, layer_of
from tests.bed.registry import Registry, Reply

PASSWORD = "open:sesame"
HTPASSWD = "ali:$2b$04$EBYUEQrAw/dGSE1ClR59IeSzxeSHKJx9iEQGaPFWoSbcHXDmd55ga\n"


def encoded(text):
    return base64.b64encode(text.encode()).decode()


def configure_docker(**config):
    write(Path.home(), {".docker/config.json": json.dumps(config)})


def log_in(host, password=PASSWORD):
    configure_docker(auths={host: {"auth": encoded(f"ali:{password}")}})


def pull(build, reference, platform=None, **options):
    """As a new build would, with every blob. Returns the manifest's descriptor."""
    build.again()
    name = parse_image(reference)
    with explained(f"cannot pull {name}"):
        origin = CachedRepository(name, build.fetcher, RegistryOptions(**options))
        manifest = for_platform(origin.top(), platform, origin.read) if platform else origin.top()
        origin.fetch(manifest.blobs(), reference)
    for each in (manifest.descriptor, *manifest.blobs()):
        stored = build.fetcher.content.path(each.hex).read_bytes()
        assert hashlib.sha256(stored).hexdigest() == each.hex
    return manifest.descriptor


def push(build, host, top, *paths, login=None):
    uploads = [ManifestUpload(path, path, ("1",), top) for path in paths]
    with closing(RegistryConnection(host, RegistryOptions(), login=login)) as connection:
        pusher = Pusher(connection, build.fetcher.content, build.events.append, host)
        pusher.push(uploads, "pushing", lambda upload: None)


def uploads_to(server):
    return [path for method, path, _ in server.requests() if method == "PUT" and "/blobs/" in path]


def test_a_blob_is_fetched_once_and_sent_once(build, oci_registry, tmp_path, monkeypatch):
    large = layer_of({"noise": os.urandom(3 << 20)})
    amd = oci_registry.put_image("app", None, layer_of({"a": b"1"}), architecture="amd64")
    arm = oci_registry.put_image("app", None, large, architecture="arm64")
    oci_registry.put_index("app", "1", amd, arm)
    monkeypatch.setenv("ALL_PROXY", "http://127.0.0.1:1")  # loopback is reached directly
    name = f"oci://{oci_registry.host}/app:1"

    assert pull(build, name, platform=("linux", "arm64")).digest == arm["digest"]
    last = [event for event in build.events if isinstance(event, Transfer)][-1]
    assert last.finished
    assert last.done == last.total > 3 << 20
    top = pull(build, name, platform=("linux", "arm64"))
    assert build.events == []
    with pytest.raises(DunnageError, match="linux/s390x\nIt is built for linux/amd64, linux/arm64"):
        pull(build, name, platform=("linux", "s390x"))

    with OciRegistry(tmp_path / "far") as far:
        push(build, far.host, top, "one", "two")
        push(build, far.host, top, "one", "three")
        assert [far.digest(path, "1") for path in ("one", "two", "three")] == [top.digest] * 3
        assert len(uploads_to(far)) == 2


def test_tls_with_a_private_authority_a_client_certificate_and_a_password(
    build, oci_registry, tmp_path
):
    image = oci_registry.put_image("app", "1", layer_of({"a": b"1"}))
    authority = trustme.CA()
    authority.cert_pem.write_to_path(ca := tmp_path / "ca.pem")
    served = authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem
    served.write_to_path(pem := tmp_path / "server.pem")
    (tmp_path / "htpasswd").write_text(HTPASSWD)
    tls = {"certificate": str(pem), "key": str(pem), "clientcas": [str(ca)]}
    auth = {"htpasswd": {"realm": "test", "path": str(tmp_path / "htpasswd")}}
    with OciRegistry(tmp_path / "r", storage=oci_registry.storage, tls=tls, auth=auth) as server:
        name = f"{server.host}/app:1"
        with pytest.raises(DunnageError, match=r"CERTIFICATE_VERIFY_FAILED(.|\n)*certs\.d"):
            pull(build, name, plain_http=True)

        client = authority.issue_cert("client")
        certificates = {
            "ca.crt": ca.read_text(),
            "client.cert": client.cert_chain_pems[0].bytes().decode(),
            "client.key": client.private_key_pem.bytes().decode(),
        }
        write(Path.home() / ".docker/certs.d" / server.host, certificates)
        with pytest.raises(DunnageError, match=r"401(.|\n)*no login(.|\n)*docker login"):
            pull(build, name)
        log_in(server.host, "not-the-password")
        with pytest.raises(DunnageError, match="login of 'ali'") as refused:
            pull(build, name)
        assert "not-the-password" not in str(refused.value)

        log_in(server.host)
        push(build, server.host, pull(build, name), "copy")
        assert oci_registry.digest("copy", "1") == image["digest"]


class TokenServer(ThreadingHTTPServer):
    """Anyone may pull `public`, and ali may do anything."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), TokenHandler)
        self.authority = trustme.CA()
        self.signer = self.authority.issue_cert("tokens")

    def token(self, scopes, known):
        def part(data):
            return base64.urlsafe_b64encode(data).rstrip(b"=")

        certificate = x509.load_pem_x509_certificate(self.signer.cert_chain_pems[0].bytes())
        chain = [base64.b64encode(certificate.public_bytes(serialization.Encoding.DER)).decode()]
        access = [
            {"type": "repository", "name": name, "actions": actions.split(",")}
            for _, name, actions in (scope.split(":") for scope in scopes)
            if known or (name, actions) == ("public", "pull")
        ]
        claims = {"iss": "test", "aud": "far", "exp": int(time.time()) + 3600, "access": access}
        header = {"typ": "JWT", "alg": "ES256", "x5c": chain}
        signed = b".".join(part(json.dumps(each).encode()) for each in (header, claims))
        key = serialization.load_pem_private_key(self.signer.private_key_pem.bytes(), None)
        numbers = utils.decode_dss_signature(key.sign(signed, ec.ECDSA(hashes.SHA256())))
        return (signed + b"." + part(b"".join(each.to_bytes(32) for each in numbers))).decode()


class TokenHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        known = self.headers["Authorization"] == f"Basic {encoded(f'ali:{PASSWORD}')}"
        self.answer("token", parse_qs(urlsplit(self.path).query), known)

    def do_POST(self):
        form = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
        self.answer("access_token", form, form["refresh_token"] == ["lasting"])

    def answer(self, key, query, known):
        assert query["service"] == ["far"]
        self.send_response(200)
        self.end_headers()
        token = self.server.token(" ".join(query["scope"]).split(), known)
        self.wfile.write(json.dumps({key: token}).encode())

    def log_message(self, *arguments):
        """Quiet."""


@contextmanager
def serving(server):
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    with server:
        try:
            yield server
        finally:
            server.shutdown()


def test_tokens(build, oci_registry, tmp_path):
    public = oci_registry.put_image("public", "1", layer_of({"a": b"1"}))
    private = oci_registry.put_image("private", "1", layer_of({"a": b"2"}))
    with serving(TokenServer()) as tokens:
        tokens.authority.cert_pem.write_to_path(bundle := tmp_path / "ca.pem")
        realm = f"http://127.0.0.1:{tokens.server_port}/token"
        token = {"realm": realm, "service": "far", "issuer": "test", "rootcertbundle": str(bundle)}
        with OciRegistry(
            tmp_path / "r", storage=oci_registry.storage, auth={"token": token}
        ) as far:
            configure_docker(credsStore="absent")
            assert pull(build, f"{far.host}/public:1").digest == public["digest"]
            with pytest.raises(DunnageError, match="docker-credential-absent, which is not on"):
                pull(build, f"{far.host}/private:1")

            configure_docker(auths={far.host: {"identitytoken": "lasting"}})
            top = pull(build, f"{far.host}/private:1")
            push(build, far.host, top, "a", "b", login=Login("ali", PASSWORD))
            assert oci_registry.digest("b", "1") == private["digest"]
            assert len(uploads_to(far)) == 2
            with pytest.raises(DunnageError, match=r"cannot push c: .* 401"):
                push(build, far.host, top, "c", login=Login("ali", "wrong"))


def test_where_logins_come_from(tmp_path, monkeypatch):
    helper = """
        #!/bin/sh
        case "$1 $(cat)" in
        "get https://index.docker.io/v1/") echo '{"Username": "hub", "Secret": "s1"}' ;;
        "get tokens.example") echo '{"Username": "<token>", "Secret": "s2"}' ;;
        *) echo "credentials not found in native keychain"; exit 1 ;;
        esac
        """
    write(tmp_path, {"docker-credential-ring": helper})
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    configure_docker(credsStore="ring", auths={"https://old.example/v1/": {"auth": encoded("o:p")}})
    podman = {"auths": {"podman.example": {"username": "u", "password": "p"}}}
    write(Path.home(), {".config/containers/auth.json": json.dumps(podman)})

    assert stored_login("docker.io") == Login("hub", "s1")
    assert stored_login("tokens.example") == Login(identity_token="s2")
    assert stored_login("old.example") == Login("o", "p")
    assert stored_login("podman.example") == Login("u", "p")
    assert stored_login("other.example") is None
    configure_docker(credsStore="absent", credHelpers={"docker.io": "ring"})
    assert stored_login("docker.io") == Login("hub", "s1")
    write(Path.home(), {".docker/config.json": '{"auths": '})
    with pytest.raises(DunnageError, match=r"cannot read the credentials in .*config\.json"):
        stored_login("docker.io")


def publish(server, data):
    """One artifact with one layer. Returns its name, and the layer's path."""
    config, layer = descriptor_of(CONFIG, b"{}"), descriptor_of(LAYER, data)
    server.add_json("/v2/app/manifests/1", {"config": config, "layers": [layer]})
    server.add_file(f"/v2/app/blobs/{config['digest']}", b"{}")
    server.add_file(path := f"/v2/app/blobs/{layer['digest']}", data)
    return f"{server.host}/app:1", path


@pytest.mark.parametrize("honours_range", [True, False])
def test_a_download_survives_refusals_and_carries_on_after_a_cut(build, registry, honours_range):
    data = os.urandom(200_000)
    name, path = publish(registry, data)
    registry.next_replies["/v2/app/manifests/1"] = [
        Reply(status=429, headers=(("Retry-After", "0"),))
    ]
    rest = Reply(data[100_000:], status=206) if honours_range else Reply(data)
    registry.next_replies[path] = [Reply(data, cut_short=True), Reply(status=503), rest]

    pull(build, name)

    assert [each for each, _ in registry.requests].count(path) == 3


def test_a_stop_ends_a_download(build, registry):
    name, path = publish(registry, os.urandom(8 << 20))
    origin = CachedRepository(parse_image(name), build.fetcher, RegistryOptions())
    layers = origin.top().blobs()[1:]
    build.fetcher.emit = lambda event: event.done and build.fetcher.stop.request()

    with pytest.raises(Interrupted):
        origin.fetch(layers, name)

    assert not build.fetcher.content.has(path.rpartition(":")[2])


def test_wrong_content_is_refused_and_not_kept(build, registry):
    name, path = publish(registry, b"right")
    for wrong in (b"wrong", b"far too long"):
        registry.add_file(path, wrong)
        with pytest.raises(DunnageError, match="something other than what was asked for"):
            pull(build, name)
    assert not build.fetcher.content.has(path.rpartition(":")[2])
    registry.replies[f"/v2/app/manifests/sha256:{'0' * 64}"] = registry.replies[
        "/v2/app/manifests/1"
    ]
    with pytest.raises(DunnageError, match="something other than what was asked for"):
        pull(build, f"{name}@sha256:{'0' * 64}")
    registry.add_file("/v2/app/manifests/1", "<html>Sign in</html>")
    with pytest.raises(DunnageError, match=r"cannot pull .*should be a manifest"):
        pull(build, name)


def test_the_login_stays_with_the_registry(build, registry, tmp_path):
    name, path = publish(registry, b"layer")
    log_in(registry.host)
    storage = Registry(tmp_path)
    try:
        moved = storage.add_file("/layer", b"layer")
        basic = Reply(status=401, headers=(("WWW-Authenticate", 'Basic realm="r"'),))
        elsewhere = (("WWW-Authenticate", f'Bearer realm="{storage.url}/token"'),)
        registry.next_replies["/v2/app/manifests/1"] = [basic]
        registry.replies[path] = Reply(status=307, headers=(("Location", f"{moved}?sig=hidden"),))
        storage.add_json("/token", {"token": "anyone"})
        storage.next_replies["/layer"] = [Reply(status=401, headers=elsewhere)] * 2
        with pytest.raises(DunnageError, match="401") as refused:
            pull(build, name, insecure_skip_tls_verify=True)
        assert "hidden" not in str(refused.value)

        registry.next_replies["/v2/app/manifests/1"] = [basic]
        pull(build, name, insecure_skip_tls_verify=True)
        assert registry.requests[-1] == (path, f"Basic {encoded(f'ali:{PASSWORD}')}")
        anonymous = [("/layer", None), ("/token", None), ("/layer", "Bearer anyone")]
        assert storage.requests == [*anonymous, ("/layer", None)]
    finally:
        storage.stop()
    plain = (("WWW-Authenticate", 'Bearer realm="http://127.0.0.1:1/token"'),)
    registry.next_replies["/v2/app/manifests/1"] = [Reply(status=401, headers=plain)]
    with pytest.raises(DunnageError, match="which is not HTTPS"):
        pull(build, name)
