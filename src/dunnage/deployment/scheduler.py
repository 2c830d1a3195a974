"""Running the nodes of a graph, each after those it needs, several at a time."""

from __future__ import annotations

import heapq
import queue
import threading
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from graphlib import TopologicalSorter
from typing import Any, TypeVar

from dunnage.errors import Interrupted
from dunnage.events import Emit, Note
from dunnage.process.stop import Stop

T = TypeVar("T")

_STOPPING = (
    "Stopping. Each engine gets one interrupt, finishes what it has begun, and saves its state.",
    "Still waiting: a second interrupt could destroy an engine's state. "
    "Press Ctrl-C once more to leave the engines to finish by themselves.",
)


class Scheduler:
    def __init__(self, parallel: int, stop: Stop, emit: Emit) -> None:
        self._parallel, self._stop, self._emit = parallel, stop, emit
        self._inbox: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._announced = 0
        self._this_thread = threading.local()

    def run(
        self,
        graph: Mapping[str, Collection[str]],
        work: Callable[[str], bool],
        *,
        background: Collection[str] = (),
    ) -> None:
        """Call `work` for each node. If it returns False, only that node's dependents are skipped.

        Nodes in `background` wait for others to get somewhere, so they never take up a place.
        """
        names = list(graph)
        rank = {name: index for index, name in enumerate(names)}
        order = TopologicalSorter({n: [m for m in graph[n] if m in rank] for n in names})
        order.prepare()
        ready: list[int] = []
        running: dict[Future[bool], str] = {}
        crashes: list[BaseException] = []

        def has_room() -> bool:
            return sum(name not in background for name in running.values()) < self._parallel

        def finish(future: Future[bool]) -> None:
            name = running.pop(future)
            if crash := future.exception():
                crashes.append(crash)
            elif future.result():
                order.done(name)

        workers, mark = self._parallel + len(background), (self._this_thread, "is_worker", True)
        pool = ThreadPoolExecutor(workers, initializer=setattr, initargs=mark)
        with self._stop.on_signals(), pool:
            while True:
                for name in order.get_ready():
                    heapq.heappush(ready, rank[name])
                may_start = not (self._stop.requested or crashes)
                while may_start and ready and has_room():
                    name = names[heapq.heappop(ready)]
                    future = pool.submit(work, name)
                    running[future] = name
                    future.add_done_callback(lambda done: self._inbox.put(lambda: finish(done)))
                if not running:
                    break
                self._serve()
        if crashes:
            raise crashes[0]

    def in_turn(self, call: Callable[[], T]) -> T:
        """Have the scheduling thread make a call for a worker, so that prompts never overlap."""
        if not getattr(self._this_thread, "is_worker", False):
            return call()
        answer: Future[Any] = Future()

        def make_call() -> None:
            try:
                with self._stop.raising():
                    self._stop.check()
                    result = call()
                answer.set_result(result)
            except KeyboardInterrupt:
                self._stop.request()
                answer.set_exception(Interrupted("interrupted"))
            except Exception as error:
                answer.set_exception(error)

        self._inbox.put(make_call)
        result: T = answer.result()
        return result

    def _serve(self) -> None:
        with suppress(queue.Empty):
            self._inbox.get(timeout=0.1)()
        while self._announced < min(self._stop.requests, len(_STOPPING)):
            self._emit(Note(text=_STOPPING[self._announced]))
            self._announced += 1
