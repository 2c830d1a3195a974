"""`lint`: every problem that takes no network to find."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from dunnage.definition.checks import check_definition
from dunnage.definition.definition import Definition
from dunnage.definition.document import read_document
from dunnage.definition.links import find_links
from dunnage.definition.loading import load_definition
from dunnage.definition.values import merge_values, values_in
from dunnage.errors import DunnageError, Problem
from dunnage.kinds.packing import LintContext
from dunnage.kinds.registry import block_models, kind_named, referring_keys
from dunnage.lifecycle.options import StrPath, explaining_os_errors


@explaining_os_errors()
def lint(path: StrPath = ".", *, templates: Mapping[str, str] | None = None) -> list[Problem]:
    """The errors and warnings of a definition. They are returned, not raised."""
    try:
        definition = load_definition(Path(path), blocks=block_models(), templates=templates or {})
    except DunnageError as error:
        return list(error.problems)
    return problems_in(definition)


def problems_in(definition: Definition) -> list[Problem]:
    links = find_links(definition, referring_keys())
    problems = [*check_definition(definition), *links.problems]
    try:
        packaged_values(definition)
    except DunnageError as error:
        problems += error.problems
    outputs: dict[str, list[str]] = {}
    for component in definition.package.components:
        name, context = component.name, LintContext(definition, component)
        linted = [
            kind_named(key).lint(block, context) for key, block in definition.blocks[name].items()
        ]
        problems += (replace(problem, node=name) for each in linted for problem in each.problems)
        if all(each.outputs is not None for each in linted):
            outputs[name] = [output for each in linted for output in each.outputs or ()]
    return list(dict.fromkeys([*problems, *links.check_outputs(outputs)]))


def packaged_values(definition: Definition) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for index, name in enumerate(definition.package.values.files):
        if not (definition.folder / name).is_file():
            raise DunnageError(
                f"the values file {name} does not exist",
                remedy="The path starts from the definition's folder.",
                location=definition.locate("values", "files", index),
            )
        document = read_document(definition.folder / name, shown_as=name)
        values = merge_values(values, values_in(document))
    return values
