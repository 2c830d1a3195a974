"""Zarf's variables and constants, and the values that one deploy gives them."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from dunnage import disk, host
from dunnage.definition.placeholders import as_placeholder, holds_placeholder
from dunnage.errors import DunnageError, Location, Problem, raise_errors
from dunnage.frozen import Frozen

if TYPE_CHECKING:
    from dunnage.definition.definition import Definition
    from dunnage.definition.models import Variable

Ask = Callable[["Variable"], str | None]
"""Asks a person for a variable's value. None leaves it to its default."""

_POSIX_CLASSES = {
    "alnum": "0-9A-Za-z",
    "alpha": "A-Za-z",
    "blank": r" \t",
    "digit": "0-9",
    "graph": "!-~",
    "lower": "a-z",
    "print": " -~",
    "punct": r"!-/:-@\[-`{-~",
    "space": r"\s",
    "upper": "A-Z",
    "word": r"\w",
    "xdigit": "0-9A-Fa-f",
}


class VariableValue(Frozen):
    value: str
    sensitive: bool = False
    auto_indent: bool = False
    path: str | None = None
    """For `type: file`, the file that `value` was read from. An earlier part may yet write it."""


def compile_pattern(pattern: str) -> re.Pattern[str]:
    """Patterns are written for Go, whose named classes and `\\z` Python spells otherwise."""
    pattern = re.sub(r"\[:(\w+):\]", lambda name: _POSIX_CLASSES.get(name[1], name[0]), pattern)
    pattern = re.sub(r"\\.", lambda escape: r"\Z" if escape[0] == r"\z" else escape[0], pattern)
    try:
        return re.compile(pattern, re.ASCII)
    except (OverflowError, RecursionError, ValueError):
        raise re.error("it repeats or nests too much, or has a flag that Go lacks") from None


def unset_variable(name: str, location: Location | None = None) -> Problem:
    return Problem(
        f"the variable {name} has no value",
        remedy=f"Give it one with `--set {name}=…`, or a default in the definition.",
        location=location,
    )


def constants_of(definition: Definition) -> dict[str, VariableValue]:
    return {
        constant.name: VariableValue(value=constant.value, auto_indent=constant.auto_indent)
        for constant in definition.package.constants
    }


def ask_for_variables(definition: Definition, given: Mapping[str, str], ask: Ask) -> dict[str, str]:
    answers = {
        variable.name: ask(variable)
        for variable in definition.package.variables
        if variable.prompt and variable.name not in given
    }
    return {name: answer for name, answer in answers.items() if answer is not None}


def declarations(
    definition: Definition, given: Collection[str]
) -> Iterator[tuple[str, int, Variable]]:
    """Each declared variable with its index, and again for each `COMPONENT.NAME` that is given."""
    for index, variable in enumerate(definition.package.variables):
        scoped = (name for name in given if name.endswith(f".{variable.name}"))
        yield from ((name, index, variable) for name in (variable.name, *scoped))


def file_variables(definition: Definition, given: Collection[str]) -> set[str]:
    """The names whose value is a path, by `type: file`."""
    return {name for name, _, each in declarations(definition, given) if each.type == "file"}


def settle_variables(definition: Definition, given: Mapping[str, str]) -> dict[str, VariableValue]:
    """Every variable that has a value. As in Zarf, `given` may hold undeclared ones."""
    settled = {name: VariableValue(value=value) for name, value in given.items()}
    problems: list[Problem] = []
    for name, index, variable in declarations(definition, given):
        value = given.get(name, variable.default)
        if value is None:
            continue
        try:
            settled[name] = _settle(variable, value)
        except DunnageError as error:
            problems.append(invalid_variable(definition, index, error))
    raise_errors(problems)
    return settled


def invalid_variable(definition: Definition, index: int, error: DunnageError) -> Problem:
    name, cause = definition.package.variables[index].name, error.problems[0]
    summary = f"the variable {name} is not valid: {cause.summary}"
    return Problem(summary, cause.detail, cause.remedy, definition.locate("variables", index))


def _settle(variable: Variable, value: str) -> VariableValue:
    if holds_placeholder(value):  # an outer package's, whose value only a step gets
        if variable.type == "file" and (whole := as_placeholder(value)):
            value = str(replace(whole, is_file=True))
        return VariableValue(
            value=value, sensitive=variable.sensitive, auto_indent=variable.auto_indent
        )
    if variable.pattern and not compile_pattern(variable.pattern).search(value):
        shown = "its value" if variable.sensitive else repr(value)
        raise DunnageError(
            f"{shown} does not match the pattern {variable.pattern}",
            detail=variable.description,
            remedy=f"Give another with `--set {variable.name}=…`.",
        )
    path = None
    if variable.type == "file" and value:
        path = str(host.typed_path(value).absolute())
        # A secret given by mistake in place of its path must not be echoed.
        shown = "its file" if variable.sensitive else value
        value = disk.read_text(Path(path), shown_as=shown) if os.path.lexists(path) else ""
    return VariableValue(
        value=value, sensitive=variable.sensitive, auto_indent=variable.auto_indent, path=path
    )
