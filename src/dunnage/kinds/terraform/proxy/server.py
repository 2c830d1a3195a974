"""The proxy's process. It replays bundled responses, and passes other traffic on."""

from __future__ import annotations

import hashlib
import hmac
import os
import re
import signal
import socket
import socketserver
import ssl
import sys
import threading
import time
from contextlib import suppress
from http import HTTPStatus
from http.client import HTTPException
from pathlib import Path
from typing import IO

from dunnage import disk
from dunnage.archive.content_store import Blob, ContentStore
from dunnage.errors import DunnageError
from dunnage.kinds.terraform.downloads import Response
from dunnage.kinds.terraform.proxy.certificate import issue
from dunnage.kinds.terraform.proxy.messages import REFUSALS, Listening, ProxyConfig, Refusal
from dunnage.network.forwarding import Request, Route, forward, send_failure, send_head, tunnel
from dunnage.network.proxies import Destination, curls_proxy_for, proxy_for
from dunnage.process.redaction import without_url_secrets
from dunnage.system import native

_POLL_SECONDS, _LOGIN_SECONDS, _CLOSING_SECONDS = 0.05, 60, 2
_DISTRUST = re.compile(r"ALERT_(UNKNOWN_CA|BAD_CERTIFICATE|CERTIFICATE_UNKNOWN)")
_RANGE = re.compile(r"bytes=(?:(\d{1,18})-(\d{0,18})|-(\d{1,18}))")


class Server(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = socket.SOMAXCONN

    def __init__(self, config: ProxyConfig) -> None:
        super().__init__(("127.0.0.1", 0), _Connection)
        self.config = config
        self.listed = set(map(Destination.of, config.downloads.origins()))
        self.authority, self.tls = issue({each.host for each in self.listed})
        self._checked: set[tuple[int, int]] = set()

    def route_for(self, login: str) -> Route | None:
        """The proxy rules of the client that sends this login. None if it is wrong."""
        routes = {self.config.login: proxy_for, self.config.curls_login: curls_proxy_for}
        own = (each for each in routes if hmac.compare_digest(login.encode(), each.encode()))
        return routes.get(next(own, ""))

    def report(self, refusal: Refusal) -> None:
        with suppress(OSError), (self.config.folder / REFUSALS).open("ab", buffering=0) as file:
            file.write(f"{refusal.model_dump_json()}\n".encode())

    def path_of(self, body: Blob) -> Path:
        return ContentStore(self.config.content).path(body.digest)

    def open_intact(self, body: Blob) -> IO[bytes] | None:
        """Open a body if it has its digest. A file is hashed again only if it has changed."""
        try:
            file = self.path_of(body).open("rb")
        except OSError:
            return None
        status = os.fstat(file.fileno())
        if (version := (status.st_ino, status.st_ctime_ns)) not in self._checked:
            if hashlib.file_digest(file, "sha256").hexdigest() != body.digest:
                file.close()
                return None
            self._checked.add(version)
        return file


class _Connection(socketserver.BaseRequestHandler):
    """Answers one request, or carries one tunnel."""

    server: Server

    def handle(self) -> None:
        client: socket.socket = self.request
        with suppress(OSError, ValueError, HTTPException):  # it hung up, or speaks no HTTP
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            client.settimeout(_LOGIN_SECONDS)
            request = Request.read(client)
            client.settimeout(None)
            route = self.server.route_for(request.headers.get("Proxy-Authorization", ""))
            if route is None:
                challenge = {"Proxy-Authenticate": 'Basic realm="dunnage"', "Content-Length": "0"}
                send_head(client, HTTPStatus.PROXY_AUTHENTICATION_REQUIRED, challenge)
            elif request.method != "CONNECT":
                self._answer(client, request, request.target, route)
            elif Destination.of(origin := f"https://{request.target}") in self.server.listed:
                self._intercept(client, origin.removesuffix(":443"), route)
            else:
                tunnel(client, origin, route)

    def _intercept(self, client: socket.socket, origin: str, route: Route) -> None:
        client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        with self.server.tls.wrap_socket(client, True, do_handshake_on_connect=False) as inner:
            try:
                inner.do_handshake()
            except ssl.SSLError as error:
                if _DISTRUST.search(error.reason or ""):
                    self.server.report(Refusal(cause="distrusted", url=origin))
                return
            request = Request.read(inner)
            self._answer(inner, request, origin + request.path, route)
            inner.settimeout(_CLOSING_SECONDS)
            inner.unwrap()

    def _answer(self, client: socket.socket, request: Request, url: str, route: Route) -> None:
        server, downloads = self.server, self.server.config.downloads
        response = downloads.response_to(url) if request.method in ("GET", "HEAD") else None
        shown = without_url_secrets(url)
        if response is None:
            if Destination.of(url) not in server.listed or downloads.is_live(url):
                return forward(client, request, url, route)
            server.report(Refusal(cause="missing", url=shown, method=request.method))
            return send_failure(client, HTTPStatus.FORBIDDEN, "Not in the dunnage package")
        if (body := server.open_intact(response.body)) is None:
            file = str(server.path_of(response.body))
            server.report(Refusal(cause="altered", url=shown, file=file))
            return send_failure(client, HTTPStatus.FORBIDDEN, "Altered since it was packed")
        with body:
            return _replay(client, request, response, body)


def _replay(client: socket.socket, request: Request, response: Response, body: IO[bytes]) -> None:
    """Send the recorded headers and no others, as `data "http"` puts them in the state."""
    status, headers, size = response.status, dict(response.headers), response.body.size
    start, end = 0, size
    if status == HTTPStatus.OK and (asked := _RANGE.fullmatch(request.headers.get("Range", ""))):
        first, last, suffix = asked.groups()
        start = int(first) if first else max(size - int(suffix), 0)
        end = min(int(last) + 1, size) if last else size
        status, span = HTTPStatus.PARTIAL_CONTENT, f"{start}-{end - 1}"
        if start >= end:
            status, span, end = HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE, "*", start
        headers["content-range"] = f"bytes {span}/{size}"
    send_head(client, status, headers | {"content-length": str(end - start)})
    if request.method == "GET" and end > start:
        body.seek(start)
        client.sendfile(body, start, end - start)


def main() -> None:
    # An engine that is told to stop still needs the proxy, to reach its backend.
    for number in (signal.SIGINT, signal.SIGTERM, native.HANG_UP):
        signal.signal(number, signal.SIG_IGN)
    config = ProxyConfig.model_validate_json(sys.stdin.buffer.readline())
    try:
        server = Server(config)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        listening = Listening(port=server.server_address[1], authority=server.authority)
        sys.stdout.write(f"{listening.model_dump_json()}\n")
        sys.stdout.flush()
        sys.stdin.buffer.read()
        with suppress(FileNotFoundError):
            while config.engine_lock and native.is_held(config.engine_lock):
                time.sleep(_POLL_SECONDS)
    except (OSError, ValueError, DunnageError) as error:
        sys.exit(str(error))
    finally:
        disk.remove_tree(config.folder)


if __name__ == "__main__":
    main()
