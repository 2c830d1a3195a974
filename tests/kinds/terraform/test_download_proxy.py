"""The proxy that serves bundled downloads, with the clients that scripts use."""

import json
import os
import shutil
import socket
import ssl
import subprocess
import sys
import threading
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest
import trustme
from cryptography import x509

from dunnage import DunnageError
from dunnage.archive.content_store import ContentStore
from dunnage.kinds.terraform.downloads import PackedDownloads, Response, query_digest
from dunnage.kinds.terraform.proxy.serving import ServedDownloads
from dunnage.network.proxies import Destination, for_intercepting
from dunnage.process.child import Child
from dunnage.process.redaction import Redactor
from dunnage.process.stop import Stop
from tests.bed.cli import wait_until
from tests.bed.proxy import Proxy

TOOL = "https://files.test/tool"
BODY = bytes(range(256)) * 8192
PYTHON = (
    "import sys, urllib.request as r; sys.stdout.buffer.write(r.urlopen(sys.argv[1]).read())",
    "import sys, requests; sys.stdout.buffer.write(requests.get(sys.argv[1]).content)",
)
CLIENTS = (("curl", "-sS"), *((sys.executable, "-c", code) for code in PYTHON))


class Served:
    """A step's downloads, as the engine's children meet them."""

    def __init__(self, folder, bodies, *, verb="apply", **fields):
        self.content, self.tmpdir = ContentStore(folder / "content"), folder / "tmp"
        self.tmpdir.mkdir(exist_ok=True)
        responses = [
            Response(
                address=url.partition("?")[0],
                query=query_digest(url),
                headers={"etag": '"1"'},
                for_provider=True,
                body=self.content.add_bytes(body),
            )
            for url, body in bodies.items()
        ]
        packed = SimpleNamespace(served=PackedDownloads(responses=responses, **fields))
        places = SimpleNamespace(tmpdir=self.tmpdir, engine_lock=None)
        step = SimpleNamespace(verb=verb, places=places)
        self.run = SimpleNamespace(
            step=step, content=self.content, redactor=Redactor(), stop=Stop()
        )
        root = SimpleNamespace(packed=packed, key="terraform", locate=lambda _: None)
        self.downloads = ServedDownloads(self.run, root, folder)
        self.own = {"PATH": os.environ["PATH"], "HOME": str(folder)}

    @property
    def env(self):
        return self.downloads.environment(self.own)

    def __call__(self, *command, fails=False, **options):
        done = subprocess.run(command, env=self.env, capture_output=True, timeout=60, **options)
        assert bool(done.returncode) == fails, done.stderr
        return done.stderr if fails else done.stdout

    def problems(self):
        return "\n".join(map(str, self.downloads.take_problems()))


@pytest.fixture
def serve(tmp_path):
    with ExitStack() as stack:

        def start(bodies, **fields):
            stack.enter_context((served := Served(tmp_path, bodies, **fields)).downloads)
            return served

        yield start


class _Echo(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        seen = {"path": urlsplit(self.path).path, "size": len(body), **self.headers}
        self.send_response(200)
        self.send_header("Content-Length", str(len(data := json.dumps(seen).encode())))
        self.end_headers()
        self.wfile.write(data)

    def do_GET(self):
        if self.path != "/watch":
            return self.do_POST()
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"first\n")
        return self.rfile.read(1)  # the stream stays open until its reader leaves

    def log_message(self, *arguments):
        """Requests are echoed."""


@pytest.fixture
def site(tmp_path):
    """The user's own servers and CA, which only the user's own proxy can reach by name."""
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("api.test", "files.test").configure_cert(context)
    authority.cert_pem.write_to_path(ca := tmp_path / "ca.pem")
    plain, secure = (ThreadingHTTPServer(("127.0.0.1", 0), _Echo) for _ in range(2))
    secure.socket = context.wrap_socket(secure.socket, True, do_handshake_on_connect=False)
    for each in (plain, secure):
        threading.Thread(target=each.serve_forever, args=(0.02,), daemon=True).start()
    with plain, secure:
        yield SimpleNamespace(http=plain.server_port, https=secure.server_port, ca=ca, tls=context)
        plain.shutdown()
        secure.shutdown()


