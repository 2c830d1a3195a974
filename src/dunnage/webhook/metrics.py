"""What the webhook counts, for its `/metrics`."""

from __future__ import annotations

import threading

from dunnage.cluster.client import Object
from dunnage.cluster.prometheus import family, labels, process_metrics

_OUTCOMES = ("patched", "unchanged", "denied", "invalid")


class AdmissionCounters:
    """Counts admission requests by outcome, and the time that they take. Threads may share it."""

    def __init__(self) -> None:
        self._lock, self._seconds = threading.Lock(), 0.0
        self._requests = dict.fromkeys(_OUTCOMES, 0)

    def count(self, response: Object | None, seconds: float) -> None:
        """Count a request by its AdmissionReview's `response`, which an invalid one lacks."""
        if response is None:
            outcome = "invalid"
        elif not response.get("allowed"):
            outcome = "denied"
        else:
            outcome = "patched" if "patch" in response else "unchanged"
        with self._lock:
            self._requests[outcome] += 1
            self._seconds += seconds

    def text(self) -> str:
        with self._lock:
            requests = {labels(outcome=name): count for name, count in self._requests.items()}
            seconds = {"_sum": self._seconds, "_count": sum(requests.values())}
        return (
            family("dunnage_admissions_total", "counter", "Admission requests.", requests)
            + family("dunnage_admission_seconds", "summary", "How long they took.", seconds)
            + process_metrics()
        )
