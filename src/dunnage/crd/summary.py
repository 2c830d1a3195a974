"""A summary of a Package's state, for `status` and the web page."""

from __future__ import annotations

from datetime import datetime
from typing import TYPE_CHECKING

from dunnage.crd import names
from dunnage.crd.status import Condition, PendingPlan
from dunnage.frozen import Frozen

if TYPE_CHECKING:
    from dunnage.crd.package import PackageResource


class Managed(Frozen):
    name: str
    namespace: str
    state: str
    """`ready`, `awaiting-approval`, `awaiting-window`, `reconciling`, `pending`, `drifted`,
    `failed`, `suspended` or `deleting`."""
    source: str
    policy: str
    """Its interval, drift mode, approval, deletion policy and maintenance windows, in words."""
    conditions: tuple[Condition, ...] = ()
    pending_plan: PendingPlan | None = None
    pod: str | None = None
    next_attempt: datetime | None = None
    next_window: datetime | None = None
    untracked: tuple[str, ...] = ()

    @property
    def is_troubled(self) -> bool:
        return self.state in ("awaiting-approval", "drifted", "failed")

    @property
    def approve_command(self) -> str:
        return f"dunnage approve {self.name} -n {self.namespace}"


def standing_of(package: PackageResource) -> Managed:
    spec, status = package.spec, package.status
    waiting = status.pending_plan
    if waiting and waiting.digest == spec.approved_plan:
        waiting = None
    return Managed(
        name=package.metadata.name,
        namespace=package.metadata.namespace,
        state="awaiting-approval" if waiting and not spec.suspend else _state(package),
        source=spec.source.url,
        policy=f"every {spec.interval}, drift {spec.drift}, approval {spec.approval}, "
        f"on deletion {spec.deletion_policy}"
        + "".join(f", window {each}" for each in spec.maintenance_windows or ()),
        conditions=status.conditions,
        pending_plan=waiting,
        pod=status.run.pod if status.run else None,
        next_attempt=status.next_attempt,
        next_window=status.next_window,
        untracked=status.untracked,
    )


def _state(package: PackageResource) -> str:
    status, metadata = package.status, package.metadata
    holding = {each.type for each in status.conditions if each.status == "True"}
    is_current = status.observed_generation >= metadata.generation
    reason = ready.reason if (ready := status.condition(names.READY)) else ""
    states = {
        "suspended": package.spec.suspend,
        "failed": is_current and not status.run and (status.failures or names.STALLED in holding),
        "awaiting-window": is_current and not status.run and reason == names.AWAITING_WINDOW,
        "deleting": metadata.deletion_timestamp,
        "drifted": is_current and names.DRIFTED in holding,
        "ready": is_current and names.READY in holding,
        "reconciling": status.run,
    }
    return next((state for state, holds in states.items() if holds), "pending")
