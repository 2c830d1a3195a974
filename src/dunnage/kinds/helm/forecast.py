"""Stand-ins for variables that are not known yet, so that a deferred release can be rendered.

That render is never applied. It only shows, before the first change, which data the release is
going to delete.
"""

from __future__ import annotations

from dataclasses import replace

from dunnage.definition.values import merge_values
from dunnage.definition.variables import VariableValue
from dunnage.protocol.steps import Run

PLACEHOLDER = "not-known-yet"


def with_stand_ins(run: Run) -> Run:
    """Give each unknown variable the value that the last deploy used, or else a placeholder."""
    step = run.step
    desired = step.desired
    last = step.previous.desired if step.previous else desired
    placeholder = VariableValue(value=PLACEHOLDER)
    stand_ins = {name: last.variables.get(name, placeholder) for name in step.unknown}
    run.redactor.add([each.value for each in stand_ins.values() if each.sensitive])
    values = merge_values(last.values, desired.values) if step.unknown_values else desired.values
    known = {"variables": desired.variables | stand_ins, "values": values}
    update = {"desired": desired.model_copy(update=known), "unknown": {}, "unknown_values": None}
    return replace(run, step=step.model_copy(update=update))
