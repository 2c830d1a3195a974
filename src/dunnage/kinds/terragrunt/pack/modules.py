"""A unit's module as the engine will see it: source, own files and generated files."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from dunnage.disk import is_dir, real
from dunnage.errors import Location, Problem
from dunnage.hcl.literals import quote
from dunnage.hcl.module import Module, ModuleOrigin, SourceFile, load_module
from dunnage.hcl.module_address import redact
from dunnage.hcl.parser import parse_file
from dunnage.kinds.terraform.discover.roots import wanted_by
from dunnage.kinds.terraform.pack.interface import backend_of
from dunnage.kinds.terraform.pack.module_graph import ModuleGraph, suggest_path
from dunnage.kinds.terraform.pack.providers import Needs
from dunnage.kinds.terraform.pack.remote_execution import remote_execution_problems
from dunnage.kinds.terraform.pack.root import LockedProvider, read_lock
from dunnage.kinds.terragrunt.config.generated import GenerateBlock
from dunnage.kinds.terragrunt.config.unit import UnitConfig
from dunnage.kinds.terragrunt.pack.project import KEY, Project


class UnitModule:
    def __init__(
        self, project: Project, unit: UnitConfig, download: ModuleOrigin | None = None
    ) -> None:
        self.unit, self._project = unit, project
        home = unit.config.parent
        local = unit.source and unit.source.folder
        self.folder = download.base if download else real(project.tree.disk.actual(local or home))
        self.origin = download or project.origin_of(self.folder)
        self.own = load_module(home, project.origin_of(home), project.engine)
        source = load_module(self.folder, self.origin, project.engine) if unit.source else self.own
        files = {file.name: file for file in (*source.files, *self.own.files)}
        self.generated = [
            each for each in unit.generated if not (each.yields and each.path in files)
        ]
        files |= {each.path: each.code for each in self.generated if each.code}
        ordered = tuple(sorted(files.values(), key=lambda file: file.overrides))
        self.module = Module(self.folder, self.origin, ordered, source.problems + self.own.problems)
        self.graph = ModuleGraph(self.module, {}, project.engine)
        self._lock_problems: list[Problem] = []
        self.locked: dict[str, LockedProvider] = read_lock(
            project.origin_of(home), home, self._lock_problems
        ) or read_lock(self.origin, self.folder, self._lock_problems)

    @property
    def problems(self) -> list[Problem]:
        if self.module.files or self.module.problems:
            return [
                *self.graph.problems,
                *self._lock_problems,
                *self._unfit_as_unit(),
                *self._remote_execution(),
            ]
        source, show = self.unit.source, self._project.show
        place = source.location if source else Location(show(self.unit.config))
        remedy = "Give it a `terraform.source`, or list its directory in .dunnageignore."
        return [Problem(f"there are no .tf files in {show(self.folder)}", "", remedy, place)]

    def _remote_execution(self) -> Iterator[Problem]:
        settings, declared = self._project.settings, backend_of(self.module)
        backend = self.unit.backend or (declared.type if declared else None)
        place = Location(self._project.show(self.unit.config))
        return remote_execution_problems(backend, settings.env, settings.pass_env, place, KEY)

    def _unfit_as_unit(self) -> Iterator[Problem]:
        """A root or a pattern is a unit too only if Terragrunt could apply it where it lies."""
        unit = self.unit
        if unit.role not in ("root", "pattern"):
            return
        place, supplied = Location(self._project.show(unit.config)), unit.supplied_inputs
        given = {*(supplied or ()), *self._project.context.component.inputs}
        if not (unit.source or self.own.files):
            yield Problem("it has no module", location=place)
        for each in wanted_by(self.module, given, self.own) if supplied is not None else ():
            yield Problem(f"nothing gives its variable '{each.name}' a value", location=place)

    def needs(self) -> Needs:
        modules = [node.module for node in self.graph.nodes]
        needs = Needs([*modules, *self._listed_providers()], self._project.engine)
        written_in = {each.location.file for each in self.generated}
        remedy = f"Write it out, or list the provider under `{KEY}.providers`."
        problems = []
        for problem in needs.problems:
            if not (problem.location and problem.location.file in written_in):
                problems.append(problem)
            elif not self._project.settings.providers:
                problems.append(replace(problem, remedy=remedy))
        needs.problems = problems
        return needs

    def _listed_providers(self) -> list[Module]:
        modules = []
        for index, provider in enumerate(self._project.settings.providers):
            place = self._project.context.locate(KEY, "providers", index)
            version = f", version = {quote(provider.version)}" if provider.version else ""
            entry = f"listed = {{ source = {quote(provider.source)}{version} }}"
            above = "\n" * max((place.line or 1) - 2, 0)
            text = f"{above}terraform {{\n  required_providers {{ {entry} }}\n}}\n"
            file = SourceFile("listed.tf", place.file, text, parse_file(text))
            modules.append(Module(self.folder, self.origin, (file,), ()))
        return modules


def config_problems(project: Project, unit: UnitConfig) -> list[Problem]:
    """What keeps a unit from being packed, before its module is even read."""
    problems = [*project.faults(unit), *filter(None, [_source_problem(project, unit)])]
    return problems + [_second_run_fails(each) for each in unit.generated if each.works_once]


def _second_run_fails(file: GenerateBlock) -> Problem:
    return Problem(
        "this `if_exists` cannot be honoured: Terragrunt would fail on the file that it generated",
        "A deploy runs Terragrunt in one directory for the plan, and again for the apply.",
        'Use "overwrite_terragrunt", which still refuses a file of your own. '
        'With `disable_signature`, use "overwrite".',
        file.location,
    )


def _source_problem(project: Project, unit: UnitConfig) -> Problem | None:
    if (source := unit.source) is None:
        return None
    if source.unknown and source.unknown.fails:
        remedy = "Check the files, locals and keys that it refers to."
        return Problem("Terragrunt cannot evaluate this source", "", remedy, source.location)
    if source.unknown and source.unknown.awaits:
        return None  # the project reports each variable once
    if not source.is_known:
        return Problem(
            "this source is not known until Terragrunt runs",
            "`create` downloads it, and runs no command and calls no cloud to find it.",
            f"Give it under `{KEY}.units.{unit.name or '.'}.source` in the definition.",
            source.location,
        )
    if source.folder is None:
        return None
    folder: Path = project.tree.disk.actual(source.folder)
    summary = f"the source {redact(project.show(folder))}"
    if not is_dir(folder):
        remedy = suggest_path(folder, "directories there")
        return Problem(f"{summary} is not a directory", "", remedy, source.location)
    if source.written.startswith("/") and not source.written.startswith(tuple(unit.notes.anchors)):
        remedy = "Start it from the unit's directory, or from get_repo_root()."
        return Problem(f"{summary} is named by this machine's path", "", remedy, source.location)
    if reason := project.origin_of(folder).exclusions.reason(real(folder)):
        remedy = "Move the module, or stop excluding it."
        return Problem(f"{summary} is not packed: {reason}", "", remedy, source.location)
    return None
