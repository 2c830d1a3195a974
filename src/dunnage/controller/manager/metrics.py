"""The controller's counters, and the server for its metrics and probes."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime

from dunnage.cluster.http_server import Handler, Listener
from dunnage.cluster.prometheus import CONTENT_TYPE, family, labels
from dunnage.crd.package import PodRun
from dunnage.errors import DunnageError

_BUCKETS = (5, 15, 30, 60, 120, 300, 600, 900, 1800, float("inf"))
Page = Callable[[], tuple[bool, str]]
"""Whether all is well, and the text."""


class RunCounters:
    def __init__(self) -> None:
        self._lock, self._errors = threading.Lock(), 0
        self._runs, self._seconds = Counter[str](), Counter[str]()

    def run_ended(self, run: PodRun, outcome: str) -> None:
        now = datetime.now(UTC)
        seconds = max(round((now - (run.started or now)).total_seconds()), 0)
        with self._lock:
            self._runs[labels(purpose=run.purpose, outcome=outcome)] += 1
            for bound in _BUCKETS:
                bucket = labels(purpose=run.purpose, le=str(bound).replace("inf", "+Inf"))
                self._seconds[f"_bucket{bucket}"] += seconds <= bound
            self._seconds[f"_sum{labels(purpose=run.purpose)}"] += seconds
            self._seconds[f"_count{labels(purpose=run.purpose)}"] += 1

    def failed(self) -> None:
        with self._lock:
            self._errors += 1

    def text(self) -> str:
        with self._lock:
            return (
                family("dunnage_runs_total", "counter", "Runs that have ended.", self._runs)
                + family("dunnage_run_seconds", "histogram", "How long they took.", self._seconds)
                + family("dunnage_errors_total", "counter", "Its own failures.", self._errors)
            )


class _MetricsServer(Listener):
    def __init__(self, host: str, port: int, pages: Mapping[str, Page]) -> None:
        self.pages = pages
        super().__init__(host, port, _MetricsHandler)


class _MetricsHandler(Handler):
    server: _MetricsServer
    timeout = 10

    def do_GET(self) -> None:  # noqa: N802
        page = self.server.pages.get(self.path.partition("?")[0])
        well, text = page() if page else (False, f"Try {', '.join(self.server.pages)}.\n")
        with suppress(OSError):
            status = 200 if well else 503 if page else 404
            self.reply(status, CONTENT_TYPE, text.encode())


@contextmanager
def serving(host: str, port: int, pages: Mapping[str, Page]) -> Iterator[int]:
    """Serve the pages and yield the port. An empty `host` is every address."""
    try:
        server = _MetricsServer(host, port, pages)
    except OSError as error:
        raise DunnageError(
            f"cannot serve on port {port}: {error.strerror or error}",
            remedy="Choose another --address or --port.",
        ) from None
    threading.Thread(target=server.serve_forever, daemon=True).start()
    try:
        yield server.server_address[1]
    finally:
        server.shutdown()
        server.server_close()
