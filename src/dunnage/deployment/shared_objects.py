"""Keeping what a removal would delete together with objects that are not its own."""

from __future__ import annotations

from collections.abc import Mapping

from dunnage.protocol.changes import Change
from dunnage.protocol.destroy_rule import some_of
from dunnage.protocol.steps import Planned


def keep_shared(removals: Mapping[str, Planned]) -> dict[str, Planned]:
    """Forget, instead of deleting, what `contains` something that the removal does not list.

    Only the whole removal can tell: a CRD's objects often belong to another of its nodes.
    """
    listed = {c.address for each in removals.values() for c in each.plan.changes if c.destroys}

    def decided(change: Change) -> Change:
        others = [each for each in change.contains if each not in listed]
        if not (change.destroys and others):
            return change
        reason = f"it is kept, because it holds {some_of(others)}, which this removal does not own"
        return Change(address=change.address, type=change.type, action="forget", reason=reason)

    result = {}
    for slot, planned in removals.items():
        changes = tuple(map(decided, planned.plan.changes))
        plan = planned.plan.model_copy(update={"changes": changes})
        result[slot] = planned.model_copy(update={"plan": plan})
    # What is kept may lie in a namespace that was to go.
    return result if result == removals else keep_shared(result)
