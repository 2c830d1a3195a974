"""The `effect` of a part that does nothing but what its plan lists."""

from __future__ import annotations

from dunnage.protocol.changes import NodePlan
from dunnage.state.records import digest_of


def effect_of(plan: NodePlan) -> str:
    """Hash the plan. Saved plans hold this hash, so fields that 0.1.0 lacked are left out."""
    of_changes = {"__all__": {"holds_data", "stateless", "contains"}}
    return digest_of(
        plan.model_dump(mode="json", exclude={"failed_checks": True, "changes": of_changes})
    )
