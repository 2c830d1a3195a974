"""Requests and websockets to one API server, by the route and as the user that kubectl takes."""

from __future__ import annotations

import ssl
import tempfile
import threading
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import unquote, urlsplit

import urllib3

from dunnage.cluster.credential_plugin import Issued
from dunnage.cluster.kubeconfig_entries import ClusterEntry, Selection, unusable
from dunnage.cluster.kubeconfig_login import Login, basic, checked, impersonation
from dunnage.network import sockets
from dunnage.network.pools import Pools
from dunnage.network.proxies import Destination, parse_proxy, proxy_for
from dunnage.network.tls import new_context

_CONNECTIONS = 16
_HANDSHAKE_SECONDS = 30


class Transport:
    """The way to one API server, which threads may share."""

    def __init__(self, chosen: Selection, read: Callable[[str], dict[str, Any]]) -> None:
        """`read` reads a kubeconfig file."""
        self._cluster = cluster = chosen.cluster
        self.server, self._url_login = _address(cluster.server)
        self._server_name = cluster.tls_server_name or None
        self._proxy = None
        if cluster.proxy_url:
            self._proxy = parse_proxy(cluster.proxy_url, "the kubeconfig's proxy-url")
        # kubectl sends a user's credentials only over TLS.
        self._login = Login(chosen, read) if self.server.startswith("https:") else None
        self._impersonation = list(impersonation(chosen.user))
        self._lock, self._this_thread = threading.Lock(), threading.local()
        self._certificate: str | None = None

    def __str__(self) -> str:
        proxy = self._proxy or proxy_for(self.server)
        return f"{self.server} through the proxy {proxy}" if proxy else self.server

    def request(
        self, method: str, path: str, headers: Mapping[str, str], **options: Any
    ) -> urllib3.BaseHTTPResponse:
        """Send one request. Options and errors are urllib3's."""
        own, _, pools = self._prepare()
        sent = urllib3.HTTPHeaderDict(headers)
        if self._cluster.disable_compression:
            sent.discard("accept-encoding")
        for name, value in own:  # http.client writes Latin-1, and the server reads UTF-8
            sent.add(name, value.encode().decode("latin-1"))
        return pools.request(method, self.server + path, headers=sent, **options)

    def websocket(self, path: str, protocol: str) -> Any:
        """Open a websocket. Errors are `OSError` or websocket-client's."""
        from websocket import create_connection

        own, tls, _ = self._prepare()
        connection = sockets.connect(
            self.server,
            tls=tls,
            proxy=self._proxy,
            server_name=self._server_name,
            timeout=_HANDSHAKE_SECONDS,
        )
        return create_connection(
            f"ws{self.server.removeprefix('http')}{path}",
            socket=connection,
            header=[f"{name}: {value}" for name, value in own],
            subprotocols=[protocol],
            suppress_origin=True,
            redirect_limit=0,
        )

    def forget_refused(self) -> None:
        """Drop the credentials of this thread's last request, which the server has refused."""
        if self._login and (issued := getattr(self._this_thread, "issued", None)):
            self._login.forget(issued)

    def _prepare(self) -> tuple[list[tuple[str, str]], ssl.SSLContext | None, Pools]:
        """Return the headers and TLS settings for a request, renewing what has expired."""
        with self._lock:
            self._this_thread.issued = issued = self._login.current() if self._login else Issued()
            if issued.certificate != self._certificate:  # open connections keep the old identity
                self._tls = _context(self._cluster, issued.certificate) if self._login else None
                self._pools = Pools(
                    self._tls, proxy=self._proxy, server_name=self._server_name, size=_CONNECTIONS
                )
                self._certificate = issued.certificate
            tls, pools = self._tls, self._pools
        login = f"Bearer {issued.token.strip()}" if issued.token else ""
        login = self._url_login or login or (self._login.basic if self._login else "")
        headers = [("User-Agent", "dunnage"), *self._impersonation]
        headers += [("Authorization", login)] if login else []
        return [checked(*each) for each in headers], tls, pools


def _address(server: str) -> tuple[str, str]:
    """Return the server's URL, and the header for a login that was written in it."""
    try:
        url = urlsplit(server if "://" in server else f"http://{server}")
        valid = url.scheme in ("http", "https") and Destination.of(url.geturl()).host
    except ValueError:
        valid = False
    if not valid:
        raise unusable("Its cluster's server is not an address such as https://HOST:PORT.")
    login = basic(unquote(url.username), unquote(url.password or "")) if url.username else ""
    return f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path}".rstrip("/"), login


def _context(cluster: ClusterEntry, certificate: str) -> ssl.SSLContext:
    try:
        verify = not cluster.insecure_skip_tls_verify
        context = new_context(cluster.authorities() or None, verify=verify)
    except ValueError:
        raise unusable("Its cluster's certificate authority holds no PEM certificate.") from None
    if certificate:
        # OpenSSL reads a key only from a file. This one is for its owner alone, and brief.
        with tempfile.NamedTemporaryFile() as file:
            file.write(certificate.encode())
            file.flush()
            try:
                context.load_cert_chain(file.name, password="")
            except ssl.SSLError:
                raise unusable("Its user's client certificate and key are no PEM pair.") from None
    return context
