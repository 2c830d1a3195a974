"""A Package's status while it is being worked out, and the Events that go with it."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

from dunnage.crd import names
from dunnage.crd.package import PackageResource
from dunnage.crd.status import Condition

Truth = Literal["True", "False", "Unknown"]
_LONGEST_MESSAGE = 4096


@dataclass(frozen=True)
class PackageEvent:
    reason: str
    message: str
    warning: bool = False


class StatusDraft:
    def __init__(self, package: PackageResource, now: datetime) -> None:
        self.package, self.status, self.now = package, package.status, now.replace(microsecond=0)
        self.notices: list[PackageEvent] = []

    def set(self, **fields: object) -> None:
        self.status = self.status.model_copy(update=fields)

    def later(self, seconds: float, spread: float) -> datetime:
        """Return a time with jitter. The jitter is seeded, so every replica computes the same."""
        seed = f"{self.package.metadata.uid} {self.status.runs} {self.status.failures}"
        chance = int.from_bytes(hashlib.sha256(seed.encode()).digest()[:4]) / 2**32
        return self.now + timedelta(seconds=round(seconds * (1 + spread * (2 * chance - 1))))

    def condition(self, kind: str, truth: Truth, reason: str, message: str) -> bool:
        """Set a condition, and return whether it changed."""
        old, stored = self.status.condition(kind), self.package.status.condition(kind)
        new = Condition(
            type=kind,
            status=truth,
            reason=reason,
            message=message[:_LONGEST_MESSAGE],
            observed_generation=self.status.observed_generation,
            last_transition_time=stored.last_transition_time
            if stored and stored.status == truth
            else self.now,
        )
        others = (each for each in self.status.conditions if each.type != kind)
        order = sorted((*others, new), key=lambda each: (each.type != names.READY, each.type))
        self.set(conditions=tuple(order))
        return old is None or (old.status, old.reason, old.message) != (truth, reason, new.message)

    def drop(self, *kinds: str) -> None:
        """Remove conditions. Those that report trouble are absent when all is well."""
        self.set(conditions=tuple(c for c in self.status.conditions if c.type not in kinds))

    def settled(self, truth: Truth, reason: str, message: str) -> bool:
        self.drop(names.RECONCILING, names.STALLED)
        return self.condition(names.READY, truth, reason, message)

    def progressing(self, truth: Truth, reason: str, message: str) -> bool:
        self.drop(names.STALLED)
        self.condition(names.RECONCILING, "True", reason, message)
        return self.condition(names.READY, truth, reason, message)

    def stalled(self, reason: str, message: str) -> bool:
        self.drop(names.RECONCILING)
        self.condition(names.STALLED, "True", reason, message)
        return self.condition(names.READY, "False", reason, message)

    def tell(self, reason: str, message: str, *, warning: bool = False) -> None:
        self.notices.append(PackageEvent(reason, message, warning))
