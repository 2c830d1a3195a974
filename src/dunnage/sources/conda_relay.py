"""A loopback server through which rattler reads a channel's index.

rattler has its own rules for proxies and certificates, and cannot be given another client. So it
takes this server for a mirror of the channel, and its requests go out like all the others.
"""

from __future__ import annotations

import json
import secrets
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any
from urllib.parse import urlsplit

import httpx
import rattler

from dunnage.errors import DunnageError
from dunnage.network.proxies import proxy_for
from dunnage.process.retry import retry
from dunnage.process.stop import Stop
from dunnage.sources import http

_OF_ONE_HOP = {"connection", "host", "keep-alive", "transfer-encoding"}


class Relay(ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 128
    timeout = 1

    def __init__(self, channel: str, stop: Stop) -> None:
        parts = urlsplit(channel)
        self._origin = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}/"
        self._proxy = proxy_for(channel)
        super().__init__(("127.0.0.1", 0), _Handler)
        self._address = f"http://127.0.0.1:{self.server_address[1]}"
        # Other users of this machine can reach the port, but do not know this path.
        self.mirror = f"{self._address}/{secrets.token_hex(16)}/"
        self._session, self._stop = http.client(), stop
        self._session.headers.pop("Accept-Encoding")  # rattler says what it can decode
        self.failure: DunnageError | None = None
        """Why the channel could not be reached, of which rattler sees only a status."""
        self._closed = False
        threading.Thread(target=self._serve, daemon=True).start()

    def client(self) -> rattler.Client:
        """A client that comes here. Naming a proxy keeps it from reading the environment's."""
        lines = ["[mirrors]", f"{json.dumps(self._origin)} = [{json.dumps(self.mirror)}]"]
        lines += ["[proxy-config]", f"http = {json.dumps(self._address)}"]
        if self._proxy and not self._proxy.is_socks:  # for shards that the index puts elsewhere
            lines.append(f"https = {json.dumps(self._proxy.with_login)}")
        return rattler.Client.from_config(rattler.Config.from_toml("\n".join(lines)), max_retries=0)

    def forward(self, method: str, path: str, headers: dict[str, str]) -> httpx.Response:
        url = self._origin + path

        def attempt() -> httpx.Response:
            with http.explained(url):
                request = self._session.build_request(method, url, headers=headers)
                response = self._session.send(request, stream=True)
            if response.status_code in http.TRANSIENT_STATUSES:
                response.close()
                raise http.refusal(url, response)
            return response

        return retry(attempt, http.RETRY_PAUSES, self._stop)

    def explain(self, error: Exception) -> str:
        """Say what lies behind an error of rattler's, in terms of the real channel."""
        if self.failure:
            return f"{self.failure.problems[0].summary}\n{self.failure.problems[0].remedy}"
        return str(error).replace(self.mirror, self._origin)

    def close(self) -> None:
        """End the server, without waiting: the garbage collector may call this on any thread."""
        self._closed = True

    def _serve(self) -> None:
        with self, self._session:
            while not self._closed:
                self.handle_request()

    def handle_error(self, request: Any, client_address: Any) -> None:
        """A broken transfer ends the connection, and rattler reports that."""


class _Handler(BaseHTTPRequestHandler):
    server: Relay

    def do_GET(self) -> None:
        if not self.path.startswith(self.server.mirror):
            return self.send_error(403)
        path = self.path.removeprefix(self.server.mirror)
        headers = {k: v for k, v in self.headers.items() if k.lower() not in _OF_ONE_HOP}
        try:
            response = self.server.forward(self.command, path, headers)
        except DunnageError as error:
            self.server.failure = error
            return self.send_error(502)
        with closing(response):
            self.send_response_only(response.status_code)
            for name, value in response.headers.multi_items():
                if name not in _OF_ONE_HOP:
                    self.send_header(name, value)
            self.end_headers()
            self.wfile.writelines(response.iter_raw())
        return None

    def do_HEAD(self) -> None:
        self.do_GET()

    def log_message(self, format: str, *args: Any) -> None:
        """Only the command line prints."""
