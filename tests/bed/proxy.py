"""A proxy on loopback that speaks HTTP, HTTPS or SOCKS 5, and takes every host for this machine."""

import base64
import selectors
import socket
import socketserver
import threading
from contextlib import suppress
from urllib.parse import quote, urlsplit

USER, PASSWORD = "ada", "p@ss/w:rd"


class Proxy(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, scheme, tls=None):
        """It asks for a login. The scheme `https` needs a server's context in `tls`."""
        super().__init__(("127.0.0.1", 0), _Handler)
        self.scheme, self.tls = scheme, tls
        self.address = f"127.0.0.1:{self.server_address[1]}"
        self.url = f"{scheme}://{USER}:{quote(PASSWORD, '')}@{self.address}"
        self.hosts = []
        """The host of each connection that it has made."""
        self.ports = {}
        """By host, a port to use in place of the one that is asked for."""
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """Clients that hang up are part of the tests."""


class _Handler(socketserver.BaseRequestHandler):
    def handle(self):
        client, proxy = self.request, self.server
        if proxy.scheme == "https":
            client = proxy.tls.wrap_socket(client, server_side=True)
        with client:
            if asked := (_socks if proxy.scheme.startswith("socks") else _http)(client):
                host, port, first = asked
                proxy.hosts.append(host)
                with socket.create_connection(("127.0.0.1", proxy.ports.get(host, port))) as server:
                    server.sendall(first)
                    _join(client, server)


def _http(client):
    head = b""
    while not head.endswith(b"\r\n\r\n"):
        if not (byte := client.recv(1)):
            return None
        head += byte
    if base64.b64encode(f"{USER}:{PASSWORD}".encode()) not in head:
        headers = b'Proxy-Authenticate: Basic realm="a"\r\nConnection: close\r\nContent-Length: 0'
        return client.sendall(b"HTTP/1.1 407 Log In\r\n" + headers + b"\r\n\r\n")
    method, target, _ = head.decode().split(" ", 2)
    if method == "CONNECT":
        client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        target, head = f"//{target}", b""
    return urlsplit(target).hostname, urlsplit(target).port, head


def _socks(client):
    def counted():
        return client.recv(client.recv(1)[0])

    client.recv(1), counted()
    client.sendall(b"\x05\x02")
    if (client.recv(1), counted(), counted()) != (b"\x01", USER.encode(), PASSWORD.encode()):
        return client.sendall(b"\x01\x01")
    client.sendall(b"\x01\x00")
    assert client.recv(4) == b"\x05\x01\x00\x03", "the client must leave the name to the proxy"
    host, port = counted().decode(), int.from_bytes(client.recv(2))
    client.sendall(b"\x05\x00\x00\x01" + bytes(6))
    return host, port, b""


def _join(one, other):
    with selectors.DefaultSelector() as selector, suppress(OSError):
        selector.register(one, selectors.EVENT_READ, other)
        selector.register(other, selectors.EVENT_READ, one)
        while True:
            for key, _ in selector.select():
                if not (data := key.fileobj.recv(1 << 16)):
                    return
                key.data.sendall(data)
