"""Checking a root module for drift, with a plan that is never applied."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any

from dunnage.definition.placeholders import holds_placeholder
from dunnage.kinds.terraform.run.ambient_inputs import ambient_change, check_still_passed
from dunnage.kinds.terraform.run.plan import clear_killed_lock, run_plan
from dunnage.kinds.terraform.run.plan_json import PlanFile
from dunnage.kinds.terraform.run.plan_time_files import stamps_in, written_since
from dunnage.kinds.terraform.run.working_dir import WorkingDir, open_root
from dunnage.kinds.terraform.tfstate.file import TerraformState
from dunnage.kinds.terraform.tfstate.in_flight import untracked_in
from dunnage.kinds.terraform.tfstate.migrate import check_not_lost
from dunnage.process.redaction import MASK
from dunnage.protocol.changes import AttributeChange, Change
from dunnage.protocol.steps import Observed, Run
from dunnage.state.drift import Difference, Finding

_AMBIENT = Finding(
    address="(its variables)",
    type="input",
    state="changed",
    reason="the environment or a Secret gives them other values than were applied",
)
OUTPUT = "output"
_INDEX = re.compile(r"\[\d+\]")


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
        findings = _planned_drift(opened)
        written_since(before, opened.workspace)
        known = {each.address for each in findings}
        unrecorded = (e for e in _unrecorded_outputs(opened, state) if e.address not in known)
        return Observed(findings=(*findings, *unrecorded))


def _planned_drift(opened: WorkingDir) -> list[Finding]:
    shown, run = run_plan(opened, destroy=False)[1], opened.run
    if shown is None:
        return []
    findings, ambient = findings_in(opened, shown), ambient_change(opened, shown)
    refreshed = {change.address for change in shown.refreshed(run.redactor)}
    # What changes with no help from the refresh may be `plantimestamp()`, or a data source
    # that never answers the same twice. A second plan, a second later, tells.
    if ambient or any(e.differences and e.address not in refreshed for e in causes(findings)):
        run.stop.sleep(1)
        later = run_plan(opened, destroy=False)[1] or PlanFile({})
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


# Code and inputs are those that were applied, so a planned change has one of these causes:
#
# - The object, a data source or a file changed. The wanted value is known, and it is drift.
# - A function such as `timestamp()`, or a change elsewhere. The wanted value is unknown. That is no
#   drift, unless the refresh also saw someone change that very attribute.
# - A provider that writes "nothing" in two ways, such as null and `{}`. That is none either.
def findings_in(opened: WorkingDir, shown: PlanFile) -> list[Finding]:
    redactor = opened.run.redactor
    outputs = opened.outputs(shown.outputs())
    refreshed = {change.address: change for change in shown.refreshed(redactor)}
    found = [_finding(each, refreshed.get(each.address), shown) for each in shown.changes(redactor)]
    found += (
        Finding(
            address=f"{OUTPUT}.{each.path}",
            type=OUTPUT,
            state="changed",
            differences=(_difference(each).model_copy(update={"path": "value"}),),
        )
        for each in shown.output_changes(outputs, redactor)
        if is_real(each)
    )
    return list(filter(None, found))


def causes(findings: list[Finding]) -> list[Finding]:
    """Beside other findings, outputs only repeat what is reported at its source."""
    return [each for each in findings if each.type != OUTPUT] or findings


def _finding(change: Change, refreshed: Change | None, shown: PlanFile) -> Finding | None:
    about: dict[str, Any] = {"address": change.address, "type": change.type}
    if change.action == "create":
        return Finding(**about, state="missing")
    if change.action == "delete":
        return Finding(**about, state="extra", reason=change.reason)
    if change.action not in ("update", "replace"):
        return None
    differences = tuple(_differences(change, refreshed, shown.configured(change.address)))
    if differences or shown.is_tainted(change.address):
        return Finding(**about, state="changed", differences=differences, reason=change.reason)
    return None


def _differences(
    change: Change, refreshed: Change | None, configured: set[str]
) -> Iterator[Difference]:
    touched = [each for each in (refreshed.attributes if refreshed else ()) if is_real(each)]
    for attribute in change.attributes:
        by_hand = [each for each in touched if overlap(each.path, attribute.path)]
        if attribute.unknown:
            if re.split(r"[.\[]", attribute.path)[0] in configured:
                yield from (_difference(each, reverse=True) for each in by_hand)
        # A replacement starts afresh, so it also resets all that a provider had filled in.
        elif (
            is_real(attribute)
            and (change.action == "update" or attribute.forces_replacement or by_hand)
            and (by_hand or not _only_moved(attribute, change))
        ):
            yield _difference(attribute)


def _difference(attribute: AttributeChange, *, reverse: bool = False) -> Difference:
    """A plan goes from what was found to what is wanted, and a refresh the other way."""
    found, wanted = (attribute.before, attribute.after)[:: -1 if reverse else 1]
    return Difference(
        path=attribute.path, wanted=wanted, found=found, sensitive=attribute.sensitive
    )


def is_real(attribute: AttributeChange) -> bool:
    if attribute.unknown:
        return False
    before, after = _normal(attribute.before), _normal(attribute.after)
    return bool(before != after or MASK in json.dumps(before))


def _normal(value: Any) -> Any:
    if isinstance(value, str) and value.startswith(("{", "[")):
        try:
            return json.loads(value) or None  # a policy that came back in another layout
        except ValueError:
            return value
    return None if value in ("", [], {}) else value


def overlap(one: str, other: str) -> bool:
    short, long = sorted((one, other), key=len)
    return long == short or long.startswith((f"{short}.", f"{short}["))


def _only_moved(attribute: AttributeChange, change: Change) -> bool:
    """A plan lists the unknown members of a set last, which shifts the others."""
    collection, indexed, _ = attribute.path.partition("[")
    members = [each for each in change.attributes if each.path.startswith(f"{collection}[")]
    if not indexed or not any(each.unknown for each in members):
        return False
    field = _INDEX.sub("[]", attribute.path)
    return any(
        each.path != attribute.path
        and _INDEX.sub("[]", each.path) == field
        and each.before == attribute.after
        for each in members
    )
