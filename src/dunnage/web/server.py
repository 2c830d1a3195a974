"""The read-only server behind `dunnage ui`."""

from __future__ import annotations

import secrets
import socketserver
from contextlib import suppress
from dataclasses import replace
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Any, Unpack
from urllib.parse import parse_qs, quote, unquote

from dunnage.deployment.suggested_commands import Access
from dunnage.errors import DunnageError, Problem
from dunnage.events import Event, Warned
from dunnage.packager.options import Options
from dunnage.state.stores.base import NoKey
from dunnage.verbs.overview import overview
from dunnage.verbs.report.notices import with_given_files
from dunnage.web.pages import content_policy, status_page

_ADDRESS, _COOKIE = "127.0.0.1", "dunnage"
_HEADERS = {
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


class PageServer(socketserver.ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True

    def __init__(
        self,
        port: int = 0,
        *,
        with_zarf: bool = True,
        access: Access | None = None,
        **options: Unpack[Options],
    ):
        """`access` has the flags that the command line gave, for suggested commands to repeat."""
        try:
            super().__init__((_ADDRESS, port), _PageHandler)
        except OSError as error:
            raise DunnageError(
                f"cannot listen on port {port}: {error.strerror}",
                remedy="Choose another with --port, or leave that out to take a free one.",
            ) from error
        self.port = self.server_address[1]
        self.token = secrets.token_urlsafe(32)
        # Browsers send a cookie to every port of a host, but only under the cookie's own path.
        self.root = f"/{secrets.token_hex(8)}/"
        self.hosts = {f"{name}:{self.port}" for name in (_ADDRESS, "localhost")}
        self.hosts |= {_ADDRESS, "localhost"} if self.port == 80 else set()
        self._with_zarf, self._access, self._options = with_zarf, access or {}, options

    def url(self, name: str | None = None) -> str:
        return f"http://{_ADDRESS}:{self.port}/{quote(name or '', safe='')}?token={self.token}"

    def page(self, name: str | None) -> tuple[HTTPStatus, str]:
        problems: list[Problem] = []

        def note(event: Event) -> None:
            if isinstance(event, Warned):
                problems.append(replace(event.problem, severity="warning"))

        options = self._options.copy()
        options["on_event"] = note
        try:
            found = overview(name, with_zarf=self._with_zarf, **options)
        except DunnageError as error:
            is_absent = name and not isinstance(error, NoKey)
            code = HTTPStatus.NOT_FOUND if is_absent else HTTPStatus.INTERNAL_SERVER_ERROR
            return code, status_page([], error.problems, served=True)
        found = [with_given_files(each, self._access) for each in found]
        return HTTPStatus.OK, status_page(found, problems, served=True, listing=name is None)


class _PageHandler(BaseHTTPRequestHandler):
    server: PageServer
    timeout = 60

    def handle(self) -> None:
        with suppress(ConnectionError):  # the tab was closed
            super().handle()

    def parse_request(self) -> bool:
        if not super().parse_request():
            return False
        hosts = self.headers.get_all("Host", [])
        if len(hosts) != 1 or hosts[0].lower() not in self.server.hosts:
            self._answer(HTTPStatus.FORBIDDEN, "This page answers only to its own address.")
        elif self.command not in ("GET", "HEAD"):
            self._answer(
                HTTPStatus.METHOD_NOT_ALLOWED, "This page is read-only.", Allow="GET, HEAD"
            )
        else:
            return True
        return False

    def do_GET(self) -> None:
        path, _, query = self.path.partition("?")
        root, name = self.server.root, unquote(path.rpartition("/")[2])
        cookies = (
            each.strip().partition("=") for each in self.headers.get("Cookie", "").split(";")
        )
        if self._has_token(parse_qs(query).get("token", [])):
            cookie = f"{_COOKIE}={self.server.token}; Path={root}; HttpOnly; SameSite=Lax"
            headers = {"Location": root + quote(name, safe=""), "Set-Cookie": cookie}
            self._answer(HTTPStatus.SEE_OTHER, "", **headers)
        elif not self._has_token([value for key, _, value in cookies if key == _COOKIE]):
            self._answer(HTTPStatus.FORBIDDEN, "Open the address that `dunnage ui` printed.")
        elif path.rpartition("/")[0] + "/" != root:
            self._answer(HTTPStatus.NOT_FOUND, "There is no such page.")
        else:
            self._answer(*self.server.page(name or None), "html")

    def do_HEAD(self) -> None:
        self.do_GET()

    def log_message(self, format: str, *args: Any) -> None:
        """A request line may hold the token."""

    def version_string(self) -> str:
        return "dunnage"

    def end_headers(self) -> None:
        policy = f"{content_policy()}; frame-ancestors 'none'"
        for name, value in (_HEADERS | {"Content-Security-Policy": policy}).items():
            self.send_header(name, value)
        super().end_headers()

    def _has_token(self, offered: list[str]) -> bool:
        token = self.server.token.encode()
        return any(secrets.compare_digest(each.encode(), token) for each in offered)

    def _answer(self, code: HTTPStatus, text: str, form: str = "plain", /, **headers: str) -> None:
        body = text.encode()
        self.send_response(code)
        headers |= {"Content-Type": f"text/{form}; charset=utf-8", "Content-Length": str(len(body))}
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)