def test_every_client_gets_the_bundled_bytes(serve):
    urls = (TOOL, "http://files.test/a%20b?v=1", "https://127.0.0.1:1/x")
    served = serve(dict.fromkeys(urls, BODY))
    served.own["NO_PROXY"] = "other.example,.test"
    others = [("wget", "-qO-")] if shutil.which("wget") else []
    for client in (*CLIENTS, *others):
        assert [served(*client, url) == BODY for url in urls] == [True] * 3, client
    head = served("curl", "-sI", "--suppress-connect-headers", TOOL).decode().split("\r\n")
    assert head[1:] == ['etag: "1"', f"content-length: {len(BODY)}", "Connection: close", "", ""]
    for asked, part in {"5-9": BODY[5:10], "2097000-": BODY[2097000:], "-3": BODY[-3:]}.items():
        assert served("curl", "-sfr", asked, TOOL) == part
    assert b"416" in served("curl", "-sSfr", "9999999-", TOOL, fails=True)
    assert served.problems() == ""
    served("git", "ls-remote", "https://files.test/r", fails=True)
    assert "lacks https://files.test/r/info/refs?service=git-upload-pack" in served.problems()


def test_only_its_run_can_use_it_and_it_leaves_nothing(tmp_path):
    served = Served(tmp_path, {TOOL: b"tool"})
    with served.downloads:
        proxy = urlsplit(served.env["HTTPS_PROXY"])
        for login in ("", "dunnage:another@"):
            address = f"http://{login}127.0.0.1:{proxy.port}"
            assert b"407" in served("curl", "-sS", "-x", address, TOOL, fails=True)
        assert proxy.password not in served.run.redactor.text(json.dumps(served.env))
        assert "HTTP_PROXY" not in served.env
        files = [each for each in tmp_path.rglob("*") if each.is_file()]
        assert [each for each in files if b"PRIVATE KEY" in each.read_bytes()] == []
        ca = x509.load_pem_x509_certificate(Path(served.env["NODE_EXTRA_CA_CERTS"]).read_bytes())
        permitted = ca.extensions.get_extension_for_class(x509.NameConstraints).value
        assert [str(e.value) for e in permitted.permitted_subtrees] == ["files.test", "0.0.0.0/32"]
    assert list(served.tmpdir.iterdir()) == []
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", proxy.port))


def test_a_component_with_no_downloads_gets_no_proxy(serve):
    served = serve({}, live=("https://files.test",))
    assert served.env == served.own


@pytest.mark.parametrize(
    ("scheme", "trust"), [("http", "SSL_CERT_FILE"), ("socks5", "SSL_CERT_DIR")]
)
def test_other_traffic_follows_the_users_proxy_and_cas(serve, site, scheme, trust):
    files = f"https://files.test:{site.https}"
    served = serve({f"{files}/tool": b"tool"}, live=(f"{files}/api",))
    (site.ca.parent / "certs").mkdir()
    folder = Path(shutil.copy(site.ca, site.ca.parent / "certs")).parent
    with Proxy(scheme) as users:
        served.own |= dict.fromkeys(("HTTPS_PROXY", "http_proxy"), users.url)
        served.own[trust] = str(site.ca if trust == "SSL_CERT_FILE" else folder)
        for origin in (f"https://api.test:{site.https}", f"http://api.test:{site.http}", files):
            sent = served("curl", "-sS", "--data-binary", "@-", f"{origin}/api/a", input=BODY)
            seen = json.loads(sent)
            assert (seen["path"], seen["size"]) == ("/api/a", len(BODY))
            assert "ZHVubmFnZT" not in seen.get("Proxy-Authorization", "")  # "dunnage:"
        assert served("curl", "-sS", f"{files}/tool") == b"tool"
        watch = ["curl", "-sN", f"https://api.test:{site.https}/watch"]
        with subprocess.Popen(watch, env=served.env, stdout=subprocess.PIPE) as watching:
            assert watching.stdout.readline() == b"first\n"
            watching.kill()
        # It is the server's own certificate, so nothing in between can read.
        served("curl", "-sSf", "--cacert", site.ca, f"https://api.test:{site.https}/")
        assert users.hosts == ["api.test", "api.test", "files.test", "api.test", "api.test"]
    for url in (f"https://api.test:{site.https}", f"http://api.test:{site.http}"):
        served("curl", "-sS", url, fails=True)  # the user's proxy is down
    assert served.problems() == ""


