"""Working out a Package's status and Events, also from the result of a run."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

from dunnage.cluster.pods.diagnose import Ending
from dunnage.crd import names
from dunnage.crd.package import (
    SHORTEST_INTERVAL,
    PackageResource,
    PackageRevision,
    PackageSpec,
    PodRun,
    Purpose,
)
from dunnage.crd.protocol import JobReport, summary_of
from dunnage.crd.status import Condition, PendingPlan
from dunnage.crd.windows import next_opening

Truth = Literal["True", "False", "Unknown"]
_LONGEST_MESSAGE = 4096
REMOVED, CANNOT_START = "Removed", "PodCannotStart"
_FIRST_PAUSE, _LONGEST_PAUSE = 5, 900
_FAILURES_TO_STALL = 3
_MOST_UNTRACKED = 100
_REASONS = {
    "deadline": "DeadlineExceeded",
    "out-of-memory": "OutOfMemory",
    "evicted": "PodEvicted",
    "deleted": "PodDeleted",
    "killed": "PodKilled",
}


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


def can_change(spec: PackageSpec) -> bool:
    """Whether a check could find anything that a watch does not show."""
    secrets = bool(spec.inputs_from or spec.values_from or spec.var_files_from) or any(
        e.secret_key_ref for e in spec.env
    )
    return spec.drift != "off" or spec.source.digest is None or secrets


def record_end(draft: StatusDraft, run: PodRun, ending: Ending) -> str:
    """Record how a run ended, and return its outcome."""
    report = JobReport.decoded(ending.message)
    draft.set(run=None, last_checked=draft.now, next_window=None)
    if report is None:
        said = str(ending.problem or f"the pod {run.pod} ended without a report")
        record_failure(draft, run.purpose, _REASONS.get(ending.cause, "PodFailed"), said)
        return "lost"
    _note_untracked(draft, report)
    if report.digest:
        is_usable = report.programs != draft.status.unusable_programs
        draft.set(programs=report.programs or None if is_usable else None)
    elif report.outcome == "failed":  # the registry may be down, and not the image at fault
        draft.set(unusable_programs=None)
    # A run that failed before it reached the plan leaves the approval for the next one.
    spent = (report.plan_digest == run.approved) != (report.outcome == "awaiting-approval")
    if run.approved and (spent or report.outcome in ("applied", "unchanged", "removed")):
        draft.set(used_approval=run.approved, pending_plan=None)
    if report.outcome in ("failed", "interrupted", "locked"):
        _record_reported_failure(draft, run, report, ending)
    elif report.outcome == "awaiting-window":
        _record_waiting_for_window(draft, run, report)
    else:
        _record_success(draft, run, report)
    return report.outcome


def record_failure(
    draft: StatusDraft, purpose: Purpose, reason: str, message: str, *, stalled: bool = False
) -> None:
    """Record a failure and back off. A stalled Package retries too: no watch shows a fix."""
    failures = draft.status.failures + 1
    pause = min(_FIRST_PAUSE * 2 ** min(failures - 1, 16), _LONGEST_PAUSE)
    draft.set(run=None, owed=purpose, failures=failures)
    draft.set(next_attempt=draft.later(pause, spread=0.25))
    if stalled or failures >= _FAILURES_TO_STALL:
        draft.stalled(reason, message)
    else:
        draft.progressing("False", reason, message)
    draft.tell(reason, message, warning=True)


def _record_reported_failure(
    draft: StatusDraft, run: PodRun, report: JobReport, ending: Ending
) -> None:
    reason, problems = report.outcome.capitalize(), list(report.problems)
    if ending.problem and ending.cause in _REASONS:  # the pod cannot know why it was interrupted
        reason, problems = _REASONS[ending.cause], [ending.problem, *problems]
    lines = [*map(str, problems)] or [f"the {run.purpose} ended as {report.outcome}"]
    if report.cut:
        lines.append(f"There is more in the log of the pod {run.pod}.")
    record_failure(draft, run.purpose, reason, "\n".join(lines))
    earlier = draft.status.condition(names.DRIFTED)
    if report.drift:
        draft.condition(names.DRIFTED, "True", "DriftDetected", report.drift)
    elif earlier and earlier.status == "False" and report.outcome != "locked":
        draft.condition(names.DRIFTED, "Unknown", "NotChecked", "The last run did not finish.")


def _record_waiting_for_window(draft: StatusDraft, run: PodRun, report: JobReport) -> None:
    """Sleep until the window opens. An approval stays unspent, and drift checks go on meanwhile."""
    spec = draft.package.spec
    opens = next_opening(spec.maintenance_windows, draft.now)
    # It may be open by this clock and not by the pod's.
    due = max(opens, draft.now + timedelta(seconds=SHORTEST_INTERVAL))
    if run.purpose == "check":
        due = min(due, draft.later(spec.interval_seconds, spread=0.1))
    pending = draft.status.pending_plan if run.approved else None
    draft.set(failures=0, next_attempt=due, next_window=opens, pending_plan=pending)
    until = f"waits for the maintenance window at {opens:%Y-%m-%d %H:%M} UTC"
    if report.drift:  # what is deployed is what is wanted, so it stays Ready
        draft.set(owed=None)
        draft.settled("True", "Deployed", _deployed(draft))
        said = f"{report.drift}. The correction {until}."
        if draft.condition(names.DRIFTED, "True", "DriftDetected", said):
            draft.tell("DriftDetected", said, warning=True)
        return
    draft.set(owed=run.purpose)
    said = f"The {'removal' if run.purpose == 'remove' else 'plan'} {until}: "
    said += f"{summary_of(report.counts)}."
    if draft.progressing("False", names.AWAITING_WINDOW, said):
        draft.tell(names.AWAITING_WINDOW, said)


def _deployed(draft: StatusDraft) -> str:
    version = draft.status.applied and draft.status.applied.version
    return f"Version {version} is deployed." if version else "It is deployed."


def _record_success(draft: StatusDraft, run: PodRun, report: JobReport) -> None:
    spec, recovered = draft.package.spec, draft.status.failures > 0
    due = draft.later(spec.interval_seconds, spread=0.1)
    draft.set(failures=0, owed=None, pending_plan=None)
    draft.set(next_attempt=due if can_change(spec) else None)
    changes = summary_of(report.counts)
    if report.outcome == "removed":
        draft.set(applied=None, outputs_digest=None, next_attempt=None)
        draft.drop(names.DRIFTED)
        draft.settled("False", REMOVED, "All that it deployed has been destroyed.")
        return draft.tell(REMOVED, f"Destroyed: {changes}.")
    _note_drift(draft, report)
    if report.outcome == "awaiting-approval" and report.plan_digest:
        # A check would call the Package settled, so it is the same run that comes round again.
        draft.set(owed=run.purpose, next_attempt=due)
        draft.set(pending_plan=PendingPlan(digest=report.plan_digest, summary=changes))
        metadata = draft.package.metadata
        said = f"A plan waits: {changes}. See it with `dunnage approve {metadata.name} "
        said += f"--namespace {metadata.namespace}`."
        if draft.settled("False", names.AWAITING_APPROVAL, said):
            draft.tell(names.AWAITING_APPROVAL, said)
        return None
    if report.version or report.digest:
        draft.set(applied=PackageRevision(version=report.version, digest=report.digest))
    draft.set(outputs_digest=report.outputs_digest or draft.status.outputs_digest)
    said = _deployed(draft)
    draft.settled("True", "Deployed", said)
    if report.outcome == "applied":
        draft.tell("Applied", f"{said} Applied: {changes}.")
    elif run.purpose == "deploy" or recovered:
        draft.tell("Unchanged", f"{said} Nothing had to change.")
    return None


def _note_drift(draft: StatusDraft, report: JobReport) -> None:
    if draft.package.spec.drift == "off":
        draft.drop(names.DRIFTED)
    elif report.outcome == "applied" and report.drift:
        draft.condition(names.DRIFTED, "False", "DriftCorrected", report.drift)
        draft.tell("DriftCorrected", report.drift)
    elif report.outcome == "drifted" or report.drift:
        if draft.condition(names.DRIFTED, "True", "DriftDetected", report.drift):
            draft.tell("DriftDetected", report.drift, warning=True)
    elif report.outcome != "awaiting-approval":
        draft.condition(names.DRIFTED, "False", "NoDrift", "Nothing has drifted.")


def _note_untracked(draft: StatusDraft, report: JobReport) -> None:
    """Add untracked resources to the status, where they stay until the user next acts."""
    if new := [each for each in report.untracked if each not in draft.status.untracked]:
        draft.set(untracked=(*draft.status.untracked, *new)[-_MOST_UNTRACKED:])
        said = f"A killed run may have created what the state does not have: {', '.join(new)}"
        draft.tell("UntrackedResources", said, warning=True)
