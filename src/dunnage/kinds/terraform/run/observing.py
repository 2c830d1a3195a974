"""Telling drift from the changes that a root would plan anyway.

Code and inputs are those that were applied, so a planned change has one of these causes:

- The object, a data source or a file changed. The wanted value is known, and it is drift.
- A function such as `timestamp()`, or a change elsewhere. The wanted value is unknown. That is no
  drift, unless the refresh also saw someone change that very attribute.
- A provider that writes "nothing" in two ways, such as null and `{}`. That is none either.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any

from dunnage.kinds.changes import AttributeChange, Change
from dunnage.kinds.steps import Observed, Run
from dunnage.kinds.terraform.run.moving import check_not_lost
from dunnage.kinds.terraform.run.opening import OpenRoot, open_root
from dunnage.kinds.terraform.run.planfile import PlanFile
from dunnage.kinds.terraform.run.planning import run_plan
from dunnage.process.redaction import MASK
from dunnage.state.findings import Difference, Finding

_OUTPUT = "output"


def observe_root(run: Run) -> Observed:
    with open_root(run) as opened:
        opened.initialise()
        check_not_lost(opened, opened.read_state())
        findings, refreshed = _look(opened)
        # What changes with no help from the refresh may be `plantimestamp()`, or a data source
        # that never answers the same twice. A second plan, a second later, tells.
        if any(each.differences and each.address not in refreshed for each in findings):
            run.stop.sleep(1)
            again = {each.address: each for each in _look(opened)[0]}
            steady = (_steady(each, again.get(each.address)) for each in findings)
            findings = list(filter(None, steady))
        return Observed(findings=tuple(findings))


def _look(opened: OpenRoot) -> tuple[list[Finding], set[str]]:
    _, shown = run_plan(opened, destroy=False)
    if shown is None:
        return [], set()
    redactor = opened.run.redactor
    outputs = opened.outputs(shown.outputs())
    refreshed = {change.address: change for change in shown.refreshed(redactor)}
    found = [_finding(each, refreshed.get(each.address), shown) for each in shown.changes(redactor)]
    findings = list(filter(None, found))
    if not findings:  # otherwise outputs only repeat what is reported at its source
        changed = [each for each in shown.output_changes(outputs, redactor) if _is_real(each)]
        findings = [
            Finding(
                address=f"{_OUTPUT}.{each.path}",
                type=_OUTPUT,
                state="changed",
                differences=(_difference(each).model_copy(update={"path": "value"}),),
            )
            for each in changed
        ]
    return findings, set(refreshed)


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
    touched = [each for each in (refreshed.attributes if refreshed else ()) if _is_real(each)]
    for attribute in change.attributes:
        by_hand = [each for each in touched if _overlap(each.path, attribute.path)]
        if attribute.unknown:
            if re.split(r"[.\[]", attribute.path)[0] in configured:
                yield from (_difference(each, reverse=True) for each in by_hand)
        # A replacement starts afresh, so it also resets all that a provider had filled in.
        elif _is_real(attribute) and (
            change.action == "update" or attribute.forces_replacement or by_hand
        ):
            yield _difference(attribute)


def _difference(attribute: AttributeChange, *, reverse: bool = False) -> Difference:
    """A plan goes from what was found to what is wanted, and a refresh the other way."""
    found, wanted = (attribute.before, attribute.after)[:: -1 if reverse else 1]
    return Difference(
        path=attribute.path, wanted=wanted, found=found, sensitive=attribute.sensitive
    )


def _is_real(attribute: AttributeChange) -> bool:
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


def _overlap(one: str, other: str) -> bool:
    short, long = sorted((one, other), key=len)
    return long == short or long.startswith((f"{short}.", f"{short}["))


def _steady(first: Finding, second: Finding | None) -> Finding | None:
    if not first.differences:
        return first
    differences = tuple(each for each in first.differences if second and each in second.differences)
    return first.model_copy(update={"differences": differences}) if differences else None
