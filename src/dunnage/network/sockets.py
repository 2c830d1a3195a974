"""A socket to a server through any kind of proxy, for protocols such as websockets."""

from __future__ import annotations

import http.client
import selectors
import socket
import ssl
import threading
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
    if proxy is None:
        connection = socket.create_connection((server.host, server.port), timeout)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    elif proxy.is_socks:
        connection = _through_socks(server, proxy, timeout)
    else:
        connection = _through_tunnel(server, proxy, tls, timeout)
    if not server.encrypted:
        return connection
    with connection:  # wrapping detaches it
        context = tls or trusted()
        return context.wrap_socket(connection, server_hostname=server_name or server.host)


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


def _through_tunnel(
    server: Destination, proxy: Proxy, tls: ssl.SSLContext | None, timeout: float
) -> socket.socket:
    connection = socket.create_connection((proxy.host, proxy.port), timeout)
    try:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if proxy.scheme == "https":
            connection = (tls or trusted()).wrap_socket(connection, server_hostname=proxy.host)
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
            _copy(local, remote)
        # TLS answers an end of file with an alert, which must not meet a closed socket.
        local.shutdown(socket.SHUT_WR)
        local.setblocking(True)
        while local.recv(_CHUNK_BYTES):
            pass


def _copy(one: socket.socket, other: socket.socket) -> None:
    """Copy both ways until either end closes. One thread does it, as a TLS socket requires."""
    peer, unsent = {one: other, other: one}, {one: b"", other: b""}
    not_ready = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)
    for end in peer:
        end.setblocking(False)
    while True:
        with selectors.DefaultSelector() as selector:
            for end in peer:
                reading = 0 if unsent[peer[end]] else selectors.EVENT_READ
                if events := reading | (selectors.EVENT_WRITE if unsent[end] else 0):
                    selector.register(end, events)
            selector.select()
        for source, sink in peer.items():
            with suppress(*not_ready):
                unsent[sink] = unsent[sink] or source.recv(_CHUNK_BYTES)
                if not unsent[sink]:
                    return
                unsent[sink] = unsent[sink][sink.send(unsent[sink]) :]
