"""Telling drift from the changes that a root module would plan anyway.

Code and inputs are those that were applied, so a planned change has one of these causes:

- The object, a data source or a file changed. The wanted value is known, and it is drift.
- A function such as `timestamp()`, or a change elsewhere. The wanted value is unknown. That is no
  drift, unless the refresh also saw someone change that very attribute.
- A provider that writes "nothing" in two ways, such as null and `{}`. That is none either.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from dunnage.kinds.terraform.run.plan_json import PlanFile
from dunnage.kinds.terraform.run.working_dir import WorkingDir
from dunnage.process.redaction import MASK
from dunnage.protocol.changes import AttributeChange, Change
from dunnage.state.drift import Difference, Finding

OUTPUT = "output"
_INDEX = re.compile(r"\[\d+\]")


def findings_in(opened: WorkingDir, shown: PlanFile) -> list[Finding]:
    redactor = opened.run.redactor
    outputs = opened.outputs(shown.outputs())
    refreshed = {change.address: change for change in shown.refreshed(redactor)}
    changes = _as_replacements(shown.changes(redactor))
    found = [_finding(each, refreshed.get(each.address), shown) for each in changes]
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


def _as_replacements(changes: Sequence[Change]) -> Iterator[Change]:
    """What is forgotten and then created has changed, and is not missing."""
    forgotten = {each.address for each in changes if each.action == "forget"}
    for each in changes:
        replaces = each.action == "create" and each.address in forgotten
        yield each.model_copy(update={"action": "replace"}) if replaces else each


def _finding(change: Change, refreshed: Change | None, shown: PlanFile) -> Finding | None:
    about: dict[str, Any] = {"address": change.address, "type": change.type}
    if change.action == "create":
        return Finding(**about, state="missing")
    if change.action == "delete":
        return Finding(**about, state="extra", reason=change.reason)
    if change.action == "unknown":
        return Finding(**about, state="changed", reason=change.reason)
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
