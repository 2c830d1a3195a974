"""A server on loopback behind passwords: files, git repositories and the engines' http backend."""

import base64
import os
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, quote, urlsplit


class Site(ThreadingHTTPServer):
    """It serves `folder`. Each name in it has a password, for a login or the parameter `token`."""

    def __init__(self, folder, passwords):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.folder, self.passwords = folder, passwords
        self.host = f"127.0.0.1:{self.server_port}"
        self.admitted = set()
        """The names for which the right password has come."""
        self.while_client_waits = lambda: None

    def with_login(self, name):
        return f"http://ali:{quote(self.passwords[name], safe='')}@{self.host}/{name}"

    @contextmanager
    def running(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        with self:
            try:
                yield self
            finally:
                self.shutdown()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        site, url = self.server, urlsplit(self.path)
        site.while_client_waits()
        name, file = url.path.split("/")[1], site.folder / url.path[1:]
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        login = base64.b64decode(self.headers.get("Authorization", "").removeprefix("Basic "))
        given = [login.decode().partition(":")[2], *parse_qs(url.query).get("token", ())]
        if site.passwords.get(name) not in given:
            return self._answer(401, {"WWW-Authenticate": 'Basic realm="site"'})
        site.admitted.add(name)
        if name.endswith(".git"):
            return self._as_git(url, body)
        if self.command == "POST":
            file.write_bytes(body)
        return self._answer(200, {}, file.read_bytes()) if file.is_file() else self._answer(404, {})

    def do_POST(self):
        self.do_GET()

    def _as_git(self, url, body):
        env = {"PATH": os.environ["PATH"], "GIT_HTTP_EXPORT_ALL": "1"}
        env |= {"GIT_PROJECT_ROOT": str(self.server.folder), "REQUEST_METHOD": self.command}
        env |= {"PATH_INFO": url.path, "QUERY_STRING": url.query}
        env |= {"CONTENT_TYPE": self.headers.get("Content-Type", "")}
        done = subprocess.run(["git", "http-backend"], env=env, input=body, capture_output=True)
        head, _, content = done.stdout.partition(b"\r\n\r\n")
        headers = dict(each.split(": ", 1) for each in head.decode().splitlines())
        self._answer(int(headers.pop("Status", "200")[:3]), headers, content)

    def _answer(self, status, headers, body=b""):
        self.send_response(status)
        for header in (headers | {"Content-Length": str(len(body))}).items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        """A request's path may hold a password."""
