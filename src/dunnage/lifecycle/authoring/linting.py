"""`lint`: every problem that takes no network to find."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

from dunnage import host
from dunnage.archive.assemble import is_extended
from dunnage.archive.documentation import check_documentation
from dunnage.definition.checks import check_definition
from dunnage.definition.definition import Definition
from dunnage.definition.document import Document, read_document
from dunnage.definition.imports import FetchSkeleton
from dunnage.definition.links import find_links
from dunnage.definition.loading import load_definition
from dunnage.definition.values import ambiguities, merge_values, values_in
from dunnage.definition.values_schema import misfits, packaged_schema
from dunnage.errors import DunnageError, Problem
from dunnage.events import ignore
from dunnage.kinds.packing import LintContext, Linted
from dunnage.kinds.registry import block_models, kind_named, referring_keys
from dunnage.lifecycle.options import BuildOptions, StrPath, explaining_os_errors, tmpdir_of
from dunnage.sources.walker import Walker


@explaining_os_errors()
def lint(path: StrPath = ".", **options: Unpack[BuildOptions]) -> list[Problem]:
    """The errors and warnings of a definition. They are returned, not raised."""
    try:
        definition = load(Path(path), options)
    except DunnageError as error:
        return list(error.problems)
    return problems_in(definition)


def load(path: Path, options: BuildOptions) -> Definition:
    return load_definition(
        path,
        blocks=block_models(),
        templates=options.get("templates", {}),
        flavor=options.get("flavor") or "",
        architecture=options.get("architecture") or "",
        ask=options.get("ask_template"),
        fetch=skeleton_fetcher(options),
    )


def skeleton_fetcher(options: BuildOptions) -> FetchSkeleton:
    def fetch(url: str, component: str, beside: Path) -> Path:
        from dunnage.sources.fetcher import Fetcher
        from dunnage.sources.oci.skeletons import fetch_skeleton

        emit = options.get("on_event", ignore)
        return fetch_skeleton(
            url,
            component,
            beside,
            fetcher=Fetcher(cache=host.cache_folder(), scratch=tmpdir_of(options), emit=emit),
            plain_http=options.get("plain_http", False),
            insecure=options.get("insecure_skip_tls_verify", False),
        )

    return fetch


def uses_extensions(definition: Definition) -> bool:
    used = [pair for blocks in definition.blocks.values() for pair in blocks.items()]
    ours = {key for key, block in used if not kind_named(key).is_zarfs(block)}
    return is_extended(definition, {key for key, _ in used} - ours)


def problems_in(definition: Definition, *, building: bool = False) -> list[Problem]:
    """A build looks at some blocks later, once the actions that prepare them have run."""
    links = find_links(definition, referring_keys())
    problems = [*definition.warnings, *check_definition(definition), *links.problems]
    prepared = after_preparation(definition)
    if not prepared:
        problems += problems_beside_components(definition)
    elif not building:
        problems += map(_unless_prepared, problems_beside_components(definition))
    outputs: dict[str, list[str]] = {}
    for component in definition.package.components:
        name, context = component.name, LintContext(definition, component)
        linted = []
        for key, block in definition.blocks[name].items():
            kind = kind_named(key)
            if name not in prepared or kind.prepares(block):
                linted.append(kind.lint(block, context))
            else:
                found = () if building else kind.lint(block, context).problems
                linted.append(Linted(tuple(map(_unless_prepared, found))))
        problems += (replace(problem, node=name) for each in linted for problem in each.problems)
        if all(each.outputs is not None for each in linted):
            outputs[name] = [output for each in linted for output in each.outputs or ()]
    return list(dict.fromkeys([*problems, *links.check_outputs(outputs)]))


def problems_beside_components(definition: Definition) -> list[Problem]:
    """Those of the package's own files: values, their schema, and documentation."""
    problems = list(check_documentation(definition))
    for key, name in definition.package.documentation.items():
        if (definition.folder / name).is_file():
            problems += Walker.of(definition, name).problems(
                definition.locate("documentation", key)
            )
    try:
        values, schema = packaged_values(definition), packaged_schema(definition)
    except DunnageError as error:
        return [*problems, *error.problems]
    problems += (each for file in _values_files(definition) for each in ambiguities(file))
    if schema and definition.package.values.files:
        place = definition.locate("values", "files")
        problems += (replace(p, location=place) for p in misfits(schema, values, whole=False))
    return problems


def after_preparation(definition: Definition) -> set[str]:
    """The first component with actions at `create`, and all below it."""
    found: set[str] = set()
    for name, blocks in definition.blocks.items():
        if found or any(kind_named(key).prepares(block) for key, block in blocks.items()):
            found.add(name)
    return found


def _unless_prepared(problem: Problem) -> Problem:
    if problem.severity != "error":
        return problem
    detail = f"{problem.detail}\n`create` fails on this, unless an onCreate action mends it."
    return replace(problem, detail=detail.strip(), severity="warning")


def packaged_values(definition: Definition) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for document in _values_files(definition):
        values = merge_values(values, values_in(document))
    return values


def _values_files(definition: Definition) -> Iterator[Document]:
    for index, name in enumerate(definition.package.values.files):
        if not (definition.folder / name).is_file():
            raise DunnageError(
                f"the values file {name} does not exist",
                remedy="The path starts from the definition's folder.",
                location=definition.locate("values", "files", index),
            )
        yield read_document(definition.folder / name, shown_as=name)
