"""What a root module's kind tells the lifecycle about values that must not be stored."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from dunnage.errors import Location
from dunnage.kinds.terraform.ephemeral import EphemeralInputs
from dunnage.kinds.terraform.packed import PackedRoot


def with_ephemeral(data: Mapping[str, Any], root: PackedRoot, found: EphemeralInputs) -> Any:
    """The packed data for a record. A variable that is declared on one line shows its default."""
    if found == EphemeralInputs():
        return {key: value for key, value in data.items() if key != "ephemeral"}
    variables = dict(data["variables"])
    for name in found.input_names() & root.variables.keys():
        variable = root.variables[name]
        place = Location(variable.location.file, variable.location.line)
        variables[name] = variable.model_copy(update={"location": place}).model_dump(mode="json")
    return {**data, "variables": variables, "ephemeral": found.model_dump(mode="json")}
