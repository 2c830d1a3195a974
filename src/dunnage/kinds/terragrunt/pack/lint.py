"""Every problem of a `terragrunt` component that shows without a network or a program."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

from dunnage.errors import DunnageError, Location, Problem, suggest
from dunnage.hcl.ast import HclError
from dunnage.hcl.module import load_module
from dunnage.hcl.values import leaves
from dunnage.kinds.terraform.local_state import cached_states, holding_state, local_states
from dunnage.kinds.terraform.pack.interface import is_misspelled
from dunnage.kinds.terraform.pack.lint import disk_error, settings_problems, state_warning
from dunnage.kinds.terraform.pack.referenced_files import FileReferences
from dunnage.kinds.terragrunt.config.tree import has_filter_file
from dunnage.kinds.terragrunt.config.unit import UnitConfig
from dunnage.kinds.terragrunt.pack.downloads import survey_unit
from dunnage.kinds.terragrunt.pack.files import choose_files, file_problems
from dunnage.kinds.terragrunt.pack.modules import UnitModule, config_problems
from dunnage.kinds.terragrunt.pack.project import KEY, Project
from dunnage.kinds.terragrunt.settings import TerragruntSettings
from dunnage.process.environment import closed_environment
from dunnage.protocol.pack import LintContext, Linted

_INSTEAD = {
    "SOURCE": f"Give the unit's source under `{KEY}.units`.",
    "SOURCE_MAP": "Redirect git with `url.NEW.insteadOf` where you run `create`.",
    "CONFIG": "Name each unit's file terragrunt.hcl.",
    "WORKING_DIR": f"Name that directory in `{KEY}.source`.",
}
_OTHER_CODE = re.compile(f"(?:TG|TERRAGRUNT)_({'|'.join(_INSTEAD)})")
_AT_ANY_START = ("terragrunt-read-config", "init-from-module", "init")
_IAC_ENGINE = re.compile(r"_EXPERIMENT(AL_ENGINE|_MODE)=(1|true)$|_EXPERIMENT=.*iac-engine")


def lint_tree(settings: TerragruntSettings, context: LintContext) -> Linted:
    problems = list(settings_problems(settings.as_root(), context, KEY))
    outputs = None
    try:
        project = Project(settings, context)
        problems += [*project.problems, *_setting_problems(settings, context)]
        problems += _unread_filter_files(project)
        modules, mentioned, units = [], [], []
        for unit in project.units:
            found, module = config_problems(project, unit), None
            if not found and not (unit.source and unit.source.address):
                module = UnitModule(project, unit)
                found = [*module.problems, *module.needs().problems]
            if has_errors(found) and may_be_left_out(project, unit):
                problems += _if_it_runs(found) if unit.role in ("unit", "hidden") else ()
                continue
            units.append(unit)
            problems += [*found, *unit_warnings(project, unit)]
            if module:
                mentions = FileReferences(module.folder, module.graph.nodes)
                modules.append(module)
                mentioned.append((module, mentions))
                problems += mentions.warnings
                code, survey = survey_unit(project, module)
                found = survey.decide(code).problems
                problems += (
                    p for p in found if not (has_errors([p]) and may_be_left_out(project, unit))
                )
        problems += file_problems(project, mentioned, choose_files(project, mentioned))
        if project.is_whole and not has_errors(problems):
            if all(unit.name for unit in units):
                outputs = tuple({unit.name.partition("/")[0] for unit in units})
            elif modules:
                outputs = tuple(modules[0].module.declared("output"))
            if len(modules) == len(units):
                problems += undeclared_inputs(modules, context)
    except DunnageError as error:
        problems += error.problems
    except OSError as error:
        problems += disk_error(error, context, KEY).problems
    return Linted(tuple(dict.fromkeys(problems)), outputs)


def _setting_problems(settings: TerragruntSettings, context: LintContext) -> Iterator[Problem]:
    for name in settings.env:
        if found := _OTHER_CODE.fullmatch(name):
            yield Problem(
                f"{name} cannot be honoured: a deploy runs only the code that was packed",
                remedy=_INSTEAD[found[1]],
                location=context.locate(KEY, "env", name),
            )


def _unread_filter_files(project: Project) -> Iterator[Problem]:
    for folder in project.tree.folder.parents:
        if folder.is_relative_to(project.origin.base) and has_filter_file(folder):
            yield Problem(
                f"the filter file in {project.show(folder)} has no effect on this component",
                "Terragrunt reads it only in the directory where it is started.",
                f"Make that directory `{KEY}.source`, or move the file into the source.",
                project.context.locate(KEY, "source"),
                "warning",
            )


def has_errors(problems: Sequence[Problem]) -> bool:
    return any(each.severity == "error" for each in problems)


def may_be_left_out(project: Project, unit: UnitConfig) -> bool:
    """Whether Terragrunt might never run a unit, so that it does no harm if it cannot be packed."""
    return unit.role != "unit" or project.is_filtered


def _if_it_runs(problems: Sequence[Problem]) -> Iterator[Problem]:
    for each in (each for each in problems if each.severity == "error"):
        detail = f"{each.detail} `create` stops if Terragrunt would run this unit.".strip()
        yield replace(each, detail=detail, severity="warning")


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
                "error" if alone or is_misspelled(name, declared, context) else "warning",
            )


def unit_warnings(project: Project, unit: UnitConfig) -> Iterator[Problem]:
    for file in unit.generated:
        if file.secrets:
            yield Problem(
                f"a secret would be written into the generated file {file.path}",
                f"It is {' and '.join(file.secrets)}. Saved plans keep that file too.",
                "Let the provider or backend read it from the environment, with `passEnv`.",
                file.location,
                "warning",
            )
    is_asked_for = any(_IAC_ENGINE.search(f"{n}={v}") for n, v in project.settings.env.items())
    for layer in unit.layers:
        for block in layer.file.body.nested("engine"):
            yield Problem(
                "this `engine` block cannot be honoured: dunnage runs the bundled engine itself",
                remedy=f"Remove it, and choose the engine with `{KEY}.engine`.",
                location=layer.locate(block),
                severity="error" if is_asked_for else "warning",
            )
    yield from _repeated_hooks(unit)
    if unit.role == "pattern":
        yield Problem(
            "a stack copies this unit, and Terragrunt also runs it where it lies",
            remedy=f"If it is only a pattern, make `{KEY}.source` a directory without it.",
            location=Location(project.show(unit.config)),
            severity="warning",
        )
    settings = project.settings
    for name, read in unit.environment.items():
        given = name in (*settings.env, *project.awaited) or closed_environment({name: ""}, ())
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
            and (reason := origin.exclusions.reason_without_git(path))
        ):
            summary = f"this names {origin.show(path)}, which is not packed: {reason}"
            yield Problem(summary, "", "Stop excluding it, if a deploy needs it.", place, "warning")
    node = f"{project.context.component.name}/{unit.name}".rstrip("/")
    for state in states_of(project, unit):
        yield state_warning(project.show(state), node, project.context, KEY)


def _repeated_hooks(unit: UnitConfig) -> Iterator[Problem]:
    for layer in unit.layers:
        blocks = (each for outer in layer.file.body.nested("terraform") for each in outer.blocks)
        for hook in (each for each in blocks if each.type in ("before_hook", "after_hook")):
            written = hook.attributes.get("commands")
            commands = list(leaves(layer.evaluate(written))) if written else []
            if repeated := [each for each in _AT_ANY_START if each in commands]:
                yield Problem(
                    f"the hook '{''.join(hook.labels)}' may run more than once in a deploy",
                    f"It runs for {' and '.join(repeated)}, and a deploy does what "
                    "`terragrunt plan` and then `terragrunt apply` do.",
                    "Make it safe to repeat, or run it for `apply` instead.",
                    layer.locate(hook),
                    "warning",
                )


def states_of(project: Project, unit: UnitConfig) -> list[Path]:
    """The state files that plain Terragrunt has left for this unit."""
    written = [each.code.body for each in unit.generated if each.code]
    written += (
        f.body for f in load_module(unit.config.parent, project.origin, project.engine).files
    )
    settings = (
        block.attributes["path"]
        for body in written
        for terraform in body.nested("terraform")
        for block in terraform.nested("backend")
        if "path" in block.attributes
    )
    files = [*unit.state_files, *cached_states(unit.folder), *local_states(unit.folder, None, {})]
    for expression in settings:
        with suppress(HclError):
            files.append(unit.folder / str(expression.data()))
    return [file for file in holding_state(files) if not _is_fixed(file, project, unit)]


def _is_fixed(file: Path, project: Project, unit: UnitConfig) -> bool:
    """Whether the code spells out its absolute path, so that a deploy uses it where it is."""
    if ".terragrunt-cache" in file.parts or file.is_relative_to(unit.folder):
        return False
    configs = (project.tree.disk.parse(path) for path in unit.files if path.suffix == ".hcl")
    return any(f'"/{file.parts[1]}/' in config.text for config in configs)
