"""What a forward proxy does with traffic that is not its own: pass it on by the user's rules."""

from __future__ import annotations

import http.client
import re
import socket
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from http import HTTPStatus
from typing import Self

from dunnage.errors import DunnageError
from dunnage.network import sockets
from dunnage.network.proxies import Destination, Proxy

_CONNECT_SECONDS = 30  # as in Go's default transport
_CHUNK_BYTES = _LONGEST_LINE = 1 << 16
_FOR_THIS_HOP = ("connection", "keep-alive", "proxy-authorization", "proxy-connection")
_KEEP_ALIVE = re.compile(rb"(?i)\r\n(connection|keep-alive):[^\r]*")

Route = Callable[[str], Proxy | None]
"""Gives the proxy for a URL, or None to connect directly."""


@dataclass(frozen=True)
class Request:
    """The head of an HTTP request. Its body is still to be read from the socket."""

    method: str
    target: str
    version: str
    headers: http.client.HTTPMessage

    @classmethod
    def read(cls, client: socket.socket) -> Self:
        """Raises `ValueError` or `HTTPException` if the client sends something else."""
        with client.makefile("rb", buffering=0) as stream:  # a buffer would swallow the body
            method, target, version = stream.readline(_LONGEST_LINE).decode("latin-1").split()
            return cls(method, target, version, http.client.parse_headers(stream))

    @property
    def path(self) -> str:
        """The target's path and query, exactly as they were sent."""
        return re.sub(r"^\w+://[^/?]*/?", "/", self.target)


def send_head(
    client: socket.socket, status: int, headers: Mapping[str, str], reason: str = ""
) -> None:
    """Start the connection's only response."""
    line = f"HTTP/1.1 {status} {reason or http.client.responses.get(status, '')}"
    client.sendall(_head(line, [*headers.items(), ("Connection", "close")]))


def send_failure(client: socket.socket, status: int, reason: str) -> None:
    """Answer so that every client fails, also one that takes any status for a result.

    `curl` without `--fail` and `data "http"` do. So the body that is announced never comes.
    """
    send_head(client, status, {"Content-Length": "1"}, " ".join(reason.split()))


def tunnel(client: socket.socket, origin: str, route: Route) -> None:
    """Answer a CONNECT, and copy both ways without reading."""
    try:
        server = sockets.open_tunnel(Destination.of(origin), route(origin), _CONNECT_SECONDS)
    except (OSError, DunnageError) as error:
        return _send_unreachable(client, error)
    with server:
        server.settimeout(None)
        client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        sending = threading.Thread(target=_pump, args=(client, server), daemon=True)
        sending.start()
        _pump(server, client)
        return sending.join()


def forward(client: socket.socket, request: Request, url: str, route: Route) -> None:
    """Pass one request on to the server of `url`, and stream its body and the response."""
    headers = [(k, v) for k, v in request.headers.items() if k.lower() not in _FOR_THIS_HOP]
    headers.append(("Connection", "Upgrade" if "Upgrade" in request.headers else "close"))
    try:
        proxy, target = route(url), request.path
        if proxy and not proxy.is_socks and not Destination.of(url).encrypted:
            server, target = sockets.connect_to_proxy(proxy, _CONNECT_SECONDS), url
            headers += proxy.headers.items()
        else:
            server = sockets.connect(url, proxy=proxy, timeout=_CONNECT_SECONDS)
    except (OSError, DunnageError) as error:
        return _send_unreachable(client, error)
    with server:
        server.sendall(_head(f"{request.method} {target} {request.version}", headers))
        return sockets.copy_both_ways(client, server, _LastResponse())


class _LastResponse:
    """Marks a response as the connection's last. The next request may be for another server."""

    def __init__(self) -> None:
        self._unfinished: bytes | None = b""

    def __call__(self, data: bytes) -> bytes:
        if self._unfinished is None:
            return data
        done, rest = b"", self._unfinished + data
        while b"\r\n\r\n" in rest:
            head, _, rest = rest.partition(b"\r\n\r\n")
            status = head.partition(b" ")[2][:3]
            if not status.startswith(b"1"):
                head = _KEEP_ALIVE.sub(b"", head) + b"\r\nConnection: close"
            done += head + b"\r\n\r\n"
            if status == b"101" or not status.startswith(b"1"):  # any other 1xx is provisional
                self._unfinished = None
                return done + rest
        self._unfinished = rest
        return done


def _head(line: str, headers: list[tuple[str, str]]) -> bytes:
    lines = (line, *(f"{name}: {value}" for name, value in headers), "", "")
    return "\r\n".join(lines).encode("latin-1", "replace")


def _send_unreachable(client: socket.socket, error: OSError | DunnageError) -> None:
    """Go's clients show the reason phrase as their error, so it gives the cause."""
    send_failure(client, HTTPStatus.BAD_GATEWAY, getattr(error, "strerror", None) or str(error))


def _pump(source: socket.socket, sink: socket.socket) -> None:
    """Copy one way, and pass on the end. After a failure, the other direction ends too."""
    ending = socket.SHUT_RDWR
    with suppress(OSError):
        while data := source.recv(_CHUNK_BYTES):
            sink.sendall(data)
        ending = socket.SHUT_WR
    with suppress(OSError):
        sink.shutdown(ending)
