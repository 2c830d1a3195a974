"""Deciding whether a chart may write an object of its `crds` directory, which others may share.

The release that wrote a CRD last may change it in any way. Any other only adds to it, so that an
older chart never takes versions or fields away from a newer one.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

from dunnage.cluster.documents import Object, unshared
from dunnage.cluster.objects import annotation, list_at, mapping_at
from dunnage.errors import Problem
from dunnage.kinds.helm.crd_schemas import features, pruned_fields
from dunnage.kinds.helm.diff import Comparer, Comparison
from dunnage.kinds.helm.live import LiveObjects, defined_by, owner_of, unless_forbidden
from dunnage.kinds.helm.releases import read_history
from dunnage.protocol.changes import Change
from dunnage.protocol.destroy_rule import some_of
from dunnage.protocol.steps import Run

APPLIED_BY = "dunnage.dev/applied-by"


@dataclass(frozen=True)
class Decision:
    """With no field set, the object is as it should be."""

    write: Comparison | None = None
    note: str = ""
    """Why it is left as it is, though it differs."""
    problem: Problem | None = None


class SharedCrds:
    def __init__(self, run: Run, live: LiveObjects) -> None:
        self._run, self._live, self._release = run, live, str(live.release)
        self._comparer = Comparer(live, run.redactor, server_side=True, in_release=False)

    def decide(self, obj: Object, stored: Object | None) -> Decision:
        """`stored` is the object as this part brought it last time."""
        found, context = self._live.get(obj), self._run.context
        if found is None or self._release in (annotation(found, APPLIED_BY), str(owner_of(found))):
            return self._writing(obj, stored)
        address, owner, applier = self._live.address(obj), owner_of(found), _applier(found)
        ours, theirs = features(obj), features(found)
        lacking, surplus = sorted(ours - theirs), sorted(theirs - ours)
        if not (lacking or context.take_ownership) and (surplus or owner or applier):
            return Decision(
                note=_left(address, f"it also has {some_of(surplus)}") if surplus else ""
            )
        compared = self._comparer.one(_marked(obj, applier), None)
        if not compared.differs:
            return Decision()
        managers = ", ".join(sorted(set(compared.conflicts.values())))
        whose = f"the release {owner or applier}" if owner or applier else managers
        is_redeploy = self._is_redeploy()
        if surplus:
            # Helm, Zarf and 0.1.0 leave no mark, so only a part that was there before may own it.
            is_contested = bool(whose) or not self._was_deployed()
        else:
            is_contested = bool(owner or (managers and not (is_redeploy and lacking)))
        if not is_contested or context.take_ownership or context.force_conflicts:
            return self._writing(obj, None)
        whose = whose or "an earlier installation"
        if is_redeploy or not lacking:
            return Decision(note=_left(address, f"it differs, and comes from {whose}"))
        detail = f"It lacks {some_of(lacking)}."
        detail += f" The chart's own lacks {some_of(surplus)}." if surplus else ""
        return Decision(
            problem=Problem(
                f"{address} comes from {whose}, and the chart has another version of it",
                detail,
                "Upgrade it where it comes from, or add --force-conflicts to overwrite it.",
            )
        )

    def _writing(self, obj: Object, stored: Object | None) -> Decision:
        earlier = stored and _marked(stored, self._release)
        compared = self._comparer.one(_marked(obj, self._release), earlier)
        return Decision(write=compared if compared.differs else None)

    def _was_deployed(self) -> bool:
        read = partial(read_history, self._live.cluster, self._live.release)
        return bool(unless_forbidden(lambda: read().deployed, self._run.step.previous))

    def _is_redeploy(self) -> bool:
        """Whether the part is deployed from these files already, with the CRD that it found."""
        step = self._run.step
        return bool(step.previous and step.previous.desired.content == step.desired.content)


def value_losses(live: LiveObjects, wanted: Object, current: Object | None) -> list[Change]:
    """Plan the loss of the values that others' objects hold in fields that a CRD drops."""
    if current is None or not features(current) - features(wanted):
        return []
    group, kind = defined_by(current)
    stored = (v["name"] for v in list_at(current, "spec", "versions") if v["storage"])
    read = partial(live.cluster.list, f"{group}/{next(stored)}", kind)
    lost = [
        f"{path} of {live.address(each)}"
        for each in unless_forbidden(read, [])
        if owner_of(each) != live.release
        for path in pruned_fields(each, current, wanted)
    ]
    reason = f"the CRD drops fields that hold values: {some_of(lost)}"
    loss = Change(
        address=f"{live.address(wanted)}/fields",
        type=wanted["kind"],
        action="delete",
        reason=reason,
        holds_data=True,
    )
    return [loss] if lost else []


def is_outgrown(obj: Object, found: Object | None) -> bool:
    """Whether another release has written the CRD, with all that this one has."""
    if found is None or _applier(found) in ("", _applier(obj)):
        return False
    return features(obj) < features(found)


def _applier(obj: Object) -> str:
    return str(annotation(obj, APPLIED_BY) or "")


def _marked(obj: Object, release: str) -> Object:
    copy: Object = unshared(obj)
    if release:
        mapping_at(copy, "metadata", "annotations")[APPLIED_BY] = release
    return copy


def _left(address: str, reason: str) -> str:
    return f"{address} is left as it is: {reason}. --take-ownership applies the chart's own."
