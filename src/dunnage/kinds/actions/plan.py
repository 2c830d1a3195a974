"""Listing the actions that a step will run. What they will do, no plan can tell."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from dunnage.definition.resolve import NotKnownYet
from dunnage.kinds.actions.settings import LocatedAction
from dunnage.protocol.changes import AttributeChange, Change
from dunnage.protocol.steps import Planned, Run
from dunnage.protocol.value_uses import ValueUse
from dunnage.state.records import digest_of
from dunnage.templating.templater import Templater
from dunnage.templating.uses import values_in_template


def change_of(listed: LocatedAction) -> Change:
    """An action as a plan shows it: as written, so with no variable's value."""
    action, command = listed.action, listed.action.cmd.strip()
    shown = {"cmd": command} if command and command != action.label else {}
    if action.ssh:
        shown["ssh.host"] = action.ssh.host
    for index, each in enumerate(action.upload):
        shown[f"upload[{index}]"] = f"{each.source} to {each.target}"
    return Change(
        address=listed.address,
        type="wait" if action.wait else "action",
        action="run",
        reason=action.label,
        attributes=tuple(AttributeChange(path=path, after=text) for path, text in shown.items()),
    )


def plan_actions(run: Run, listed: Sequence[LocatedAction], deferred: str | None = None) -> Planned:
    plan = run.node_plan(map(change_of, listed), deferred=deferred)
    effect = digest_of([each.model_dump(mode="json") for each in listed])
    if run.step.verb == "plan-destroy" and any(each.ssh for each in listed):
        from dunnage.protocol.ssh import remembered_keys

        return Planned(plan=plan, effect=effect, facts=remembered_keys(run))
    return Planned(plan=plan, effect=effect)


def plan_preflight(run: Run, listed: Sequence[LocatedAction]) -> Planned:
    try:
        for each in listed:
            _require_known(run, each)
    except NotKnownYet as reason:
        return plan_actions(run, listed, deferred=str(reason))
    return plan_actions(run, listed)


def values_used(
    listed: Sequence[LocatedAction], *, after_failure: bool = False
) -> Iterator[ValueUse]:
    for each in listed:
        for text in each.action.texts().values() if each.action.template else ():
            for use in values_in_template(text, each.address):
                yield replace(use, use="on-failure") if after_failure else use
        for wanted in each.action.set_values:
            yield ValueUse(tuple(filter(None, wanted.key.split("."))), "sets", each.address)


def templates_of(listed: Sequence[LocatedAction]) -> Iterator[tuple[str, str]]:
    for each in listed:
        for key, text in each.action.texts().items() if each.action.template else ():
            yield f"{each.address}.{'wait.' * bool(each.action.wait)}{key}", text


def _require_known(run: Run, listed: LocatedAction) -> None:
    text = "\n".join(listed.action.texts().values())
    for name, reason in run.step.unknown.items():
        if re.search(rf"\b(?:ZARF_VAR_{re.escape(name)}|TF_VAR_{re.escape(name.lower())})\b", text):
            raise NotKnownYet(reason)
    if listed.action.template:
        Templater(run).require_known(text)
