"""Every problem of a `terragrunt` component that shows without a network or a program."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from dunnage.errors import DunnageError, Location, Problem, suggest
from dunnage.kinds.packing import LintContext, Linted
from dunnage.kinds.terraform.pack.lint import disk_error, settings_problems
from dunnage.kinds.terraform.pack.mentions import Mentions
from dunnage.kinds.terraform.run.statefile import State
from dunnage.kinds.terragrunt.pack.modules import UnitModule, source_problem
from dunnage.kinds.terragrunt.pack.project import KEY, Project
from dunnage.kinds.terragrunt.reading import Unit
from dunnage.kinds.terragrunt.settings import TerragruntSettings
from dunnage.process.environment import closed_environment


def lint_tree(settings: TerragruntSettings, context: LintContext) -> Linted:
    problems = list(settings_problems(settings.as_root(), context, KEY))
    outputs = None
    try:
        project = Project(settings, context)
        problems += project.problems
        modules = []
        for unit in project.units:
            problems += unit_warnings(project, unit)
            if problem := source_problem(project, unit):
                problems.append(problem)
            elif not (unit.source and unit.source.address):
                modules.append(module := UnitModule(project, unit))
                problems += [*module.problems, *module.needs().problems]
                problems += Mentions(module.folder, module.graph.nodes).warnings
        if project.is_whole and not any(each.severity == "error" for each in problems):
            if all(unit.name for unit in project.units):
                outputs = tuple({unit.name.partition("/")[0] for unit in project.units})
            elif modules:
                outputs = tuple(modules[0].module.declared("output"))
            if len(modules) == len(project.units):
                problems += undeclared_inputs(modules, context)
    except DunnageError as error:
        problems += error.problems
    except OSError as error:
        problems += disk_error(error, context, KEY).problems
    return Linted(tuple(dict.fromkeys(problems)), outputs)


def undeclared_inputs(modules: Sequence[UnitModule], context: LintContext) -> Iterator[Problem]:
    declared = {name for each in modules for name in each.module.variables}
    alone = context.definition.blocks[context.component.name].keys() == {KEY}
    for name in context.component.inputs:
        if name not in declared:
            yield Problem(
                f"no unit's module declares a variable '{name}'",
                "Terragrunt's own files take values through `env` and `get_env`.",
                suggest(name, declared, noun="variables"),
                context.locate("inputs", name),
                "error" if alone else "warning",
            )


def unit_warnings(project: Project, unit: Unit) -> Iterator[Problem]:
    for file in unit.generated:
        if file.secrets:
            yield Problem(
                f"a secret would be written into the generated file {file.path}",
                f"It is {' and '.join(file.secrets)}. Saved plans keep that file too.",
                "Let the provider or backend read it from the environment, with `passEnv`.",
                file.location,
                "warning",
            )
    if unit.may_be_excluded:
        yield Problem(
            "only a run can decide this unit's `exclude`, so it is deployed whatever that says",
            remedy="Base it on files, defaults or `env`, or list its folder in .dunnageignore.",
            location=Location(project.show(unit.config)),
            severity="warning",
        )
    settings = project.settings
    for name, read in unit.environment.items():
        given = name in settings.env or closed_environment({name: ""}, ())
        if read.required and not given and not any(fnmatchcase(name, p) for p in settings.pass_env):
            yield Problem(
                f"nothing gives the required environment variable {name} a value",
                remedy=f"Add it to `{KEY}.env` or `{KEY}.passEnv`, or deploy with --pass-env.",
                location=read.location,
                severity="warning",
            )
    for path, place in unit.files.items():
        origin = project.origin_of(path)
        if (
            path != unit.state_file
            and path.is_file()
            and (reason := origin.exclusions.reason(path))
        ):
            summary = f"this names {origin.show(path)}, which is not packed: {reason}"
            yield Problem(summary, "", "Stop excluding it, if a deploy needs it.", place, "warning")
    yield from _state_left_behind(project, unit)


def _state_left_behind(project: Project, unit: Unit) -> Iterator[Problem]:
    context = project.context
    for file in unit.state_files:
        if file.is_file() and (state := State.parse(file.read_bytes())) and not state.empty:
            node = f"{context.component.name}/{unit.name}".rstrip("/")
            command = f"dunnage state import {context.definition.package.metadata.name} {node} FILE"
            yield Problem(
                f"{project.show(file)} is state, which is never packed",
                "Without it, a first deploy creates everything again.",
                f"To adopt what exists, run `{command}` where you deploy.",
                context.locate(KEY, "source"),
                "warning",
            )
