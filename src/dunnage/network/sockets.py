"""A socket to a server through any kind of proxy, for protocols such as websockets."""

from __future__ import annotations

import http.client
import selectors
import socket
import ssl
import threading
from collections.abc import Callable
from contextlib import suppress

from dunnage.network.proxies import Destination, Proxy, authority, proxy_for
from dunnage.network.tls import trusted

_CHUNK_BYTES = 1 << 16  # more than a TLS record, so that a read leaves nothing inside OpenSSL


def connect(
    url: str,
    *,
    tls: ssl.SSLContext | None = None,
    proxy: Proxy | None = None,
    server_name: str | None = None,
    timeout: float,
) -> socket.socket:
    """Connect to the server of `url`, or raise `OSError`. The settings are those of `Pools`."""
    server, proxy = Destination.of(url), proxy or proxy_for(url)
    connection = open_tunnel(server, proxy, timeout, tls)
    if not server.encrypted:
        return connection
    with connection:  # wrapping detaches it
        context = tls or trusted()
        return context.wrap_socket(connection, server_hostname=server_name or server.host)


def open_tunnel(
    server: Destination, proxy: Proxy | None, timeout: float, tls: ssl.SSLContext | None = None
) -> socket.socket:
    """Return a plain socket that leads to the server. `tls` is for an HTTPS proxy."""
    if proxy is None:
        return _dial(server.host, server.port, timeout)
    if proxy.is_socks:
        return _through_socks(server, proxy, timeout)
    return _through_connect(server, proxy, tls, timeout)


def connect_to_proxy(
    proxy: Proxy, timeout: float, tls: ssl.SSLContext | None = None
) -> socket.socket:
    """Connect to an HTTP or HTTPS proxy itself."""
    connection = _dial(proxy.host, proxy.port, timeout)
    if proxy.scheme == "http":
        return connection
    with connection:  # wrapping detaches it
        return (tls or trusted()).wrap_socket(connection, server_hostname=proxy.host)


def _dial(host: str, port: int, timeout: float) -> socket.socket:
    connection = socket.create_connection((host, port), timeout)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return connection


def _through_socks(server: Destination, proxy: Proxy, timeout: float) -> socket.socket:
    import socks

    connection: socket.socket = socks.create_connection(
        (server.host, server.port),
        timeout,
        proxy_type=socks.SOCKS5,
        proxy_addr=proxy.host,
        proxy_port=proxy.port,
        proxy_username=proxy.user,
        proxy_password=proxy.password,
        socket_options=[(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)],
    )
    return connection


def _through_connect(
    server: Destination, proxy: Proxy, tls: ssl.SSLContext | None, timeout: float
) -> socket.socket:
    connection = connect_to_proxy(proxy, timeout, tls)
    try:
        target = authority(server.host, server.port)
        headers = (f"{k}: {v}\r\n" for k, v in {"Host": target, **proxy.headers}.items())
        connection.sendall(f"CONNECT {target} HTTP/1.1\r\n{''.join(headers)}\r\n".encode())
        with http.client.HTTPResponse(connection, method="CONNECT") as answer:
            try:
                answer.begin()
            except http.client.HTTPException as error:
                raise OSError(f"the proxy {proxy} did not answer in HTTP") from error
            if answer.status != 200:
                raise OSError(f"the proxy {proxy} answered {answer.status} {answer.reason}")
    except BaseException:
        connection.close()
        raise
    if proxy.scheme == "http":
        return connection
    # Python cannot wrap a TLS socket in TLS again, so a thread relays it to a plain one.
    near, far = socket.socketpair()
    threading.Thread(target=_relay, args=(far, connection), daemon=True).start()
    near.settimeout(timeout)
    return near


def _relay(local: socket.socket, remote: socket.socket) -> None:
    with local, suppress(OSError):
        with remote, suppress(OSError):
            copy_both_ways(local, remote)
        # TLS answers an end of file with an alert, which must not meet a closed socket.
        local.shutdown(socket.SHUT_WR)
        local.setblocking(True)
        while local.recv(_CHUNK_BYTES):
            pass


def copy_both_ways(
    one: socket.socket, other: socket.socket, edit: Callable[[bytes], bytes] = bytes
) -> None:
    """Copy until either end closes. One thread does it, as a TLS socket requires.

    What `other` sends passes through `edit`.
    """
    peer, unsent = {one: other, other: one}, {one: b"", other: b""}
    not_ready = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)
    for end in peer:
        end.setblocking(False)
    while True:  # it reads before it waits, as OpenSSL may hold what an earlier read left
        for source, sink in peer.items():
            with suppress(*not_ready):
                if not unsent[sink]:
                    if not (data := source.recv(_CHUNK_BYTES)):
                        return
                    unsent[sink] = edit(data) if source is other else data
                if unsent[sink]:
                    unsent[sink] = unsent[sink][sink.send(unsent[sink]) :]
        with selectors.DefaultSelector() as selector:
            for end in peer:
                reading = 0 if unsent[peer[end]] else selectors.EVENT_READ
                if events := reading | (selectors.EVENT_WRITE if unsent[end] else 0):
                    selector.register(end, events)
            selector.select()
