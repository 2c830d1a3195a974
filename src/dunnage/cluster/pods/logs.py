"""Following a pod's log, with no line lost or repeated when the connection breaks."""

from __future__ import annotations

import queue
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import UTC, datetime

from dunnage.cluster.api import ApiUnavailable
from dunnage.cluster.client import ApiError, Cluster, Object
from dunnage.cluster.pods.diagnose import called, has_ended, has_started
from dunnage.cluster.pods.run import get_pod, max_lifetime, overdue, path_of, remove
from dunnage.cluster.pods.spec import CONTAINER
from dunnage.errors import DunnageError, Interrupted
from dunnage.process.stop import Stop

_OVERLAP_SECONDS = 5
"""Standard output and error are stamped apart, so the log is not quite in the order of time."""
_SILENCE_SECONDS = 30
"""A connection may die silently, so one that is idle for this long is reopened."""
_LAST_READ_SECONDS = 60
"""How long the node of a pod that has ended may keep its log back."""
_TICK = 0.1


def follow(cluster: Cluster, pod: Object, stop: Stop) -> Iterator[str]:
    """Yield the lines of a pod's log until it has ended or is gone.

    A request to stop removes the pod, which interrupts it, and its last lines still arrive. Only a
    stop that is abandoned ends this early.
    """
    place, removed = LogPosition(), False
    deadline, failure = time.monotonic() + max_lifetime(pod), ""

    def check_stop() -> None:
        nonlocal removed
        if stop.requested and not removed:
            with suppress(ApiError):  # it is tried again at the next tick
                remove(cluster, pod)
                removed = True
        if stop.abandoned:
            raise Interrupted(f"{called(pod)} is left to stop by itself")

    ended = False
    while time.monotonic() < deadline:
        check_stop()
        try:
            if (found := get_pod(cluster, pod)) is None:
                yield from place.last_line()
                return
            if has_ended(found) and not ended:
                ended, deadline = True, time.monotonic() + _LAST_READ_SECONDS
            if has_started(found):
                chunks = _read(cluster, pod, place.query(), check_stop, waiting=not ended)
                yield from place.new_lines(chunks)
            if ended:
                yield from place.last_line()
                return
            time.sleep(_TICK * 2)
        except ApiError as error:
            if error.status in (400, 404) and ended:  # its container never ran, or is cleared away
                yield from place.last_line()
                return
            if not isinstance(error, ApiUnavailable) and error.status not in (400, 404):
                raise
            failure = error.problems[0].summary
            time.sleep(_TICK * 5)
    if not ended:
        raise overdue(pod, failure)
    raise DunnageError(
        f"cannot read the end of the log of {called(pod)}",
        detail=failure,
        remedy="Check that the API server reaches the pod's node.",
    )


class LogPosition:
    """How far a log has been read. A new connection starts a little before that."""

    def __init__(self) -> None:
        self._seen: dict[int, Counter[int]] = {}
        """For each second, the hashes of its lines, timestamps included."""
        self._rest = b""

    def query(self) -> dict[str, str]:
        if not self._seen:
            return {}
        since = datetime.fromtimestamp(max(self._seen) - _OVERLAP_SECONDS, UTC)
        return {"sinceTime": since.strftime("%Y-%m-%dT%H:%M:%SZ")}

    def new_lines(self, chunks: Iterator[bytes]) -> Iterator[str]:
        """Yield the lines not seen before. `chunks` are one connection's answer to `query`."""
        again, rest = sum(self._seen.values(), Counter[int]()), b""
        for chunk in chunks:
            *whole, rest = (rest + chunk).split(b"\n")
            yield from self._unseen(whole, again)
        if _second_of(rest) is not None:
            self._rest = rest

    def last_line(self) -> Iterator[str]:
        """Yield a final line that has no newline. Call it only when no more can come."""
        return self._unseen([self._rest], Counter())

    def _unseen(self, lines: list[bytes], again: Counter[int]) -> Iterator[str]:
        for line in lines:
            if (second := _second_of(line)) is None:
                continue
            if again[key := hash(line)]:
                again[key] -= 1
                continue
            self._seen.setdefault(second, Counter())[key] += 1
            oldest = max(self._seen) - _OVERLAP_SECONDS
            self._seen = {when: keys for when, keys in self._seen.items() if when >= oldest}
            self._rest = b""
            yield line.partition(b" ")[2].decode(errors="replace")


def _second_of(line: bytes) -> int | None:
    """Return a line's timestamp, or None for a kubelet message or the tail of a long line."""
    try:
        return int(datetime.fromisoformat(line[: line.index(b" ")].decode()).timestamp())
    except ValueError:
        return None


def _read(
    cluster: Cluster, pod: Object, query: dict[str, str], tick: Callable[[], None], *, waiting: bool
) -> Iterator[bytes]:
    """Stream the log over one connection, in a thread, so that `tick` runs while it is idle."""
    path = f"{path_of(pod)}/log"
    query = query | {"container": CONTAINER, "timestamps": "true", "follow": str(waiting).lower()}
    arrived: queue.SimpleQueue[bytes | Exception | None] = queue.SimpleQueue()
    unwanted = threading.Event()

    def pump() -> None:
        try:
            with cluster.api.stream(path, query, silence=_SILENCE_SECONDS) as chunks:
                for chunk in chunks:
                    if unwanted.is_set():
                        break
                    arrived.put(chunk)
            arrived.put(None)
        except Exception as error:
            arrived.put(error)

    threading.Thread(target=pump, daemon=True).start()
    try:
        while True:
            tick()
            with suppress(queue.Empty):
                if (item := arrived.get(timeout=_TICK)) is None:
                    return
                if isinstance(item, Exception):
                    raise item
                yield item
    finally:
        unwanted.set()
