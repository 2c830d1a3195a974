import base64
import gzip
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from dunnage.errors import DunnageError
from dunnage.sources.downloads import download
from dunnage.sources.http import shown
from tests.bed.registry import Reply, sha256

DATA = b"cargo" * 500_000


def test_download_reports_progress_and_is_cached(build, registry):
    url = registry.add_file("cargo.bin", DATA)

    blob = download(url, sha256=sha256(DATA), fetcher=build.fetcher)

    assert build.fetcher.content.path(blob.digest).read_bytes() == DATA
    assert [event.finished for event in build.events] == [False, False, True]
    assert (build.events[-1].done, build.events[-1].total) == (len(DATA), len(DATA))
    build.again()
    assert download(url, sha256=sha256(DATA), fetcher=build.fetcher) == blob
    assert len(registry.requests) == 1


def test_passing_failures_are_retried(build, registry):
    url = registry.add_file("cargo.bin", DATA)
    registry.next_replies["/cargo.bin"] += [Reply(status=503), Reply(DATA, cut_short=True)]
    assert download(url, sha256=None, fetcher=build.fetcher).digest == sha256(DATA)


@pytest.mark.parametrize(("status", "attempts"), [(503, 4), (404, 1), (403, 1)])
def test_failures_show_no_credentials(build, registry, status, attempts):
    registry.replies["/cargo.bin"] = Reply(status=status)
    url = f"https://ada:hunter2@{registry.host}/cargo.bin?signature=hunter2"

    with pytest.raises(DunnageError, match=f"answered {status}") as caught:
        download(url, sha256=None, fetcher=build.fetcher)

    assert "hunter2" not in str(caught.value)
    basic = "Basic " + base64.b64encode(b"ada:hunter2").decode()
    assert registry.requests == [("/cargo.bin", basic)] * attempts


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("https://token@example.org/a@1/b", "https://example.org/a@1/b"),
        ("https://ada:p@ss word@example.org/b", "https://example.org/b"),
        ("https://ada:pa/ss@example.org/b", "https://example.org/b"),
        ("https://example.org:8443/a@1?key=x", "https://example.org:8443/a@1"),
        ("https://example.org/t/secret/channel", "https://example.org/t/***/channel"),
    ],
)
def test_how_addresses_are_shown(url, expected):
    assert shown(url) == expected


def test_wrong_checksum_keeps_nothing(build, registry):
    with pytest.raises(DunnageError, match=f"found: +{sha256(DATA)}"):
        download(registry.add_file("cargo.bin", DATA), sha256="0" * 64, fetcher=build.fetcher)
    assert not list((build.cache / "content" / "sha256").iterdir())


def test_a_compressed_file_stays_compressed(build, registry):
    data = gzip.compress(DATA)
    registry.replies["/a.tar.gz"] = Reply(data, headers=(("Content-Encoding", "gzip"),))
    blob = download(f"{registry.url}/a.tar.gz", sha256=None, fetcher=build.fetcher)
    assert blob.digest == sha256(data)


def test_redirects_are_followed_but_not_out_of_https(build, registry):
    registry.add_file("cargo.bin", DATA)
    registry.replies["/moved"] = Reply(status=302, headers=(("Location", "/cargo.bin"),))
    plain = (("Location", f"http://{registry.host}/cargo.bin"),)
    registry.replies["/plain"] = Reply(status=302, headers=plain)

    assert download(f"{registry.url}/moved", sha256=None, fetcher=build.fetcher).size == len(DATA)
    with pytest.raises(DunnageError, match="not encrypted"):
        download(f"{registry.url}/plain", sha256=None, fetcher=build.fetcher)


def test_a_private_authority_must_be_named(build, registry, monkeypatch):
    url = registry.add_file("cargo.bin", DATA)
    monkeypatch.delenv("SSL_CERT_FILE")
    with pytest.raises(DunnageError, match="set SSL_CERT_FILE"):
        download(url, sha256=None, fetcher=build.fetcher)

    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(build.folder / "missing.pem"))
    with pytest.raises(DunnageError, match="Set REQUESTS_CA_BUNDLE to a PEM file"):
        download(url, sha256=None, fetcher=build.fetcher)

    monkeypatch.setenv("REQUESTS_CA_BUNDLE", registry.env["SSL_CERT_FILE"])
    assert download(url, sha256=None, fetcher=build.fetcher).size == len(DATA)


def test_the_proxy_is_used(build, monkeypatch):
    class Echo(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(self.path.encode())

    url = "http://files.test/through"
    with HTTPServer(("127.0.0.1", 0), Echo) as proxy:
        threading.Thread(target=proxy.handle_request, daemon=True).start()
        monkeypatch.setenv("HTTP_PROXY", f"http://127.0.0.1:{proxy.server_port}")
        assert download(url, sha256=None, fetcher=build.fetcher).digest == sha256(url.encode())


@pytest.mark.parametrize("url", ["ftp://127.0.0.1/a", "https://ada:hunter2/x@127.0.0.1/a"])
def test_other_addresses_are_refused(build, url):
    with pytest.raises(DunnageError, match="not an HTTP or HTTPS address") as caught:
        download(url, sha256=None, fetcher=build.fetcher)
    assert "hunter2" not in str(caught.value)
