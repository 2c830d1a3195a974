"""Asking Terragrunt about the whole tree, before any of its units is planned."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from dunnage.definition.graph import find_cycle
from dunnage.disk import real, remove_tree
from dunnage.errors import DunnageError, Problem
from dunnage.hcl.module_address import redact
from dunnage.kinds.terraform.run.engine import Engine
from dunnage.kinds.terraform.run.json_ui import EngineReport
from dunnage.kinds.terragrunt.get_env import redirect_get_env
from dunnage.kinds.terragrunt.packed import (
    NEVER_APPLIED,
    READS_INPUTS,
    PackedUnit,
    source_directory,
    source_key,
)
from dunnage.kinds.terragrunt.run.dependencies import standing_in
from dunnage.kinds.terragrunt.run.diagnostics import UnitDiagnoser
from dunnage.kinds.terragrunt.run.queue import Queue, config_folders, generate_stacks, no_outputs
from dunnage.kinds.terragrunt.run.runner import bundled_terragrunt
from dunnage.kinds.terragrunt.run.staged_config import adapt_tree
from dunnage.kinds.terragrunt.run.unit import Unit, UnitWorkspace
from dunnage.protocol.secret_env import read_secrets
from dunnage.protocol.steps import Run
from dunnage.protocol.survey import Survey, SurveyedPart, SurveyRequest

_STACK_FILE = "terragrunt.stack.hcl"
_HCL, _JSON = "terragrunt.hcl", "terragrunt.hcl.json"
_VARIES = "It depends on the environment, and `create` packed what the definition gives."
_PACK_AGAIN = "Create the package with the same values in `terragrunt.env`, or deploy without them."


def survey_tree(run: Run, request: SurveyRequest) -> Survey:
    """It works in a copy of its own, since generated stacks may hold the environment's secrets."""
    scratch = real(run.step.places.workspace) / "survey"
    remove_tree(scratch)  # a killed run may have left it
    try:
        surveyor = _Surveyor(run, request, UnitWorkspace(scratch, run.content))
        with surveyor.engine.downloads:
            return surveyor.survey()
    finally:
        remove_tree(scratch)
        with suppress(OSError):  # the unit that lent its workspace may never run
            scratch.parent.rmdir()


