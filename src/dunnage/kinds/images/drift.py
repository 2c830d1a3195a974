"""The images that the cluster's registry lacks, or holds with another digest."""

from __future__ import annotations

from dunnage.kinds.images.plan import plan_images
from dunnage.kinds.shared.drift_fix import fix_plan, unignored
from dunnage.protocol.changes import Change
from dunnage.protocol.steps import Observed, Planned, Run
from dunnage.state.drift import Difference, Finding


def observe_images(run: Run) -> Observed:
    return Observed(findings=tuple(map(_finding, plan_images(run).plan.changes)))


def plan_fix(run: Run) -> Planned:
    pushes = plan_images(run).plan.changes
    return fix_plan(run, (each for each in pushes if unignored(run, _finding(each))))


def _finding(push: Change) -> Finding:
    differences = tuple(
        Difference(path=each.path, wanted=each.after, found=each.before)
        for each in push.attributes
        if each.before
    )
    return Finding(
        address=push.address,
        type=push.type,
        state="missing" if push.action in ("push", "create") and not differences else "changed",
        differences=differences,
        reason=push.reason,
    )
