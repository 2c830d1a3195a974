"""Helpers for the kinds that plan their own drift fixes."""

from __future__ import annotations

from collections.abc import Iterable

from dunnage.protocol.changes import Action, AttributeChange, Change
from dunnage.protocol.steps import Planned, Run
from dunnage.state.drift import Finding, unless_ignored

_FIX_ARTIFACT = b"correction"


def unignored(run: Run, finding: Finding | None) -> Finding | None:
    return finding and unless_ignored(finding, run.step.desired.ignore_drift)


def change_undoing(finding: Finding, action: Action, reason: str = "") -> Change:
    attributes = tuple(
        AttributeChange(path=d.path, before=d.found, after=d.wanted, sensitive=d.sensitive)
        for d in finding.differences
    )
    if managers := sorted({each.manager for each in finding.differences if each.manager}):
        reason = reason or f"it was changed by {', '.join(managers)}"
    return Change(
        address=finding.address,
        type=finding.type,
        action=action,
        attributes=attributes,
        reason=reason or finding.reason,
    )


def fix_plan(run: Run, changes: Iterable[Change]) -> Planned:
    return Planned(plan=run.node_plan(changes), artifact=_FIX_ARTIFACT)


def is_fix(run: Run) -> bool:
    return run.step.planned is not None and run.step.planned.artifact == _FIX_ARTIFACT
