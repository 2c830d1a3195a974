"""Stopping a fix that would reset what `ignoreDrift` covers. An engine applies a plan whole."""

from __future__ import annotations

from collections.abc import Iterator

from dunnage.errors import DunnageError
from dunnage.kinds.terraform.run.drift_findings import OUTPUT, findings_in
from dunnage.kinds.terraform.run.plan_json import PlanFile
from dunnage.kinds.terraform.run.working_dir import WorkingDir
from dunnage.state.ignore_drift import ignores


def check_ignored_stays(opened: WorkingDir, shown: PlanFile) -> None:
    if opened.root.desired.ignore_drift and (reset := list(_reset_by(opened, shown))):
        raise DunnageError(
            "the fix would also reset what ignoreDrift covers, so it was not applied",
            detail="\n".join(reset),
            remedy="To keep these as they are, put them in the resource's `lifecycle { "
            "ignore_changes }`. To reset them with the rest, deploy the package again.",
        )


def _reset_by(opened: WorkingDir, shown: PlanFile) -> Iterator[str]:
    rules = opened.root.desired.ignore_drift
    refreshed = {change.address for change in shown.refreshed(opened.run.redactor)}
    for finding in findings_in(opened, shown):
        # A redeploy has new inputs, which may rightly change an ignored resource.
        has_drifted = opened.run.step.verb == "plan-fix" or finding.address in refreshed
        if finding.type == OUTPUT or not has_drifted:
            continue
        paths = [e.path for e in finding.differences if ignores(rules, finding.address, e.path)]
        yield from (f"{finding.address}: {path}" for path in paths)
        if not paths and ignores(rules, finding.address):
            yield f"{finding.address} ({finding.state})"
