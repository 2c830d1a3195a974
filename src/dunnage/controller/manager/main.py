"""The controller's threads, from start to end."""

from __future__ import annotations

import random
import sys
import threading
import time
import traceback
from collections import Counter
from collections.abc import Callable
from datetime import UTC, datetime

from dunnage.cluster.client import Cluster
from dunnage.cluster.prometheus import family, labels, process_metrics
from dunnage.controller.manager import pods
from dunnage.controller.manager.cache import Cache, Key, Watch
from dunnage.controller.manager.client import Actor
from dunnage.controller.manager.leader_election import Election
from dunnage.controller.manager.metrics import Page, RunCounters
from dunnage.controller.manager.reconcile import Reconciler
from dunnage.controller.manager.workqueue import PodSlots, WorkQueue
from dunnage.crd import names
from dunnage.errors import DunnageError

_WORKERS = 4
_LONGEST_RETRY = 60
_FINISH_SECONDS = 5
_DEEPEST_JSON = 10_000
"""The API server takes `values` that are nested this far, and one Package must not end a watch."""


class Controller:
    def __init__(
        self,
        cluster: Cluster,
        *,
        image: str,
        namespace: str,
        concurrency: int,
        log: Callable[[str], None],
        only: str = "",
        policies: str = "",
    ) -> None:
        """`namespace` has the Lease. With `only`, it sees the Packages of that namespace alone."""
        api, self._log = cluster.api, log
        self._queue, self._counters, self._errors = WorkQueue(), RunCounters(), Counter[Key]()
        self._cache = cache = Cache(self._queue.add)
        self._slots = PodSlots(concurrency, self._queue.add)
        self._reconciler = Reconciler(
            cache, self._slots, Actor(cluster, image, policies), self._counters, log
        )
        self._election = Election(api, namespace, self._take_over, log)
        of_packages = names.packages_path(only)
        of_pods = f"/api/v1/namespaces/{only}/pods" if only else "/api/v1/pods"
        self._watches = {
            "packages": Watch(api, of_packages, "", cache.list_packages, cache.see_package, log),
            "pods": Watch(api, of_pods, pods.SELECTOR, cache.list_pods, cache.see_pod, log),
        }
        self._broken = False

    @property
    def pages(self) -> dict[str, Page]:
        """The probes and metrics. An API outage fails no probe, since a restart would not help."""
        return {
            "/healthz": lambda: (not self._broken, "broken\n" if self._broken else "ok\n"),
            "/readyz": lambda: (self._synced, "ok\n" if self._synced else "not listed yet\n"),
            "/metrics": lambda: (True, self._metrics()),
        }

    def run(self, ending: threading.Event) -> None:
        """Run until `ending` is set. A standby replica watches too, to take over at once."""
        sys.setrecursionlimit(_DEEPEST_JSON + 1000)
        for watch in self._watches.values():
            self._spawn(watch.run, ending)
        while not (self._synced or ending.wait(0.05)):
            pass
        threads = [self._spawn(self._work, ending) for _ in range(_WORKERS)]
        threads.append(self._spawn(self._election.run, ending))
        ending.wait()
        limit = time.monotonic() + _FINISH_SECONDS
        for thread in threads:
            thread.join(max(limit - time.monotonic(), 0))
        self._election.release()
        if self._broken:
            raise DunnageError("the controller has failed", remedy="Its log says how.")

    @property
    def _synced(self) -> bool:
        return all(watch.synced.is_set() for watch in self._watches.values())

    def _spawn(
        self, work: Callable[[threading.Event], None], ending: threading.Event
    ) -> threading.Thread:
        def guarded() -> None:
            try:
                work(ending)
            except Exception:  # without any one of its threads it would only seem to work
                self._log(traceback.format_exc())
                self._broken = True
                ending.set()

        thread = threading.Thread(target=guarded, daemon=True)
        thread.start()
        return thread

    def _take_over(self) -> None:
        self._slots.reset(key for key, entry in self._cache.packages().items() if entry.running)
        for key in sorted(self._cache.everything()):
            self._queue.add(key)

    def _work(self, ending: threading.Event) -> None:
        while not ending.is_set():
            if not self._election.leading:
                ending.wait(0.25)
            elif key := self._queue.take(patience=1):
                self._queue.done(key, self._reconcile(key) if self._election.leading else 0)

    def _reconcile(self, key: Key) -> float | None:
        """Reconcile one Package, and return the seconds until it is due again."""
        try:
            wake = self._reconciler.reconcile(key)
        except Exception as error:  # one Package must not stop the others
            said = str(error) if isinstance(error, DunnageError) else traceback.format_exc()
            self._log(f"{'/'.join(key)}: will try again: {said}")
            self._counters.failed()
            self._errors[key] += 1
            return min(2.0 ** min(self._errors[key], 16), _LONGEST_RETRY) * random.uniform(0.5, 1)
        self._errors.pop(key, None)
        return max((wake - datetime.now(UTC)).total_seconds(), 0.05) if wake else None

    def _metrics(self) -> str:
        leading, (running, waiting) = self._election.leading, self._slots.counts()
        # Only the leader tells of Packages, so that a sum over the replicas is right.
        entries = {
            labels(namespace=namespace, name=name): entry
            for (namespace, name), entry in self._cache.packages().items()
            if leading
        }
        watches = {labels(resource=name): watch for name, watch in self._watches.items()}
        gauges: dict[str, tuple[str, dict[str, float] | float]] = {
            "leader": ("Whether it leads.", leading),
            "package_ready": ("Whether it is Ready.", {k: e.ready for k, e in entries.items()}),
            "package_drifted": ("Whether it drifted.", {k: e.drifted for k, e in entries.items()}),
            "runs_active": ("Runs in progress.", running * leading),
            "runs_queued": ("Runs that wait for a free slot.", waiting * leading),
            "runs_limit": ("The most runs at once.", self._slots.limit),
            "queue_depth": ("Packages that wait to be reconciled.", len(self._queue) * leading),
            "watch_connected": (
                "1 if it is connected.",
                {k: w.connected for k, w in watches.items()},
            ),
        }
        lists = {name: watch.lists for name, watch in watches.items()}
        return (
            "".join(family(f"dunnage_{name}", "gauge", *rest) for name, rest in gauges.items())
            + family("dunnage_lists_total", "counter", "Lists that a watch began with.", lists)
            + self._counters.text()
            + process_metrics()
        )
