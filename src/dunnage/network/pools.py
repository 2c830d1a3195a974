"""Pooled HTTP connections, each by the right proxy. Every HTTP client sends through these."""

from __future__ import annotations

import ssl
import threading
import warnings
from typing import Any

import urllib3
from urllib3.exceptions import InsecureRequestWarning, LocationParseError

from dunnage.network.proxies import Destination, Proxy, proxy_for
from dunnage.network.tls import trusted


class Pools:
    """Connections to any servers, which threads may share."""

    def __init__(
        self,
        tls: ssl.SSLContext | None = None,
        *,
        proxy: Proxy | None = None,
        server_name: str | None = None,
        size: int = 10,
    ) -> None:
        """`proxy` replaces the environment's, for every host.

        `server_name` is the name that certificates must have, if it is not the URL's host.
        """
        self._tls, self._proxy, self._server_name, self._size = tls, proxy, server_name, size
        self._managers: dict[tuple[Proxy | None, bool], urllib3.PoolManager] = {}
        self._lock = threading.Lock()

    def request(self, method: str, url: str, **options: Any) -> urllib3.BaseHTTPResponse:
        """Send one request, with no retry or redirect. Options and errors are urllib3's."""
        try:
            route = (self._proxy or proxy_for(url), Destination.of(url).encrypted)
        except ValueError as error:
            raise LocationParseError("the host and port") from error
        with self._lock:
            if route not in self._managers:
                self._managers[route] = self._manager(*route)
            manager = self._managers[route]
        if self._tls and self._tls.verify_mode == ssl.CERT_NONE:  # the user asked for that
            warnings.simplefilter("ignore", InsecureRequestWarning)
        # Not the manager's own `urlopen`, which would join a header's repeated values for a proxy.
        forwarded = isinstance(manager, urllib3.ProxyManager) and not route[1]
        target = url if forwarded else urllib3.util.parse_url(url).request_uri
        options |= {"retries": False, "redirect": False, "assert_same_host": False}
        return manager.connection_from_url(url).urlopen(method, target, **options)

    def close(self) -> None:
        with self._lock:
            for manager in self._managers.values():
                manager.clear()

    def _manager(self, proxy: Proxy | None, encrypted: bool) -> urllib3.PoolManager:
        options: dict[str, Any] = {"maxsize": self._size}
        if encrypted:
            options |= {"ssl_context": self._tls or trusted(), "server_hostname": self._server_name}
        if proxy is None:
            return urllib3.PoolManager(**options)
        if proxy.is_socks:
            from urllib3.contrib.socks import SOCKSProxyManager

            # With either scheme, Go leaves it to the proxy to resolve names.
            url = str(proxy).replace("socks5://", "socks5h://")
            return SOCKSProxyManager(url, proxy.user, proxy.password or None, **options)
        if proxy.scheme == "https":
            options["proxy_ssl_context"] = self._tls or trusted()
        return urllib3.ProxyManager(str(proxy), proxy_headers=proxy.headers, **options)
