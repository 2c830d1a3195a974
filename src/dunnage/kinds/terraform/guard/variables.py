"""The values that a root module's variables get, in the engine's order of precedence."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from dunnage.hcl.literals import parse_literal
from dunnage.hcl.module import Argument, Module, read_file
from dunnage.hcl.values import UNKNOWN


def root_values(
    module: Module, environment: Mapping[str, str], flags: Sequence[str]
) -> dict[str, Any]:
    values = {
        name: _from_text(module, name, environment[f"TF_VAR_{name}"])
        for name in module.variables
        if f"TF_VAR_{name}" in environment
    }
    automatic = [*module.folder.glob("*.auto.tfvars"), *module.folder.glob("*.auto.tfvars.json")]
    names = ["terraform.tfvars", "terraform.tfvars.json", *sorted(each.name for each in automatic)]
    given = [("var-file", name) for name in names]
    given += [*ambient_flags(environment), *variable_flags(flags)]
    for flag, argument in given:
        name, _, text = argument.partition("=")
        if flag == "var-file":
            file = read_file(module.folder / argument, argument, argument, [])
            assigned = file.body.attributes.items()
            values |= {key: Argument(file, each).data(UNKNOWN) for key, each in assigned}
        elif name in module.variables:
            values[name] = _from_text(module, name, text)
    return values


def ambient_flags(environment: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    for variable in ("TF_CLI_ARGS_plan", "TF_CLI_ARGS"):
        with suppress(ValueError):  # the engine refuses unbalanced quotes too
            yield from variable_flags(shlex.split(environment.get(variable, "")))


def variable_flags(flags: Sequence[str]) -> Iterator[tuple[str, str]]:
    words = iter(flags)
    for word in words:
        flag, _, argument = word.lstrip("-").partition("=")
        if word.startswith("-") and flag in ("var", "var-file"):
            yield flag, argument or next(words, "")


def _from_text(module: Module, name: str, text: str) -> Any:
    """Text is read as HCL only for a variable whose type is a structure, or `any`."""
    declared = module.variables[name].settings.get("type")
    if declared is None or declared.source_text.strip('"') in ("string", "number", "bool"):
        return text
    try:
        return parse_literal(text)
    except ValueError:
        return UNKNOWN
