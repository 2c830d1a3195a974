"""The queue of Packages to reconcile, and the limit on running pods."""

from __future__ import annotations

import heapq
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable
from itertools import count

from dunnage.controller.manager.cache import Key


class WorkQueue:
    """Holds a key once however often it is added, and gives it to one worker at a time."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._ready: dict[Key, None] = {}
        self._taken: dict[Key, bool] = {}
        """The keys being worked on, and whether each was added again meanwhile."""
        self._heap: list[tuple[float, Key]] = []
        self._timers: dict[Key, float] = {}

    def __len__(self) -> int:
        return len(self._ready)

    def add(self, key: Key) -> None:
        with self._changed:
            if key in self._taken:
                self._taken[key] = True
            else:
                self._ready[key] = None
                self._changed.notify()

    def take(self, patience: float) -> Key | None:
        limit = time.monotonic() + patience
        with self._changed:
            while True:
                now = time.monotonic()
                while self._heap and self._heap[0][0] <= now:
                    due, key = heapq.heappop(self._heap)
                    if self._timers.get(key) == due:
                        del self._timers[key]
                        self.add(key)
                if self._ready:
                    key = next(iter(self._ready))
                    del self._ready[key]
                    self._taken[key] = False
                    return key
                if now >= limit:
                    return None
                self._changed.wait(min(limit, self._heap[0][0] if self._heap else limit) - now)

    def done(self, key: Key, again_in: float | None) -> None:
        """Release a key. `again_in` replaces its timer."""
        with self._changed:
            self._timers.pop(key, None)
            if again_in is not None:
                self._timers[key] = due = time.monotonic() + again_in
                heapq.heappush(self._heap, (due, key))
                self._changed.notify()
            if len(self._heap) > 2 * len(self._timers) + 64:  # mostly replaced timers
                self._heap = sorted((due, key) for key, due in self._timers.items())
            if self._taken.pop(key):
                self.add(key)


class PodSlots:
    """The limit on running pods. A free slot goes to the namespace that has the fewest."""

    def __init__(self, limit: int, wake: Callable[[Key], None]) -> None:
        self.limit, self._wake, self._lock = limit, wake, threading.Lock()
        self._holders: set[Key] = set()
        self._waiting: dict[str, dict[str, bool]] = {}
        """By namespace and name, in the order of arrival, with whether it is urgent."""
        self._turns, self._last_turn = count(1), dict[str, int]()

    def counts(self) -> tuple[int, int]:
        """Return how many hold a slot, and how many wait."""
        with self._lock:
            return len(self._holders), sum(map(len, self._waiting.values()))

    def reset(self, running: Iterable[Key]) -> None:
        with self._lock:
            self._holders, self._waiting = set(running), {}

    def ask(self, key: Key, *, urgent: bool) -> bool:
        """Ask for a slot. If none is free, the key is woken later. Urgent keys go first."""
        with self._lock:
            if key not in self._holders:
                self._waiting.setdefault(key[0], {})[key[1]] = urgent
                self._hand_out()
            return key in self._holders

    def hold(self, key: Key) -> None:
        """Give a slot to a pod that already runs, whatever the limit."""
        with self._lock:
            self._withdraw(key)
            self._holders.add(key)

    def leave(self, key: Key) -> None:
        with self._lock:
            self._withdraw(key)
            self._holders.discard(key)
            self._hand_out()

    def _withdraw(self, key: Key) -> None:
        waiting = self._waiting.get(key[0], {})
        if waiting.pop(key[1], None) is not None and not waiting:
            del self._waiting[key[0]]

    def _hand_out(self) -> None:
        while self._waiting and len(self._holders) < self.limit:
            held = Counter(namespace for namespace, _ in self._holders)
            namespace = min(self._waiting, key=lambda n: (held[n], self._last_turn.get(n, 0)))
            waiting = self._waiting[namespace]
            key = namespace, max(waiting, key=waiting.__getitem__)
            self._withdraw(key)
            self._holders.add(key)
            self._last_turn[namespace] = next(self._turns)
            self._wake(key)
        if not self._waiting:
            self._last_turn.clear()
