"""Which value each of a root module's variables gets."""

from __future__ import annotations

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from dunnage.definition.placeholders import holds_placeholder
from dunnage.definition.variables import unset_variable
from dunnage.errors import DunnageError, Problem
from dunnage.kinds.terraform.packed import VARIABLE_TOKEN
from dunnage.kinds.terraform.run.root import Root, parse_structure
from dunnage.process.redaction import MASK


def input_values(root: Root, environment: Mapping[str, str]) -> dict[str, Any]:
    """The values for the variable file that the engine reads last.

    A Zarf variable ranks below tfvars and `TF_VAR_`, so it goes in only where those are silent.
    That keeps it out of the environment, which has a size limit and which children inherit.
    """
    values = {}
    for name in root.packed.variables:
        variable = root.desired.variables.get(name.upper())
        if name in root.desired.inputs:
            values[name] = _typed(root, name, root.desired.inputs[name])
        elif variable is None or _is_set_elsewhere(root, name, environment):
            continue
        # Zarf's way to say "no value" is empty text, which is no number, list or map.
        elif variable.value or root.packed.variables[name].type in ("string", "any"):
            values[name] = _typed(root, name, variable.value)
    return values


def input_lines(values: Mapping[str, Any]) -> bytes:
    """One variable to a line from the second on, so that a diagnostic's line names its variable."""
    lines = (f"{json.dumps(name)}: {json.dumps(value)}" for name, value in values.items())
    return ("{\n" + ",\n".join(lines) + "\n}\n").encode()


def check_inputs(root: Root, ambient: Mapping[str, str]) -> list[Problem]:
    environment = root.environment(ambient)
    given = input_values(root, environment)
    problems = [
        _missing(root, name, ambient)
        for name, variable in root.packed.variables.items()
        if variable.required and name not in given
        if not _is_set_elsewhere(root, name, environment)
    ]
    for token, location in root.packed.tokens.items():
        if token in root.token_values:
            continue
        if token.startswith(VARIABLE_TOKEN):
            problems.append(unset_variable(token.removeprefix(VARIABLE_TOKEN), location))
        else:
            summary = f"there is no constant {token.removeprefix('ZARF_CONST_')}"
            problems.append(Problem(summary, "", "Add it to the definition.", location))
    return problems


def _is_set_elsewhere(root: Root, name: str, environment: Mapping[str, str]) -> bool:
    return name in root.packed.assigned or f"TF_VAR_{name}" in environment


def _missing(root: Root, name: str, ambient: Mapping[str, str]) -> Problem:
    detail = ""
    remedy = f"Add '{name}' to the component's inputs, or pass `--set {name.upper()}=…`."
    if f"TF_VAR_{name}" in ambient:
        detail = f"TF_VAR_{name} is set in this shell, and is withheld from the engine."
        remedy += f" To use the shell's, pass `--pass-env TF_VAR_{name}`."
    location = root.packed.variables[name].location
    return Problem(f"the required variable '{name}' has no value", detail, remedy, location)


def _typed(root: Root, name: str, value: Any) -> Any:
    """The engine turns text into a number or a boolean by itself, but not into a structure."""
    if isinstance(value, float) and root.packed.variables[name].type == "string":
        return str(value)  # the engine would make "2" of the version 2.0
    if not isinstance(value, str) or not root.takes_structure(name):
        return value
    if value == MASK or holds_placeholder(value):  # `explain` does without ephemeral values
        return value
    with suppress(ValueError):
        return parse_structure(value)
    declared = root.packed.variables[name].type
    example = '{"key": "value"}' if declared.startswith(("map", "object")) else '["a", "b"]'
    raise DunnageError(
        f"the variable '{name}' is a {declared}, and the text given for it is not one",
        remedy=f"Write it as JSON or HCL, such as {example}.",
        location=root.locate(f"inputs.{name}") or root.packed.variables[name].location,
    )