class _Surveyor:
    def __init__(self, run: Run, request: SurveyRequest, workspace: UnitWorkspace) -> None:
        self._run, self._verb = run, request.verb
        self._any = unit = Unit(run.step.desired)
        unit.learn(read_secrets(run, unit.key))
        workspace.stage(unit, ())
        unit.staged = workspace.root
        units = {name: PackedUnit.model_validate(data) for name, data in request.parts.items()}
        # A record of another version of the package may be of a unit that this one lacks.
        self._units = {name: each for name, each in units.items() if _is_in(unit.top, each)}
        self._folders = {name: unit.top / each.root for name, each in self._units.items()}
        self._names = {real(folder): name for name, folder in self._folders.items()}
        self.engine = Engine(run, unit, workspace)
        if self.engine.downloads:
            redirect_get_env(unit.top)
        terragrunt = bundled_terragrunt(run, unit, self.engine, workspace)
        repositories = (self._at(n, u.repository) for n, u in self._units.items() if u.repository)
        self._terragrunt = replace(terragrunt, repository=next(repositories, None))
        configs = (each for each in unit.top.rglob("*.hcl") if each.is_file())
        self._reads_inputs = any(READS_INPUTS.search(each.read_bytes()) for each in configs)

    def survey(self) -> Survey:
        terragrunt, folder = (
            self._terragrunt,
            self._any.top / source_directory(self._units.values()),
        )
        # What `create` saw and did not take for a unit is a root to include, or a stack's pattern.
        units = {*self._names, *(real(self._any.top / each) for each in self._any.packed.unpacked)}
        not_units = [each for each in config_folders(folder) if real(each) not in units]
        stacks = {self._at(name, unit.stack) for name, unit in self._units.items() if unit.stack}
        generate_stacks(terragrunt, sorted(stacks), self._failure)
        if not terragrunt.release.knows_its_version:
            adapt_tree(self._any.top, relax_constraints=True)
        queue = Queue(terragrunt, folder, not_units, self._failure)
        command = "destroy" if self._verb == "destroy" else "apply"
        queued = set(map(real, queue.units(command)))
        running = {self._names[each] for each in queued & self._names.keys()}
        needs = self._needs(queue.dependencies() if len(self._units) > 1 else {})
        files = {name: self._stand_ins(name, needs[name]) for name in self._units}
        refusals: list[Problem] = []
        if self._verb == "apply":
            refusals += self._not_packed(queued - self._names.keys(), folder)
            refusals += (each for n in sorted(running) for each in self._other_source(n, files[n]))
        return Survey(
            absent=tuple(
                _name_of(self._any.top / each, folder) for each in self._any.packed.unpacked
            ),
            refusals=tuple(map(self._run.redactor.problem, refusals)),
            parts={
                name: SurveyedPart(
                    left_out="" if name in running else f"Terragrunt excludes it from {command}",
                    needs=tuple(sorted(needs[name])),
                    data=self._data(name, needs[name], files[name]),
                )
                for name in self._units
            },
        )

    def _needs(self, graph: dict[Path, set[Path]]) -> dict[str, set[str]]:
        """Terragrunt's dependencies, and unless that makes a cycle, those that `create` saw.

        Its graph lacks the `dependency` blocks that a unit gets by `read_terragrunt_config`.
        """
        found = {name: set[str]() for name in self._units}
        for folder, paths in graph.items():
            if (name := self._names.get(real(folder))) is not None:
                found[name].update(each for path in paths for each in self._units_at(path))
        both = {n: found[n] | (found.keys() & unit.needs) for n, unit in self._units.items()}
        needs = found if find_cycle(both) else both
        if self._reads_inputs:  # those may come from the outputs of further units
            return {name: _reached(name, needs) for name in needs}
        return needs

    def _units_at(self, path: Path) -> list[str]:
        """The unit there, or the units of the stack there."""
        if (path := real(path)) in self._names:
            return [self._names[path]]
        is_stack = (path / _STACK_FILE).exists()
        return [name for at, name in self._names.items() if is_stack and at.is_relative_to(path)]

    def _stand_ins(self, name: str, needs: set[str]) -> dict[str, str]:
        """The files by which Terragrunt will look for the outputs of these units."""
        packed = self._units[name].dependencies
        files = {file: each for file, each in packed.items() if each in (*needs, NEVER_APPLIED)}
        for each in sorted(needs):
            path = os.path.relpath(self._folders[each], self._folders[name])
            files.setdefault(f"{path}/{_JSON}", each)
            if self._units[each].stack:  # a dependency on its whole stack reads this very file
                files.setdefault(f"{path}/{_HCL}", each)
        return files

    def _data(self, name: str, needs: set[str], files: dict[str, str]) -> dict[str, Any]:
        own = self._units[name].stack
        stacks = {self._at(each, stack) for each in needs if (stack := self._units[each].stack)}
        others = sorted({os.path.relpath(each, self._folders[name]) for each in stacks} - {own})
        data = {"needs": sorted(needs), "dependencies": files}
        readable = sorted(
            n for n in needs if self._units[n].remote_state and self._units[n].outputs
        )
        rare = {"other_stacks": others, "readable": readable, "reads_inputs": self._reads_inputs}
        return data | {key: value for key, value in rare.items() if value}

    def _not_packed(self, folders: Collection[Path], top: Path) -> Iterator[Problem]:
        for folder in sorted(folders):
            yield Problem(
                f"Terragrunt would run {os.path.relpath(folder, top)}, which is not in the package",
                "`create` did not find that unit with the environment that the definition gives.",
                _PACK_AGAIN,
                self._any.locate("terragrunt.source"),
            )

    def _other_source(self, name: str, files: Collection[str]) -> Iterator[Problem]:
        unit, folder = self._units[name], self._folders[name]
        if unit.varying_source is None:
            return
        with standing_in((self._at(name, each) for each in files), with_inputs=self._reads_inputs):
            report, config = self._terragrunt.render(folder, no_outputs)
        if not config:
            raise self._failure(report)
        source = self._terragrunt.aliases.undone(
            (config.get("terraform") or {}).get("source") or ""
        )
        if source_key(source, folder, unit.root) != unit.varying_source:
            shown = redact(source.replace(f"{self._any.top}/", "")) or "its own directory"
            yield Problem(
                f"the source of {name or 'the unit'} is {shown} here, which was not packed",
                _VARIES,
                _PACK_AGAIN,
                unit.config,
            )

    def _at(self, name: str, relative: str) -> Path:
        return Path(os.path.normpath(self._folders[name] / relative))

    def _failure(self, report: EngineReport) -> DunnageError:
        step, whole = self._run.step, self._any.locate("terragrunt.source")
        if "lookup failed to find key" in report.plain_text() and "generate" in report.command:
            return DunnageError(
                "a stack takes a unit from another source here than the one that was packed",
                detail=_VARIES,
                remedy=_PACK_AGAIN,
                location=whole,
            )
        problems = UnitDiagnoser(self._any, step.deployment, step.node, ()).errors(report)
        return DunnageError.of(
            replace(each, location=whole) if each.location == self._any.packed.config else each
            for each in problems
        )


def _reached(name: str, needs: Mapping[str, set[str]]) -> set[str]:
    found: set[str] = set()
    while more := needs[name].union(*(needs[each] for each in found)) - found:
        found |= more
    return found


def _name_of(unit: Path, source: Path) -> str:
    steps = Path(os.path.relpath(unit, source)).parts
    return "/".join(step for step in steps if step != ".terragrunt-stack") or "top"


def _is_in(top: Path, unit: PackedUnit) -> bool:
    folder = Path(os.path.normpath(top / unit.root / (unit.stack or "")))
    return any(
        (folder / name).exists() for name in ((_STACK_FILE,) if unit.stack else (_HCL, _JSON))
    )
