"""What a comparison means for a plan: a change, a problem that stops the deploy, or a note."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence

from dunnage.cluster.api import ApiError, Cause
from dunnage.cluster.documents import Object
from dunnage.cluster.objects import dig, group_kind, is_kept
from dunnage.errors import Problem, raise_errors
from dunnage.kinds.helm.deletions import with_data_loss
from dunnage.kinds.helm.dependents import Dependents
from dunnage.kinds.helm.diff import Comparison
from dunnage.kinds.helm.dry_runs import refused_fields
from dunnage.kinds.helm.field_owners import BEFORE_ADOPTION, Owners
from dunnage.kinds.helm.live import LiveObjects
from dunnage.kinds.helm.replacement import CLAIM, STATEFUL_SET, check_releasable, keeps_pods
from dunnage.protocol.changes import Change
from dunnage.protocol.destroy_rule import some_of
from dunnage.protocol.steps import Run

# What admission looks at. A release that changes one of these may cure its own refusal.
_ADMISSION_GROUPS = ("admissionregistration.k8s.io", "kyverno.io", "constraints.gatekeeper.sh")
_ADMISSION_KINDS = {"LimitRange", "PriorityClass", "ResourceQuota", "RuntimeClass", "StorageClass"}
_FIXED_IN_A_STATEFUL_SET = tuple(
    f"spec.{each}"
    for each in ("podManagementPolicy", "selector", "serviceName", "volumeClaimTemplates")
)


def change_of(each: Comparison, live: LiveObjects, *, adopted: bool = False) -> Change:
    change = Change(
        address=each.address, type=each.wanted["kind"], action="update", attributes=each.attributes
    )
    if each.live is None:
        reason = "" if each.is_new else "it was deleted from the cluster"
        return change.model_copy(update={"action": "create", "reason": reason})
    if each.immutable:
        return as_replacement(change, each, live, adopted=adopted)
    if managers := sorted(set(each.conflicts.values()) - {BEFORE_ADOPTION}):
        return change.model_copy(update={"reason": f"it was changed by {', '.join(managers)}"})
    return change


def as_replacement(
    change: Change, each: Comparison, live: LiveObjects, *, adopted: bool = False
) -> Change:
    """Helm would never do this, so it is not `stateless`."""
    assert each.live is not None
    is_stateful_set = group_kind(each.live) == STATEFUL_SET

    def forces(path: str) -> bool:
        if is_stateful_set:  # the server names only `spec`
            return path.startswith(_FIXED_IN_A_STATEFUL_SET)
        return any(f"{path}.".startswith((f"{f}.", f"{f}[")) for f in each.immutable)

    attributes = [
        a.model_copy(update={"forces_replacement": forces(a.path)}) for a in change.attributes
    ]
    reason = f"the cluster cannot change its {some_of(each.immutable)} in place"
    if is_stateful_set:
        pods = "its pods stay" if keeps_pods(each.live, each.wanted) else "its pods are made anew"
        reason += f"; {pods}, and its claims stay as they are"
    elif group_kind(each.live) == CLAIM:
        check_releasable(live, each.live)
        reason += "; the pods that use it are made anew"
    update = {"action": "replace", "reason": reason, "attributes": tuple(attributes)}
    change = change.model_copy(update=update)
    if not is_stateful_set:
        change = with_data_loss(change, each.live, Dependents(live))
    if not change.holds_data and (risk := _risk(each.live, adopted=adopted)):
        return change.model_copy(update={"holds_data": True, "reason": f"{reason}; {risk}"})
    return change


def _risk(found: Object, *, adopted: bool) -> str:
    """Why the package may not be enough to make this object again."""
    if adopted or Owners.of(found).predate_adoption:
        return "it was adopted, and what the package does not state is lost"
    group = group_kind(found)[0]
    if "." in group and not group.endswith(".k8s.io") and dig(found, "metadata", "finalizers"):
        return "its controller may delete what it stands for, such as a database"
    return ""


def check_applicable(
    run: Run,
    compared: Sequence[Comparison],
    *,
    server_side: bool,
    redefined: Collection[tuple[str, str]] = (),
) -> list[str]:
    """Raise what applying these objects is sure to fail on. Return notes on what it may fail on.

    `redefined` has the group and kind of each CRD that the deploy creates or changes.
    """
    problems: list[Problem] = []
    notes = []
    for each in compared:
        problems += kept_from_replacement(each)
        # To adopt an object is to take the fields that the release sets.
        if server_side and not (run.context.force_conflicts or each.immutable or each.is_new):
            problems += _conflicts(each)
        # A client-side apply sends nothing for an object that is as it should be.
        if (refusal := each.refusal) is None or not (server_side or each.differs):
            continue
        is_redefined = group_kind(each.wanted) in redefined
        if is_redefined and Cause.CLIENT_SIDE_ONLY in refusal.causes:
            continue  # only the old schema lacks its fields: `refusals.py` checks the new one
        if _is_final(each, refusal, compared) and not is_redefined:
            problems.append(refusal_problem(each))
        else:
            notes.append(run.redactor.text(f"The dry run of {each.address} failed: {refusal}"))
    raise_errors(map(run.redactor.problem, problems))
    return notes


def refusal_problem(each: Comparison) -> Problem:
    detail, remedy = str(each.refusal), "Correct it."
    if "duplicate entries" in detail:
        remedy = 'Remove the repetition, or set `serverSideApply: "false"`.'
    elif each.refusal and not _is_invalid(each.refusal):
        remedy = "Correct it, or ask the cluster's administrator to allow it."
    return Problem(f"the cluster refuses {each.address}", detail, remedy)


def kept_from_replacement(each: Comparison) -> Iterator[Problem]:
    if each.immutable and (is_kept(each.live) or is_kept(each.wanted)):
        yield Problem(
            f"{each.address} would have to be replaced, and its resource policy is `keep`",
            f"The cluster cannot change its {some_of(each.immutable)} in place.",
            "Leave that as it is, or delete the object yourself first.",
        )


def _conflicts(each: Comparison) -> Iterator[Problem]:
    theirs = ((k, v) for k, v in each.conflicts.items() if v != BEFORE_ADOPTION)
    if foreign := {path: manager for path, manager in theirs if path not in each.taken_back}:
        yield Problem(
            f"someone else manages fields of {each.address}",
            "\n".join(f"{path} is set by {manager}" for path, manager in foreign.items()),
            "Add --force-conflicts to overwrite them.",
        )


def _is_invalid(refusal: ApiError) -> bool:
    """Whether the object itself is wrong, whatever the cluster's policies are."""
    malformed = refusal.status == 400 and "admission webhook" not in str(refusal)
    unfit = refusal.status == 413 or Cause.CLIENT_SIDE_ONLY in refusal.causes
    return malformed or unfit or bool(refused_fields(refusal))


def _is_final(each: Comparison, refusal: ApiError, compared: Sequence[Comparison]) -> bool:
    """Whether the apply would get the same answer, after it has applied the other objects."""
    if _is_invalid(refusal):
        return True
    # A plan may have fewer rights than its deploy, and a webhook that is down may come back.
    if refusal.lacks_permission or refusal.status not in (400, 403, 422):
        return False
    others = [other for other in compared if other.differs and other is not each]
    kinds = (group_kind(other.wanted) for other in others)
    if any(group in _ADMISSION_GROUPS or kind in _ADMISSION_KINDS for group, kind in kinds):
        return False
    if Cause.QUOTA in refusal.causes:  # Helm deletes last, but these may free a share first
        return not any(o.live and o.wanted["kind"] == each.wanted["kind"] for o in others)
    # It may lack its account, or an object that a webhook looks up.
    looks_up = Cause.NO_SERVICE_ACCOUNT in refusal.causes or "admission webhook" in str(refusal)
    return not (looks_up and refusal.status == 403 and any(other.missing for other in others))
