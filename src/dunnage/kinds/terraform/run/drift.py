"""Checking a root module for drift, with a plan that is never applied."""

from __future__ import annotations

from collections.abc import Iterator

from dunnage.definition.placeholders import holds_placeholder
from dunnage.kinds.terraform.run.ambient_inputs import ambient_change, check_still_passed
from dunnage.kinds.terraform.run.drift_findings import OUTPUT, causes, findings_in, is_real, overlap
from dunnage.kinds.terraform.run.plan import clear_killed_lock, run_plan
from dunnage.kinds.terraform.run.plan_json import PlanFile
from dunnage.kinds.terraform.run.plan_time_files import stamps_in, written_since
from dunnage.kinds.terraform.run.working_dir import WorkingDir, open_root
from dunnage.kinds.terraform.tfstate.file import TerraformState
from dunnage.kinds.terraform.tfstate.migrate import check_not_lost
from dunnage.kinds.terraform.tfstate.untracked import untracked_in
from dunnage.protocol.steps import Observed, Run
from dunnage.state.drift import Difference, Finding

_AMBIENT = Finding(
    address="(its variables)",
    type="input",
    state="changed",
    reason="the environment or a Secret gives them other values than were applied",
)


def observe_root(run: Run, opener: type[WorkingDir] = WorkingDir) -> Observed:
    with open_root(run, opener) as opened:
        opened.guard_targets()
        opened.initialise()
        state = opened.read_state()
        if run.step.previous and run.step.previous.status != "deployed":
            clear_killed_lock(opened, destroy=False)  # or an import would fail on it
            return Observed(untracked=untracked_in(opened, state))
        check_not_lost(opened, state)
        before = stamps_in(opened.workspace)
        _, shown, failed_checks, _ = run_plan(opened, destroy=False)
        findings = _planned_drift(opened, shown) if shown else []
        written_since(before, opened.workspace)
        known = {each.address for each in findings}
        unrecorded = (e for e in _unrecorded_outputs(opened, state) if e.address not in known)
        return Observed(findings=(*findings, *unrecorded), failed_checks=failed_checks)


def _planned_drift(opened: WorkingDir, shown: PlanFile) -> list[Finding]:
    run = opened.run
    findings, ambient = findings_in(opened, shown), ambient_change(opened, shown)
    refreshed = {change.address for change in shown.refreshed(run.redactor)}
    # What changes with no help from the refresh may be `plantimestamp()`, or a data source
    # that never answers the same twice. A second plan, a second later, tells.
    if ambient or any(e.differences and e.address not in refreshed for e in causes(findings)):
        run.stop.sleep(1)
        later = run_plan(opened, destroy=False).shown or PlanFile({})
        again = {each.address: each for each in findings_in(opened, later)}
        steady = (_steady(each, again.get(each.address), shown, later) for each in findings)
        findings = list(filter(None, steady))
        if ambient and ambient == ambient_change(opened, later):
            check_still_passed(opened)
            return [*causes(findings), _AMBIENT]
    return causes(findings)


def _unrecorded_outputs(opened: WorkingDir, state: TerraformState | None) -> Iterator[Finding]:
    """After an apply outside dunnage, other components still have the outputs of the record."""
    recorded = opened.run.step.previous.outputs if opened.run.step.previous else {}
    for name, output in opened.outputs(state.outputs()).items() if state else ():
        was = recorded.get(name)
        if holds_placeholder(was):  # only the state has its value
            continue
        if was and was.value != output.value:
            reason = "the state has another value than dunnage recorded and passed on"
            yield Finding(address=f"{OUTPUT}.{name}", type=OUTPUT, state="changed", reason=reason)


def _steady(first: Finding, second: Finding | None, *plans: PlanFile) -> Finding | None:
    if not first.differences:
        return first

    def is_steady(difference: Difference) -> bool:
        if second is None or difference not in second.differences:
            return False
        if not difference.sensitive:
            return True
        # Masks are all alike, so it takes the values behind them.
        one, other = (
            [e for e in plan.in_the_clear(first.address) if overlap(e.path, difference.path)]
            for plan in plans
        )
        return not one or any(each in other and (each.unknown or is_real(each)) for each in one)

    differences = tuple(filter(is_steady, first.differences))
    return first.model_copy(update={"differences": differences}) if differences else None