def test_curl_keeps_all_proxy_and_its_lower_case_variable(serve, site):
    served = serve({TOOL: b"tool"})
    with Proxy("socks5") as users:
        served.own |= {"ALL_PROXY": users.url, "SSL_CERT_FILE": str(site.ca)}
        for origin in (f"https://api.test:{site.https}", f"http://api.test:{site.http}"):
            assert json.loads(served("curl", "-sS", f"{origin}/a"))["path"] == "/a"
        assert served("curl", "-sS", TOOL) == b"tool"
        assert users.hosts == ["api.test"] * 2
        with Proxy("http") as upper:
            served.own |= {"HTTPS_PROXY": upper.url, "https_proxy": users.url}
            for options in ((), ("-x", served.env["HTTPS_PROXY"])):  # the second as Go does
                served("curl", "-sSf", *options, f"https://api.test:{site.https}/")
        assert (len(users.hosts), len(upper.hosts)) == (3, 1)


def test_what_the_package_lacks_fails_every_client_and_the_step(tmp_path, site):
    served = Served(tmp_path, {TOOL: b"tool"})

    def distrust():
        """The proxy learns of it only from the client's alert, by when the client may be gone."""
        served("curl", "--cacert", site.ca, "--capath", tmp_path, TOOL, fails=True)
        return any("refused the certificate" in str(each) for each in served.downloads.problems())

    def ignore_failures():
        with served.downloads:
            for client in CLIENTS:
                served(*client, "https://files.test/other?v=2&token=hunter22", fails=True)
            served("curl", "-d", "a", TOOL, fails=True)
            served("curl", "https://files.test/v2/charts/web/manifests/1.0.0_a", fails=True)
            wait_until(distrust, "the proxy has heard the alert")

    with pytest.raises(DunnageError) as raised:
        ignore_failures()
    lacking, posted, chart, distrusted = map(str, raised.value.problems)
    assert "terraform.downloads" in lacking
    assert "  - url: https://files.test/other?v=2\n" in lacking
    assert lacking.endswith("  - live: https://files.test/other")
    assert f"cannot answer POST {TOOL}" in posted
    assert '{chart: web, repository: "oci://files.test/charts", version: "1.0.0+a"}' in chart
    assert "refused the certificate with which dunnage serves https://files.test" in distrusted


def test_a_loop_of_retries_is_interrupted(serve, tmp_path):
    served = serve({TOOL: b"tool"})
    loop = ["sh", "-c", f"until curl -s {TOOL}-2; do :; done"]
    child = served.downloads.for_child(Child(loop, served.own, tmp_path, Stop()))
    assert child.run(tmp_path / "output", print, lambda: None) != 0
    assert f"the package lacks {TOOL}-2" in served.problems()


def test_an_altered_download_is_refused_when_served_and_when_planned(serve):
    served, planning = (serve({TOOL: b"tool"}, verb=verb) for verb in ("apply", "plan"))
    assert served("curl", "-s", TOOL) == b"tool"
    [file] = served.content.root.glob("sha256/*")
    file.chmod(0o600)
    file.write_bytes(b"evil")
    served("curl", "-s", TOOL, fails=True)
    assert f"{TOOL} has been altered" in served.problems()
    with pytest.raises(DunnageError, match="has been altered"):
        planning("true")


def test_variables_that_a_unit_replaces_get_a_proxy_of_their_own(serve):
    served = serve({TOOL: b"tool"})
    first = served.env
    assert served.downloads.environment(first) == first
    served.own = first | {"HTTPS_PROXY": "http://127.0.0.1:1"}
    assert served.env["HTTPS_PROXY"] not in (first["HTTPS_PROXY"], "http://127.0.0.1:1")
    assert served("curl", "-s", TOOL) == b"tool"


@pytest.mark.parametrize(("platform", "said"), [("darwin", "keychain"), ("win32", "Windows")])
def test_a_platform_that_cannot_be_served_is_named(serve, monkeypatch, platform, said):
    served = serve({TOOL: b""})
    monkeypatch.setattr(sys, "platform", platform)
    with pytest.raises(DunnageError, match=said):
        served("true")


@pytest.mark.parametrize(
    ("own", "left"),
    [
        ("*", ""),
        ("Files.test, 10.0.0.0/8", "10.0.0.0/8,"),
        (".files.test,*.test,files.test:443,files.test:8443", "files.test:8443,"),
    ],
)
def test_no_proxy_keeps_all_but_what_covers_a_listed_host(own, left):
    variables = for_intercepting({"no_proxy": own}, [Destination.of(TOOL)], "a", "b")
    assert variables["NO_PROXY"] == variables["no_proxy"] == f"{left}localhost,127.0.0.1"
