"""The variables and values that an action sets from its output."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dunnage import disk, limits
from dunnage.actions.settings import Action, SetValue, SetVariable
from dunnage.definition.value_types import without_loss
from dunnage.definition.values import merge_values, parse_values
from dunnage.definition.variables import VariableValue, compile_pattern
from dunnage.errors import DunnageError


@dataclass
class Results:
    variables: dict[str, VariableValue] = field(default_factory=dict)
    values: dict[str, Any] = field(default_factory=dict)

    def add(self, later: Results) -> None:
        self.variables |= later.variables
        self.values = merge_values(self.values, later.values)


def results_of(action: Action, output: str, folder: Path, warn: Callable[[str], None]) -> Results:
    results = Results({v.name: _variable(v, output, folder, warn) for v in action.set_variables})
    for each in action.set_values:
        results.add(Results(values=_values(each, output)))
    return results


def _variable(
    wanted: SetVariable, output: str, folder: Path, warn: Callable[[str], None]
) -> VariableValue:
    if wanted.pattern and not compile_pattern(wanted.pattern).search(output):
        raise DunnageError(f"its output does not match {wanted.name}'s pattern {wanted.pattern}")
    value, path = output, None
    if wanted.type == "file" and output:
        value, path = "", str(folder / output)
        try:
            if os.path.lexists(path):  # or else a later part may write it
                value = disk.read_text(Path(path), shown_as="its file")
        except DunnageError as error:  # a later command may still have a use for the path
            warn(f"{wanted.name} is empty in templates: {error.problems[0].summary}")
    return VariableValue(
        value=value, sensitive=wanted.sensitive, auto_indent=wanted.auto_indent, path=path
    )


def _values(wanted: SetValue, output: str) -> dict[str, Any]:
    value: Any = output
    try:
        if wanted.type == "json":
            value = limits.load_json(output, "the output", limits.MAX_DEPTH)
        elif wanted.type == "yaml":
            documents = parse_values(output, "the output")
            if documents[1:]:
                raise ValueError("it holds several documents")
            value = without_loss(documents[0].data) if documents else None
    except (ValueError, DunnageError) as error:
        cause = error.problems[0].summary if isinstance(error, DunnageError) else error
        raise DunnageError(
            f"its output is not the {wanted.type.upper()} that {wanted.key} needs: {cause}"
        ) from error
    for key in reversed([key for key in wanted.key.split(".") if key]):
        value = {key: value}
    limits.check_depth(value, "its output")
    if not isinstance(value, dict):
        raise DunnageError("its output is not a mapping, so it cannot be merged into the key '.'")
    return value
