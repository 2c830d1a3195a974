"""An API server and a proxy on loopback, which record who reaches them and how."""

import base64
import hashlib
import json
import select
import socket
import socketserver
import ssl
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs

import trustme

_WEBSOCKET_GUID = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"


class _Running:
    daemon_threads = True

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """A client that distrusts the certificate hangs up."""

    def encrypt(self, context):
        options = {"server_side": True, "do_handshake_on_connect": False}
        self.socket = context.wrap_socket(self.socket, **options)


class RecordingApi(_Running, ThreadingHTTPServer):
    """`seen` has the identity of each request. It is an OIDC issuer too."""

    def __init__(self, authority: trustme.CA | None):
        super().__init__(("127.0.0.1", 0), _ApiHandler)
        self.url = f"{'https' if authority else 'http'}://127.0.0.1:{self.server_port}"
        self.seen, self.refused, self.renewals, self.id_token = [], set(), [], ""
        if authority:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            authority.issue_cert("127.0.0.1", "api.internal").configure_cert(context)
            authority.configure_trust(context)
            context.verify_mode = ssl.CERT_OPTIONAL
            context.sni_callback = lambda connection, name, _: setattr(connection, "asked", name)
            self.encrypt(context)


class _ApiHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        if self.path.endswith("openid-configuration"):
            return self.answer(200, {"token_endpoint": f"{self.server.url}/token"})
        certificate = getattr(self.connection, "getpeercert", dict)() or {}
        headers = [(name.lower(), value) for name, value in self.headers.items()]
        self.server.seen.append(
            {
                "path": self.path.partition("?")[0],
                "certificate": certificate.get("subjectAltName"),
                "server name": getattr(self.connection, "asked", None),
                "headers": sorted(e for e in headers if e[0].startswith(("author", "imperson"))),
            }
        )
        if self.headers["Authorization"] in self.server.refused:
            return self.answer(401, {})
        if not (key := self.headers["Sec-WebSocket-Key"]):
            return self.answer(200, {})
        accept = base64.b64encode(hashlib.sha1((key + _WEBSOCKET_GUID).encode()).digest())
        self.send_response(101)
        self.send_header("Upgrade", "websocket")
        self.send_header("Connection", "Upgrade")
        self.send_header("Sec-WebSocket-Accept", accept.decode())
        self.send_header("Sec-WebSocket-Protocol", self.headers["Sec-WebSocket-Protocol"])
        self.end_headers()
        for message in (b"\x01hello", b'\x03{"status": "Success"}'):
            self.wfile.write(bytes([0x82, len(message)]) + message)
        self.close_connection = True
        return None

    def do_POST(self):
        form = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
        self.server.renewals.append((self.headers["Authorization"], form))
        self.answer(
            200, {"access_token": "-", "id_token": self.server.id_token, "refresh_token": "r2"}
        )

    def answer(self, status, document):
        body = json.dumps(document).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        """Quiet."""


class RecordingProxy(_Running, socketserver.ThreadingTCPServer):
    """Speaks SOCKS5 and CONNECT, and leads only to `port` on loopback, whatever host is asked for.

    `seen` has the host and the login of each connection.
    """

    def __init__(self, port, authority: trustme.CA | None = None):
        super().__init__(("127.0.0.1", 0), _ProxyHandler)
        self.port, self.seen = port, []
        self.address = f"127.0.0.1:{self.server_address[1]}"
        if authority:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            authority.issue_cert("127.0.0.1").configure_cert(context)
            self.encrypt(context)


class _ProxyHandler(socketserver.StreamRequestHandler):
    def handle(self):
        is_socks = self.rfile.read(1) == b"\x05"
        self.server.seen.append(self.socks() if is_socks else self.tunnel())
        with socket.create_connection(("127.0.0.1", self.server.port)) as far, suppress(OSError):
            peer = {self.connection: far, far: self.connection}
            while True:
                for end in select.select(list(peer), [], [])[0]:
                    if not (data := end.recv(1 << 16)):
                        return
                    peer[end].sendall(data)

    def tunnel(self):
        first, *headers = (each.decode().split() for each in iter(self.rfile.readline, b"\r\n"))
        logins = [each[2] for each in headers if each[0].lower() == "proxy-authorization:"]
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        return first[1].rpartition(":")[0], base64.b64decode("".join(logins))

    def socks(self):
        def counted():
            return self.rfile.read(self.rfile.read(1)[0])

        login = b""
        if 2 in counted():
            self.wfile.write(b"\x05\x02")
            self.rfile.read(1)
            login = counted() + b":" + counted()
            self.wfile.write(b"\x01\x00")
        else:
            self.wfile.write(b"\x05\x00")
        by_name = self.rfile.read(4)[3] == 3
        host = counted().decode() if by_name else socket.inet_ntoa(self.rfile.read(4))
        self.rfile.read(2)
        self.wfile.write(b"\x05\x00\x00\x01" + bytes(6))
        return host, login
