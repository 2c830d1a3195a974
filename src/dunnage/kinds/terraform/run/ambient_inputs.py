"""Noticing that the environment or a Secret now gives a root module's variables other values.

No record holds those values. So a plan that changes something records one digest of them, as the
engine worked them out.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from dunnage.errors import DunnageError
from dunnage.kinds.terraform.run.inputs import input_values
from dunnage.kinds.terraform.run.plan_json import PlanFile
from dunnage.kinds.terraform.run.root import Root
from dunnage.kinds.terraform.run.working_dir import WorkingDir
from dunnage.process.environment import is_connection_setting, passed_on
from dunnage.state.digests import input_digest
from dunnage.state.records import NodeRecord, masked

_FACT = "ambient inputs"


def ambient_facts(opened: WorkingDir, shown: PlanFile) -> dict[str, Any]:
    root = opened.root
    if not (
        root.settings.pass_env or root.desired.pass_env or root.references or _recorded(opened)
    ):
        return {}
    fact = {"code": _code(opened), "names": _names(opened), "digest": _digest(opened, shown)}
    return {_FACT: fact}


def takes_ambient_inputs(root: Root, record: NodeRecord, ambient: Mapping[str, str]) -> bool:
    """Whether the shell or a Secret gives it more than connection settings, now or at deploy."""
    passed = passed_on(ambient, (*root.settings.pass_env, *root.desired.pass_env))
    recorded = record.facts.get(_FACT, {}).get("names", ())
    return not all(map(is_connection_setting, (*passed, *root.references, *recorded)))


def ambient_change(opened: WorkingDir, shown: PlanFile) -> str | None:
    """A new digest, if the variables of this plan are not those that were applied."""
    fact = _recorded(opened)
    if not fact or fact["code"] != _code(opened):
        return None
    digest = _digest(opened, shown)
    return digest if digest != fact["digest"] else None


def check_still_passed(opened: WorkingDir) -> None:
    """Refuse if a variable is no longer passed, since a drift fix would apply its default."""
    if absent := sorted({*_recorded(opened)["names"]} - {*_names(opened)}):
        raise DunnageError(
            f"it was deployed with {', '.join(absent)} in the environment, which this run lacks",
            detail="Its variables have other values here, so drift cannot be told from that.",
            remedy="Set what is missing, and run the same command again. Or deploy without it.",
        )


def check_none_omitted(opened: WorkingDir) -> None:
    """Refuse a plan with changes if a `TF_VAR_` of the last deploy is missing from this shell."""
    root, step = opened.root, opened.run.step
    if step.verb != "plan" or step.reset_inputs:
        return
    unset = {f"TF_VAR_{name}" for name in root.packed.variables.keys() - root.desired.inputs.keys()}
    unset -= {f"TF_VAR_{name}" for name in root.packed.assigned} | opened.engine.env.keys()
    if omitted := sorted(unset.intersection(_recorded(opened).get("names", ()))):
        raise DunnageError(
            f"the last deploy had {', '.join(omitted)} in its environment, and this one has not",
            remedy="Set and pass that again, or go on without it with --reset-inputs.",
        )


def _recorded(opened: WorkingDir) -> dict[str, Any]:
    previous = opened.run.step.previous
    return dict(previous.facts.get(_FACT, {})) if previous else {}


def _names(opened: WorkingDir) -> list[str]:
    root = opened.root
    passed = passed_on(opened.run.ambient, (*root.settings.pass_env, *root.desired.pass_env))
    return sorted(passed)


def _code(opened: WorkingDir) -> str:
    """A later deploy that changes no resource records no digest, and outdates the earlier one."""
    desired = opened.root.desired
    upstream = {name: masked(outputs) for name, outputs in desired.upstream.items()}
    given = [opened.workspace.key, _given(opened), desired.settings, upstream]
    return input_digest(given, opened.run.step.slot, secret=bool(desired.secrets))


def _digest(opened: WorkingDir, shown: PlanFile) -> str:
    given = _given(opened)
    values = {name: value for name, value in shown.variables.items() if name not in given}
    return input_digest(values, opened.run.step.slot, secret=True)


def _given(opened: WorkingDir) -> list[str]:
    """The variables whose values come from the record."""
    return sorted(input_values(opened.root, opened.engine.env))
