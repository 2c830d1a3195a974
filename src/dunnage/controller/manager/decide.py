"""What to do next about one Package: a pure function of it, its pods, its peers and the time.

Whatever calls for a run is first written down as `status.owed`, and stays there until a run has
succeeded. So the status is all the memory that there is.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import datetime, timedelta

from dunnage.cluster.pods.diagnose import (
    Ending,
    container_state,
    how_it_ended,
    programs_problem,
    why_stuck,
)
from dunnage.controller.manager import dependencies
from dunnage.controller.manager.dependencies import Peers
from dunnage.controller.manager.pods import JobPod
from dunnage.controller.manager.status import (
    CANNOT_START,
    REMOVED,
    PackageEvent,
    StatusDraft,
    record_end,
    record_failure,
)
from dunnage.crd import names
from dunnage.crd.package import PackageResource, PackageStatus, PodRun, Purpose
from dunnage.errors import Problem

_CURABLE = timedelta(seconds=60)
"""The time allowed for a node to be added, or a pull to succeed. The cause is shown at once."""
_UNEXPLAINED = timedelta(seconds=300)
_UNCLAIMED = timedelta(seconds=60)
_DOING = {"deploy": "Deploying", "check": "Checking", "remove": "Destroying"}


@dataclass(frozen=True, kw_only=True)
class Situation:
    """All that `decide` knows of one Package."""

    package: PackageResource | None
    now: datetime
    pods: tuple[JobPod, ...] = ()
    """If the pod of `status.run` is not among them, it is no more."""
    peers: Peers = field(default_factory=dict)
    invalid: str = ""
    """Why the spec cannot be used."""
    admitted: bool = False
    """The Package has a slot, and so may start a pod."""


@dataclass(kw_only=True)
class ReconcileDecision:
    status: PackageStatus | None = None
    """The new status, or None if it stays as it is."""
    notices: list[PackageEvent] = field(default_factory=list)
    finalizer: bool | None = None
    """True adds the finalizer, and False removes it."""
    start: PodRun | None = None
    """Make its pod, and then write the status with that pod as the run's."""
    queue: Purpose | None = None
    """The run that is due, and waits only for a slot."""
    ungate: JobPod | None = None
    keep: list[JobPod] = field(default_factory=list)
    """Failed pods to keep for their logs, until the Package is deleted."""
    discard: list[JobPod] = field(default_factory=list)
    wake: datetime | None = None
    ended: tuple[PodRun, str] | None = None
    """The run that has just ended, and its outcome."""

    def wake_by(self, moment: datetime) -> None:
        self.wake = min(moment, self.wake or moment)


def decide(situation: Situation) -> ReconcileDecision:
    decision, package = ReconcileDecision(), situation.package
    _tidy(situation, decision)
    if package is None:
        return decision
    if names.FINALIZER not in package.metadata.finalizers:
        decision.finalizer = None if package.metadata.deletion_timestamp else True
        return decision
    draft = StatusDraft(package, situation.now)
    if run := package.status.run:
        _follow(run, situation, draft, decision)
        # In the same write, so that it is never Ready between two runs.
        if decision.ended and _accept(situation, draft) and not package.spec.suspend:
            draft.progressing("Unknown", "Progressing", "Another run follows.")
    elif unrecorded := [pod for pod in situation.pods if _is_ahead(pod, package) and not pod.gated]:
        run = unrecorded[0].run  # the status was lost, or else this view is old and cannot be saved
        draft.set(run=run, runs=run.number, owed=run.purpose, observed_generation=run.generation)
    else:
        _accept(situation, draft)
        _advance(situation, draft, decision)
    if draft.status != package.status and decision.finalizer is None:
        decision.status, decision.notices = draft.status, draft.notices
    return decision


def refused(
    package: PackageResource, decision: ReconcileDecision, now: datetime, why: PackageEvent
) -> ReconcileDecision:
    """Replace a `decision` whose pod the cluster refused with one that records the failure."""
    assert decision.status
    assert decision.start
    draft = StatusDraft(package, now)
    draft.status = decision.status
    if decision.start.programs:  # a policy may forbid that image, or init containers
        _go_without_programs(decision.start, why.message, draft)
    else:
        draft.set(unusable_programs=None)  # it is refused without that image too, as by a quota
        record_failure(draft, decision.start.purpose, why.reason, why.message, stalled=True)
    return ReconcileDecision(
        status=draft.status, notices=draft.notices, ended=(decision.start, "unstarted")
    )


