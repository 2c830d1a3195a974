"""Keeping ephemeral values out of the variables and values that actions set."""

from __future__ import annotations

from typing import Any

from dunnage.definition.consumed_outputs import part_at
from dunnage.definition.placeholders import Placeholder, holds_placeholder, placeholders_in
from dunnage.definition.values import merge_values
from dunnage.deployment.ephemeral.trace import Traced, as_variable
from dunnage.deployment.ephemeral.values import EphemeralValues
from dunnage.packager.request import leaves_of
from dunnage.process.redaction import Redactor
from dunnage.protocol.steps import Applied
from dunnage.state.leaves import from_leaves
from dunnage.state.records import NodeRecord


def concealed_settings(
    known: EphemeralValues, record: NodeRecord, applied: Applied
) -> dict[str, Any]:
    """The fields of `applied` with placeholders for what feeds or repeats an ephemeral value."""
    traced = known.set_by.get(record.slot, Traced())
    given = filter(known.is_at_hand, placeholders_in(record.desired))
    repeated = Redactor(each for each in map(known.value_of, given) if each in known.masks)
    variables, values = dict(applied.variables), {}
    for name, each in applied.variables.items():
        was = holds_placeholder(record.variables.get(name))
        is_ephemeral = name in traced.variables or was or repeated.reveals(each.value)
        if is_ephemeral and not holds_placeholder(each.value):
            key, feeds = (record.slot, name), traced.variables.get(name, "")
            placeholder = Placeholder("variable", key, name, feeds, is_file=bool(each.path))
            known.replace(placeholder, each.path or each.value)
            variables[name] = each.model_copy(update={"value": str(placeholder), "path": None})
    for path, value in leaves_of(applied.values):
        was = holds_placeholder(part_at(record.values, path, None))
        is_ephemeral = traced.covers_value(path) or was or repeated.reveals(value)
        if is_ephemeral and not holds_placeholder(value):
            feeds = traced.values.get(path, "")
            name = as_variable(feeds or "_".join(path))
            placeholder = Placeholder("variable", (record.slot, "values", *path), name, feeds)
            known.replace(placeholder, value)
            values[path] = str(placeholder)
    concealed = merge_values(applied.values, from_leaves(values.items()))
    return {"variables": variables, "values": concealed}
