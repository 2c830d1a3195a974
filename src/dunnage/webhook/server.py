"""The HTTPS server that the API server calls."""

from __future__ import annotations

import json
import ssl
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from dunnage.cluster.client import Object
from dunnage.cluster.http_server import Handler, Listener
from dunnage.cluster.prometheus import CONTENT_TYPE
from dunnage.errors import DunnageError
from dunnage.webhook.metrics import AdmissionCounters

_LARGEST_BODY = 8 << 20  # an object, its old version, and room to spare
_IDLE_SECONDS = 120  # longer than the API server keeps an idle connection
_FINISH_SECONDS = 15


class WebhookServer(Listener):
    request_queue_size = 128

    def __init__(
        self, host: str, port: int, certificates: Path, review: Callable[[Object], Object]
    ) -> None:
        self.review, self.leaving = review, False
        self.counters = AdmissionCounters()
        self._busy, self._changed = 0, threading.Condition()
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        try:
            self._tls.load_cert_chain(certificates / "tls.crt", certificates / "tls.key")
            super().__init__(host, port, _ReviewHandler)
        except OSError as error:
            raise DunnageError(
                f"cannot serve on port {port} with the certificate in {certificates}: {error}",
                remedy="This command is for the pod that `dunnage init` starts.",
            ) from None

    def finish_request(self, request: Any, client_address: Any) -> None:
        """Do the TLS handshake in the connection's thread, so a slow one blocks no other."""
        request.settimeout(_IDLE_SECONDS)
        with suppress(OSError), self._tls.wrap_socket(request, server_side=True) as secured:
            super().finish_request(secured, client_address)

    @contextmanager
    def running(self, linger: float) -> Iterator[None]:
        """Serve, and go on for `linger` seconds afterwards, while the Service drops the pod."""
        threading.Thread(target=self.serve_forever, args=(0.2,), daemon=True).start()
        try:
            yield
        finally:
            self.leaving = True
            time.sleep(linger)
            self.shutdown()
            self.server_close()
            with self._changed:
                self._changed.wait_for(lambda: not self._busy, _FINISH_SECONDS)

    @contextmanager
    def busy(self) -> Iterator[None]:
        with self._changed:
            self._busy += 1
        try:
            yield
        finally:
            with self._changed:
                self._busy -= 1
                self._changed.notify_all()


class _ReviewHandler(Handler):
    server: WebhookServer
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self) -> None:  # noqa: N802
        if self.path.partition("?")[0] == "/metrics":
            text = self.server.counters.text()
            self.reply(200, CONTENT_TYPE, text.encode(), close=self.server.leaving)
        else:
            self._send(200 if self.path == "/healthz" else 404, {})

    def do_POST(self) -> None:  # noqa: N802
        with self.server.busy():
            began = time.monotonic()
            status, answer = self._answer()
            self.server.counters.count(answer.get("response"), time.monotonic() - began)
            self._send(status, answer)

    def _answer(self) -> tuple[int, Object]:
        try:
            length = int(self.headers.get("Content-Length", ""))
            if not 0 < length <= _LARGEST_BODY:
                return 413, {"message": "the body is empty or too large"}
            asked = json.loads(self.rfile.read(length))
            answer = {key: asked[key] for key in ("apiVersion", "kind")}
            return 200, answer | {"response": self.server.review(asked["request"])}
        except (ValueError, LookupError, TypeError, AttributeError):
            return 400, {"message": "that is not an AdmissionReview"}

    def _send(self, status: int, document: Object) -> None:
        close = status != 200 or self.server.leaving
        self.reply(status, "application/json", json.dumps(document).encode(), close=close)
