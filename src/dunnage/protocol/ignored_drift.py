"""Stopping a fix that redeploys a part, if that would reset what `ignoreDrift` covers.

A fix redeploys the parts whose inputs it has changed, and a deploy sets ignored fields too.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from dunnage.definition.blocks import IgnoredDrift
from dunnage.errors import DunnageError
from dunnage.protocol.changes import Change
from dunnage.protocol.steps import Observed, Planned, Run
from dunnage.state.drift import Finding, ignores


def check_ignored_drift(run: Run, planned: Planned, observe: Callable[[Run], Observed]) -> None:
    """Refuse a fix's redeploy if it writes an ignored field that someone has changed."""
    step, rules = run.step, run.step.desired.ignore_drift
    if not (step.fixing and rules and step.previous and planned.plan.changes):
        return
    deployed = step.previous.desired.model_copy(update={"ignore_drift": ()})
    found = observe(replace(run, step=step.model_copy(update={"desired": deployed})))
    if reset := list(resets(found.findings, planned.plan.changes, rules)):
        raise DunnageError(
            "redeploying it with its new inputs would reset fields that ignoreDrift covers",
            detail="\n".join(reset),
            remedy="Deploy the package to reset them, or put them back by hand and fix it again.",
        )


def resets(
    drift: Iterable[Finding], changes: Iterable[Change], rules: Sequence[IgnoredDrift]
) -> Iterator[str]:
    """Yield each piece of ignored drift that one of the changes would undo."""
    writing = {e.address: e for e in changes if e.action in ("create", "update", "replace")}
    for finding in drift:
        if (change := writing.get(finding.address)) is None:
            continue
        if finding.state == "missing" and ignores(rules, finding.address):
            yield finding.address
        for path in (
            e.path for e in finding.differences if ignores(rules, finding.address, e.path)
        ):
            if change.action == "replace" or any(_overlap(path, a.path) for a in change.attributes):
                yield f"{finding.address}: {path}"


def _overlap(one: str, other: str) -> bool:
    shorter, longer = sorted((one, other), key=len)
    return longer == shorter or longer.startswith((f"{shorter}.", f"{shorter}["))
