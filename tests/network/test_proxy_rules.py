"""Each answer is the one that Go's `http.ProxyFromEnvironment` gives."""

import pytest

from dunnage.errors import DunnageError
from dunnage.network.proxies import parse_proxy, proxy_for, route_advice

DIRECT = [
    *(("", url) for url in ("http://localhost:1", "https://127.8.0.1", "https://[::1]:6443")),
    ("", "https://[::ffff:127.0.0.1]"),
    ("a.test, *", "https://10.0.0.1"),
    ("10.0.0.0/8", "https://10.9.0.1:6443"),
    ("::ffff:10.0.0.0/104", "https://10.9.0.1"),
    ("10.1.2.3/8", "http://10.9.0.1"),
    ("10.9.0.1,fd00::/8", "https://[FD12::1]:5000"),
    ("fd00:0::1", "https://[fd00::1]"),
    ("[fd00::1]:443", "https://[fd00::1]"),
    ("10.9.0.1:80", "http://10.9.0.1"),
    ("Corp.Test", "https://corp.test"),
    ("corp.test", "https://a.b.CORP.test"),
    (".corp.test", "https://a.corp.test"),
    ("*.corp.test:8443", "https://a.corp.test:8443"),
    (":80,[,a/b,, corp.test ", "https://corp.test"),
    ("bücher.test", "https://xn--bcher-kva.test"),
]
PROXIED = [
    ("", "https://a.localhost"),
    ("10.0.0.0/8", "https://11.0.0.1"),
    ("10.0.0.0/8", "https://ten.test"),
    ("10.0.0.0/255.0.0.0", "https://10.0.0.1"),
    ("10.*,.1,0.1", "https://10.0.0.1"),
    ("::/0", "https://10.0.0.1"),
    ("[fd00::1]", "https://[fd00::1]"),
    ("10.9.0.1:80", "https://10.9.0.1"),
    ("corp.test", "https://mycorp.test"),
    (".corp.test,*.corp.test", "https://corp.test"),
    ("corp.test:8443", "https://corp.test"),
    ("https://corp.test,a.test corp.test,*corp.test", "https://corp.test"),
]


@pytest.mark.parametrize(("no_proxy", "url"), DIRECT + PROXIED)
def test_no_proxy(monkeypatch, no_proxy, url):
    for name in ("HTTP_PROXY", "HTTPS_PROXY"):
        monkeypatch.setenv(name, "proxy.test:3128")
    monkeypatch.setenv("NO_PROXY", no_proxy)
    expected = None if (no_proxy, url) in DIRECT else "http://proxy.test:3128"
    assert (proxy_for(url) and str(proxy_for(url))) == expected


def test_which_variable_counts(monkeypatch):
    monkeypatch.setenv("ALL_PROXY", "socks5://all.test")
    monkeypatch.setenv("HTTP_PROXY", "plain.test")
    assert proxy_for("https://a.test") is None
    assert "ALL_PROXY is not read" in route_advice("https://a.test")

    monkeypatch.setenv("HTTPS_PROXY", "")
    monkeypatch.setenv("https_proxy", "socks5://lower.test")
    assert str(proxy_for("wss://a.test")) == "socks5://lower.test:1080"
    assert str(proxy_for("ws://a.test")) == "http://plain.test:80"

    monkeypatch.setenv("HTTPS_PROXY", "https://[fd00::1]")
    monkeypatch.setenv("NO_PROXY", "b.test")
    monkeypatch.setenv("no_proxy", "a.test")
    assert str(proxy_for("https://a.test")) == "https://[fd00::1]:443"


def test_a_login_is_decoded_and_not_shown():
    proxy = parse_proxy("corp%5Cada:hunter%402@proxy.test:8080", "HTTPS_PROXY")
    assert (proxy.user, proxy.password) == ("corp\\ada", "hunter@2")
    assert "hunter" not in f"{proxy} {proxy!r}"
    assert parse_proxy(proxy.with_login, "HTTPS_PROXY") == proxy


@pytest.mark.parametrize(
    "text", ["socks4://a.test", "http://", "a.test:port", "http://ada:12/hunter2@a.test", "[::1"]
)
def test_a_bad_proxy_is_refused_only_where_it_would_be_used(monkeypatch, text):
    monkeypatch.setenv("https_proxy", text)
    assert proxy_for("https://localhost") is proxy_for("http://a.test") is None
    with pytest.raises(DunnageError, match="https_proxy is not the address of a proxy") as caught:
        proxy_for("https://a.test")
    assert "hunter2" not in str(caught.value)