def _is_ahead(pod: JobPod, package: PackageResource) -> bool:
    return pod.package_uid == package.metadata.uid and pod.run.number > package.status.runs


def _tidy(situation: Situation, decision: ReconcileDecision) -> None:
    """Choose the pods to keep or delete, by the stored status, so that no report is lost."""
    package = situation.package
    status = package.status if package else PackageStatus()
    latest_past = status.runs - (status.run is not None)
    for pod in situation.pods:
        own = package is not None and pod.package_uid == package.metadata.uid
        if (status.run and pod.uid == status.run.pod_uid) or (pod.deleted and not pod.held):
            continue
        if pod.gated and not pod.deleted and situation.now < pod.created + _UNCLAIMED:
            decision.wake_by(
                pod.created + _UNCLAIMED
            )  # the replica that made it may be about to claim it
        elif pod.gated:
            decision.discard.append(pod)
        elif (package and _is_ahead(pod, package)) or (pod.started and not pod.ended):
            continue
        elif own and status.failures and pod.started and pod.run.number == latest_past:
            decision.keep += [pod] * pod.held
        else:
            decision.discard.append(pod)


def _follow(
    run: PodRun, situation: Situation, draft: StatusDraft, decision: ReconcileDecision
) -> None:
    pod = next((each for each in situation.pods if each.uid == run.pod_uid), None)
    if pod is None:
        gone = Ending("deleted", problem=Problem(f"the pod {run.pod} vanished without a report"))
        decision.ended = run, record_end(draft, run, gone)
    elif run.programs and not pod.deleted and (problem := programs_problem(pod.seen)):
        _go_without_programs(run, str(problem), draft)
        decision.ended = run, "unstarted"
    elif ending := how_it_ended(pod.seen, gone=pod.ended and pod.deleted):
        decision.ended = run, record_end(draft, run, ending)
    elif pod.gated:
        decision.ungate = pod
    elif not pod.started and not pod.deleted:
        _await_start(run, pod, draft, decision)
    elif draft.package.metadata.deletion_timestamp and run.purpose != "remove":
        said = f"The deletion waits for the pod {run.pod} to finish its {run.purpose}."
        if draft.progressing("Unknown", "WaitingForPod", said):
            draft.tell("WaitingForPod", said)
    elif (ready := draft.status.condition(names.READY)) and ready.reason == CANNOT_START:
        draft.progressing("Unknown", _DOING[run.purpose], f"The pod {run.pod} has started.")


def _go_without_programs(run: PodRun, why: str, draft: StatusDraft) -> None:
    """Owe the run again, to a pod that pulls the package itself."""
    draft.set(run=None, owed=run.purpose, programs=None, unusable_programs=run.programs)
    draft.tell("ProgramsNotCached", why, warning=True)


def _await_start(run: PodRun, pod: JobPod, draft: StatusDraft, decision: ReconcileDecision) -> None:
    problem, limit = why_stuck(pod.seen), pod.created + _UNEXPLAINED
    if problem:
        waiting = container_state(pod.seen).get("waiting") or {}
        hopeless = waiting.get("reason") in ("CreateContainerConfigError", "InvalidImageName")
        limit = draft.now if hopeless else pod.created + _CURABLE
    if draft.now < limit:
        decision.wake_by(limit)
        if problem:
            draft.progressing("False", CANNOT_START, str(problem))
        return
    problem = problem or Problem(
        f"the pod {run.pod} did not start within {_UNEXPLAINED.seconds} s",
        remedy="Its Events say why: `kubectl events` in the Package's namespace.",
    )
    record_failure(draft, run.purpose, CANNOT_START, str(problem), stalled=True)
    decision.ended = run, "unstarted"


def _accept(situation: Situation, draft: StatusDraft) -> bool:
    """Turn what has changed into a run that is owed now, with no back-off. True if there is any."""
    metadata, spec, status = draft.package.metadata, draft.package.spec, draft.status
    if _is_removed(status):
        return False
    request = metadata.annotations.get(names.REQUESTED_AT) or status.handled_request
    asked = (metadata.generation, request) != (status.observed_generation, status.handled_request)
    needs, given = tuple(each.name for each in spec.depends_on), status.dependencies_digest
    if not (metadata.deletion_timestamp or dependencies.not_ready(needs, situation.peers)):
        given = dependencies.outputs_digest(needs, situation.peers)
    if not asked and given == status.dependencies_digest:
        return False
    draft.set(observed_generation=metadata.generation, handled_request=request)
    draft.set(dependencies_digest=given, failures=0, next_attempt=None, next_window=None)
    draft.set(owed="remove" if metadata.deletion_timestamp else "deploy")
    if asked and not draft.notices:  # what a run has only just told of has not been seen yet
        draft.set(untracked=())
    if asked:
        draft.set(unusable_programs=None)
    if spec.approved_plan != status.used_approval:
        draft.set(used_approval=None)
    return True


