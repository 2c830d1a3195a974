"""`dunnage lint`: finds every problem in a definition that needs no network to find."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Unpack

from dunnage.archive.assemble import is_extended
from dunnage.archive.documentation import check_documentation
from dunnage.definition.checks import check_definition
from dunnage.definition.definition import Definition
from dunnage.definition.dependencies import find_links
from dunnage.definition.imports import FetchSkeleton
from dunnage.definition.load import load_definition
from dunnage.definition.values_schema import misfits, packaged_schema
from dunnage.errors import DunnageError, Problem
from dunnage.packager.input_mistakes import with_mistakes
from dunnage.packager.options import BuildOptions, StrPath, explaining_os_errors
from dunnage.packager.policies import compile_problems, policy_problems
from dunnage.packager.settings import BuildSettings, FetchSettings
from dunnage.packager.typed_values import packaged_values
from dunnage.protocol.capabilities import prepares, zarf_can_deploy
from dunnage.protocol.pack import LintContext, Linted
from dunnage.protocol.registry import block_models, kind_named, referring_keys
from dunnage.sources.builtin_tools import find_helper
from dunnage.sources.lock import LOCK_FILE, LockFile
from dunnage.sources.walker import Walker


@explaining_os_errors()
def lint(path: StrPath = ".", **options: Unpack[BuildOptions]) -> list[Problem]:
    """Return the errors and warnings of a definition. They are not raised."""
    settings = BuildSettings.of(options)
    try:
        definition = load(Path(path), settings)
    except DunnageError as error:
        return list(error.problems)
    as_zarf = settings.zarf_spelling and not uses_extensions(definition)
    problems = problems_in(definition)
    if definition.package.policies and not after_preparation(definition):
        found = compile_problems(definition, find_helper("conftest"), settings.temp_root())
        problems += [each for each in found if each not in problems]
    return with_mistakes(problems, definition, as_zarf=as_zarf, shipped=True)


def load(path: Path, settings: BuildSettings, imports: LockFile | None = None) -> Definition:
    """Read a definition. `imports` gets the pins of its `oci://` imports."""
    return load_definition(
        path,
        blocks=block_models(),
        templates=settings.templates,
        flavor=settings.flavor,
        architecture=settings.architecture,
        ask=settings.ask_template,
        fetch=skeleton_fetcher(settings, imports or LockFile()),
    )


def skeleton_fetcher(settings: FetchSettings, lock: LockFile | None = None) -> FetchSkeleton:
    """Return what fetches `oci://` imports. `lock` defaults to the importer's lock file."""

    def fetch(url: str, component: str, beside: Path) -> Path:
        from dunnage.oci.skeletons import fetch_skeleton

        fetcher = settings.fetcher(settings.temp_root(), lock or LockFile.read(beside / LOCK_FILE))
        return fetch_skeleton(url, component, beside, fetcher, settings.registry)

    return fetch


def uses_extensions(definition: Definition) -> bool:
    used = [pair for blocks in definition.blocks.values() for pair in blocks.items()]
    ours = {key for key, block in used if not zarf_can_deploy(kind_named(key), block)}
    return is_extended(definition, {key for key, _ in used} - ours)


def problems_in(definition: Definition, *, building: bool = False) -> list[Problem]:
    """Return all problems. When `building`, blocks that follow onCreate actions are skipped."""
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
            if name not in prepared or prepares(kind, block):
                linted.append(kind.lint(block, context))
            else:
                found = () if building else kind.lint(block, context).problems
                linted.append(Linted(tuple(map(_unless_prepared, found))))
        problems += (replace(problem, node=name) for each in linted for problem in each.problems)
        if all(each.outputs is not None for each in linted):
            outputs[name] = [output for each in linted for output in each.outputs or ()]
    return list(dict.fromkeys([*problems, *links.check_outputs(outputs)]))


def problems_beside_components(definition: Definition) -> list[Problem]:
    """Return the problems of the values files, their schema, the policies and the documentation."""
    problems = [*check_documentation(definition), *policy_problems(definition)]
    for key, name in definition.package.documentation.items():
        if (definition.folder / name).is_file():
            problems += Walker.of(definition, name).problems(
                definition.locate("documentation", key)
            )
    try:
        values, schema = packaged_values(definition), packaged_schema(definition)
    except DunnageError as error:
        return [*problems, *error.problems]
    if schema and definition.package.values.files:
        place = definition.locate("values", "files")
        problems += (replace(p, location=place) for p in misfits(schema, values, whole=False))
    return problems


def after_preparation(definition: Definition) -> set[str]:
    """Return the first component that has onCreate actions, and all those after it."""
    found: set[str] = set()
    for name, blocks in definition.blocks.items():
        if found or any(prepares(kind_named(key), block) for key, block in blocks.items()):
            found.add(name)
    return found


def _unless_prepared(problem: Problem) -> Problem:
    if problem.severity != "error":
        return problem
    detail = f"{problem.detail}\n`create` fails on this, unless an onCreate action fixes it."
    return replace(problem, detail=detail.strip(), severity="warning")
