"""Every client, through every kind of proxy and with every way to trust a private CA."""

import json
import os
import ssl
import tempfile
import threading
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from ipaddress import ip_address
from pathlib import Path

import pytest
from botocore import UNSIGNED
from botocore.config import Config
from botocore.exceptions import BotoCoreError
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from dunnage.actions import waits
from dunnage.errors import DunnageError
from dunnage.kinds.repos.git import Git
from dunnage.network import aws, sockets, tls
from dunnage.sources import conda, http
from dunnage.sources.fetcher import Fetcher
from tests.bed.proxy import Proxy

INDEX = {
    "packages": {"a-1-0.tar.bz2": {"name": "a", "version": "1", "build": "0", "build_number": 0}}
}
BODY = json.dumps(INDEX).encode() + b" " * 300_000
FAILURES = (DunnageError, BotoCoreError, OSError)


def certificate(name, issuer=None, *, extension):
    """With no key usage and no key identifiers, as a plain `openssl req -x509` makes it."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
    by, signing_key = (issuer[0].subject, issuer[1]) if issuer else (subject, key)
    days = (now - timedelta(1), now + timedelta(1))
    builder = x509.CertificateBuilder(by, subject, key.public_key(), 1, *days)
    return builder.add_extension(extension, False).sign(signing_key, hashes.SHA256()), key


def pem(issued):
    return issued[0].public_bytes(serialization.Encoding.PEM).decode()


class Page(BaseHTTPRequestHandler):
    def do_GET(self):
        found = not self.path.endswith((".zst", ".bz2"))
        self.send_response(200 if found else 404)
        self.send_header("Content-Length", len(BODY) * found)
        self.send_header("Set-Cookie", "sid=1")
        self.end_headers()
        self.server.cookies.append(self.headers["Cookie"])
        self.wfile.write(BODY * (found and self.command == "GET"))

    def do_HEAD(self):
        self.do_GET()

    def log_message(self, *_):
        pass


class Site(ThreadingHTTPServer):
    """A server whose certificate an intermediate CA has issued."""

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), Page)
        authority = x509.BasicConstraints(True, None)
        self.root = certificate("root", extension=authority)
        self.issuer = certificate("issuer", self.root, extension=authority)
        names = [x509.DNSName("site.test"), x509.DNSName("localhost")]
        names.append(x509.IPAddress(ip_address("127.0.0.1")))
        leaf = certificate("site", self.issuer, extension=x509.SubjectAlternativeName(names))
        key = leaf[1].private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.NoEncryption(),
        )
        (folder / "site.pem").write_text(pem(leaf) + pem(self.issuer) + key.decode())
        self.tls, self.cookies = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), []
        self.tls.load_cert_chain(folder / "site.pem")
        self.socket = self.tls.wrap_socket(self.socket, True, do_handshake_on_connect=False)
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def url(self, host):
        return f"https://{host}:{self.server_port}"

    def handle_error(self, *_):
        """Clients that distrust it are part of the tests."""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Site(tmp_path_factory.mktemp("site")) as server:
        yield server
        server.shutdown()


@pytest.fixture(autouse=True)
def _trusted(site, tmp_path, monkeypatch):
    monkeypatch.setattr(http, "RETRY_PAUSES", ())
    (tmp_path / "root.pem").write_text(pem(site.root))
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "root.pem"))
    monkeypatch.setenv("SSL_CERT_DIR", str(tmp_path / "none"))
    for name in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(params=["download", "wait", "s3", "socket", "conda"])
def reach(request, tmp_path, monkeypatch):
    """A function that reads from a URL with one of the clients, or raises."""

    def download(url):
        assert http.get(url, lambda response: response.read()) == BODY

    def wait(url):
        if fault := waits._probe_http(url, 0, 10):
            raise OSError(fault)

    def s3(url):
        session = aws.session()
        session.set_credentials("a", "b")
        config = Config(retries={"total_max_attempts": 1})
        client = session.create_client("s3", "us-east-1", endpoint_url=url, config=config)
        assert client.get_object(Bucket="bucket", Key="key")["Body"].read() == BODY

    def socket(url):
        with sockets.connect(url, timeout=10) as connection, connection.makefile("rb") as answer:
            connection.sendall(b"GET / HTTP/1.0\r\n\r\n")
            assert answer.read().endswith(BODY)

    def conda_index(url):
        monkeypatch.setenv("DUNNAGE_CONDA_CHANNEL", f"{url}/channel")
        fetcher = Fetcher(cache=Path(tempfile.mkdtemp(dir=tmp_path)), scratch=tmp_path)
        assert str(conda.search("a", platform="linux/amd64", fetcher=fetcher)[0].version) == "1"

    clients = {"download": download, "wait": wait, "s3": s3, "socket": socket, "conda": conda_index}
    return clients[request.param]


@pytest.mark.parametrize("scheme", ["http", "https", "socks5"])
def test_through_a_proxy_with_a_login(reach, site, scheme, monkeypatch):
    for name in ("ALL_PROXY", "HTTP_PROXY", "https_proxy"):
        monkeypatch.setenv(name, "http://127.0.0.1:1")
    with Proxy(scheme, site.tls) as proxy:
        monkeypatch.setenv("HTTPS_PROXY", proxy.url)
        reach(site.url("127.0.0.1"))
        assert proxy.hosts == []
        reach(site.url("site.test"))
        assert set(proxy.hosts) == {"site.test"}

        monkeypatch.setenv("HTTPS_PROXY", f"{scheme}://ada:hunter2@{proxy.address}")
        with pytest.raises(FAILURES, match=r"(?i)proxy|authentication|connect") as caught:
            reach(site.url("site.test"))
        assert "hunter2" not in str(caught.value)


def test_a_directory_of_certificates_needs_no_hashed_names(reach, site, tmp_path, monkeypatch):
    other = certificate("other", extension=x509.BasicConstraints(True, None))
    (tmp_path / "root.pem").write_text(pem(other))
    monkeypatch.setenv("SSL_CERT_DIR", str(tmp_path / "empty"))
    with pytest.raises(FAILURES, match="CERTIFICATE_VERIFY_FAILED"):
        reach(site.url("localhost"))

    (tmp_path / "certs").mkdir()
    damaged = pem(other).replace("MII", "AAA")
    (tmp_path / "certs" / "ours").write_text(f"# Büro\n{damaged}{pem(site.issuer)}")
    monkeypatch.setenv("SSL_CERT_DIR", f"{tmp_path / 'empty'}:{tmp_path / 'certs'}")
    reach(site.url("localhost"))


def test_the_systems_store_is_found_whatever_python_was_built_with(site, tmp_path, monkeypatch):
    monkeypatch.delenv("SSL_CERT_FILE")
    monkeypatch.setattr(tls, "_SYSTEM_BUNDLES", (tmp_path / "missing", tmp_path / "root.pem"))
    sockets.connect(site.url("localhost"), tls=tls.new_context(), timeout=10).close()


def test_given_authorities_replace_the_machines(site, tmp_path, monkeypatch):
    other = pem(certificate("other", extension=x509.BasicConstraints(True, None)))
    with pytest.raises(ssl.SSLCertVerificationError):
        sockets.connect(site.url("localhost"), tls=tls.new_context(other), timeout=10)
    with pytest.raises(ValueError, match="no PEM certificate"):
        tls.new_context("text")

    (tmp_path / "aws.pem").write_text(other)
    monkeypatch.setenv("AWS_CA_BUNDLE", str(tmp_path / "aws.pem"))
    config = Config(signature_version=UNSIGNED, retries={"total_max_attempts": 1})
    client = aws.session().create_client("s3", endpoint_url=site.url("localhost"), config=config)
    with pytest.raises(BotoCoreError, match="CERTIFICATE_VERIFY_FAILED"):
        client.get_object(Bucket="bucket", Key="key")


def test_no_cookie_is_kept(site):
    with http.client() as client:
        assert all(client.get(site.url("127.0.0.1")).is_success for _ in range(2))
    assert site.cookies[-2:] == [None, None]


@pytest.mark.parametrize("scheme", ["http", "socks5"])
def test_git_takes_the_same_route(site, scheme, tmp_path, monkeypatch):
    def ask(url):
        Git.at(tmp_path, os.environ, url, insecure=False).attempt("ls-remote", url)

    with Proxy(scheme) as proxy:
        monkeypatch.setenv("HTTPS_PROXY", proxy.url)
        monkeypatch.setenv("https_proxy", "http://127.0.0.1:1")
        monkeypatch.setenv("NO_PROXY", ".site.test")
        before = len(site.cookies)
        ask(site.url("127.0.0.1"))
        assert (proxy.hosts, len(site.cookies) > before) == ([], True)
        ask(site.url("site.test"))
        assert set(proxy.hosts) == {"site.test"}