def _is_removed(status: PackageStatus) -> bool:
    ready = status.condition(names.READY)
    return ready is not None and ready.reason == REMOVED


def _advance(situation: Situation, draft: StatusDraft, decision: ReconcileDecision) -> None:
    spec, status = draft.package.spec, draft.status
    deleted = draft.package.metadata.deletion_timestamp is not None
    if deleted and (spec.deletion_policy == "orphan" or _is_removed(status)):
        decision.finalizer = False
    elif spec.suspend:
        _suspend(draft, deleted)
    elif status.next_attempt and draft.now < status.next_attempt:
        decision.wake_by(status.next_attempt)
    elif deleted or status.owed or status.next_attempt:
        purpose: Purpose = "remove" if deleted else status.owed or "check"
        if _is_blocked(purpose, situation, draft):
            draft.set(owed=purpose)
        elif situation.admitted:
            decision.start = _begin(purpose, draft)
        else:
            decision.queue = purpose
            if status.owed and not (
                status.failures or (status.next_attempt and status.pending_plan)
            ):
                draft.progressing("Unknown", "Queued", "It waits for other runs to end.")


def _suspend(draft: StatusDraft, deleted: bool) -> None:
    """Mark the Package suspended. Ready keeps its value and its generation."""
    ready, said = draft.status.condition(names.READY), "No run starts while `suspend` is true."
    if deleted:
        draft.stalled("Suspended", f"{said} Resume it, or set `deletionPolicy` to orphan.")
        return
    if ready is None or ready.status == "Unknown":
        draft.condition(names.READY, "Unknown", "Suspended", said)
    draft.drop(names.STALLED)
    if draft.condition(names.RECONCILING, "False", "Suspended", said):
        draft.tell("Suspended", said)


def _is_blocked(purpose: Purpose, situation: Situation, draft: StatusDraft) -> bool:
    name, peers = draft.package.metadata.name, situation.peers
    needs = tuple(each.name for each in draft.package.spec.depends_on)
    earlier = [pod.name for pod in situation.pods if not (pod.gated or pod.ended)]
    stalls, removing = False, purpose == "remove"
    if situation.invalid:
        stalls, reason, said = True, "InvalidSpec", situation.invalid
    elif earlier:
        reason, said = "WaitingForPod", f"It waits for the pod {earlier[0]} to end."
        if draft.status.failures:  # the failure's cause says more
            return True
    elif removing and (users := dependencies.dependants(name, peers)):
        reason = "WaitingForDependants"
        said = f"It is destroyed once no Package depends on it: {', '.join(users)}."
    elif not removing and (cycle := dependencies.chain(name, name, peers)):
        stalls, reason = True, "DependencyCycle"
        said = f"It depends on itself: {' -> '.join(cycle)}. Take one of them out of `dependsOn`."
    elif not removing and (awaited := dependencies.not_ready(needs, peers)):
        reason, said = "DependencyNotReady", f"It waits for {'; '.join(awaited)}."
    else:
        return False
    if draft.stalled(reason, said) if stalls else draft.progressing("False", reason, said):
        draft.tell(reason, said, warning=stalls)
    return True


def _begin(purpose: Purpose, draft: StatusDraft) -> PodRun:
    spec, status = draft.package.spec, draft.status
    pending = status.pending_plan and status.pending_plan.digest
    approved = spec.approved_plan == pending != status.used_approval
    run = PodRun(
        pod="",
        purpose=purpose,
        generation=draft.package.metadata.generation,
        started=draft.now,
        number=status.runs + 1,
        approved=spec.approved_plan if approved else None,
        programs=status.programs,
    )
    doing, said = _DOING[purpose], f"A pod runs `{purpose}`."
    routine = status.next_attempt and not status.failures  # a check, or a waiting plan's renewal
    if status.failures:  # Ready keeps the cause of the last failure
        draft.drop(names.STALLED)
        draft.condition(names.RECONCILING, "True", "Retrying", said)
    elif not routine:
        draft.progressing("Unknown", doing, said)
        draft.tell(doing, f"Started the {purpose} of generation {run.generation}.")
    draft.set(run=run, runs=run.number, next_attempt=None)
    return run
