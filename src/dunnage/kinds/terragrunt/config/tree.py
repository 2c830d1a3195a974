"""Finding every unit of a tree that Terragrunt might run. Nothing is run."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from dunnage.disk import is_file, real
from dunnage.errors import Problem
from dunnage.kinds.terragrunt.config.file import TerragruntFile
from dunnage.kinds.terragrunt.config.functions import UNIT_FILES
from dunnage.kinds.terragrunt.config.references import Disk, UnitReferences
from dunnage.kinds.terragrunt.config.stacks import (
    STACK_FILE,
    STACK_FOLDER,
    Fetch,
    Member,
    members_of,
)
from dunnage.kinds.terragrunt.config.unit import Role, UnitConfig, config_in, open_config, unit_of

FILTER_FILES = (".terragrunt-excludes", ".terragrunt-filters")
"""Terragrunt reads them only in the directory where it is started."""
_NEVER_SEARCHED = (".git", ".terraform", ".terragrunt-cache", STACK_FOLDER)
_DEEPEST_STACK = 20


@dataclass
class UnitTree:
    folder: Path
    disk: Disk
    units: list[UnitConfig] = field(default_factory=list)
    stacks: list[UnitReferences] = field(default_factory=list)
    members: list[Member] = field(default_factory=list)

    @property
    def remote_members(self) -> list[Member]:
        return [each for each in self.members if each.source.address]

    @property
    def problems(self) -> list[Problem]:
        """Those of its stacks, and of the units that are plainly meant to run."""
        notes = [each for each in self.stacks if not self.is_pattern(each.folder)]
        notes += (unit.notes for unit in self.units if unit.role == "unit")
        return list(dict.fromkeys(problem for each in notes for problem in each.problems))

    def is_pattern(self, folder: Path) -> bool:
        """Whether a stack copies this directory, or one that holds it, to another place."""
        return any(
            folder.is_relative_to(each.origin) and not each.target.is_relative_to(each.origin)
            for each in self.members
            if each.origin
        )

    def units_at(self, path: Path) -> list[UnitConfig]:
        """The unit that a dependency's path names, or all those of the stack that it names."""
        folder = path.parent if path.name in (*UNIT_FILES, STACK_FILE) else path
        if is_file(self.disk.actual(folder / STACK_FILE)):
            return [unit for unit in self.units if unit.folder.is_relative_to(folder)]
        return [unit for unit in self.units if unit.folder == folder]


def read_tree(
    folder: Path,
    *,
    disk: Disk | None = None,
    is_left_out: Callable[[Path], object] = lambda _: False,
    fetch: Fetch | None = None,
) -> UnitTree:
    """Without `fetch`, the units that a stack takes from elsewhere are not among its units."""
    folder = real(folder)
    tree = UnitTree(folder, disk or Disk(folder, lambda path: os.path.relpath(path, folder)))
    search = _Search(tree, is_left_out, fetch)
    search.visit(folder, ())
    configs = {at: search.open(at) for at in search.found}
    included = {each.path for config in configs.values() for each in config.includes.values()}
    for at, config in configs.items():
        unit, steps = unit_of(config, search.outermost(at)), at.relative_to(folder).parts
        steps = tuple(step for step in steps if step != STACK_FOLDER)
        roles: dict[Role, bool] = {
            "root": config.path in included,
            "pattern": tree.is_pattern(at),
            "excluded": unit.looks_excluded,
            "hidden": any(step.startswith(".") for step in steps),
            "unit": True,
        }
        role = next(name for name, holds in roles.items() if holds)
        tree.units.append(replace(unit, name="/".join(steps), role=role))
    if any(unit.name and unit.role == "unit" for unit in tree.units):
        tree.units = [replace(unit, name=unit.name or "top") for unit in tree.units]
    return tree


def has_filter_file(folder: Path) -> bool:
    return any(is_file(folder / name) for name in FILTER_FILES)


def open_unit(
    disk: Disk, folder: Path, stack: Path | None, names: Mapping[str, Any] | None = None
) -> TerragruntFile:
    """One unit's file, with what its stack gives it. `names` are such as `dependency`."""
    search = _Search(UnitTree(stack or folder, disk), lambda _: False, None)
    if stack:
        search.visit(stack, ())
    return search.open(folder, names)


class _Search:
    """Walks a tree as it will be once its stacks are generated."""

    def __init__(
        self, tree: UnitTree, is_left_out: Callable[[Path], object], fetch: Fetch | None
    ) -> None:
        self._tree, self._is_left_out, self._fetch = tree, is_left_out, fetch
        self.found: dict[Path, tuple[Member, ...]] = {}
        """Each unit's directory, with the blocks that generate it, the outermost first."""

    def visit(self, folder: Path, way: tuple[Member, ...]) -> None:
        disk = self._tree.disk
        if config_in(disk, folder):
            self.found[folder] = way
        if is_file(disk.actual(folder / STACK_FILE)):
            self._generate(folder, way)
        actual = disk.actual(folder)
        for name in sorted(next(os.walk(actual), ("", [], []))[1]):
            is_skipped = name in _NEVER_SEARCHED or (actual / name).is_symlink()
            if not (
                is_skipped or folder / name in disk.generated or self._is_left_out(actual / name)
            ):
                self.visit(folder / name, way)

    def open(self, folder: Path, names: Mapping[str, Any] | None = None) -> TerragruntFile:
        disk, way = self._tree.disk, self.found.get(folder, ())
        path, given = config_in(disk, folder), _generating(folder, way)
        assert path is not None
        config = open_config(disk, path, given and given.values, names)
        if given and given.autoinclude:
            config.autoinclude = given.config.part(given.autoinclude, config.notes, names)
        for each in way:
            config.notes.inherit(each.config.notes)
        return config

    def outermost(self, folder: Path) -> Path | None:
        way = self.found[folder]
        return way[0].config.notes.folder if way else None

    def _generate(self, folder: Path, way: tuple[Member, ...]) -> None:
        tree, given = self._tree, _generating(folder, way)
        stack = open_config(tree.disk, folder / STACK_FILE, given and given.values)
        tree.stacks.append(stack.notes)
        if len(way) > _DEEPEST_STACK:
            summary, remedy = "these stacks generate each other without end", "Check its source."
            stack.notes.problems.append(Problem(summary, "", remedy, way[-1].source.location))
            return
        members = list(members_of(stack, given, self._fetch))
        tree.members += members
        copies = {each.target: each for each in members if each.origin and each.target != folder}
        tree.disk.generated |= {at: each.origin for at, each in copies.items() if each.origin}
        for member in copies.values():
            self._check(member, stack)
            self.visit(member.target, (*way, member))

    def _check(self, member: Member, stack: TerragruntFile) -> None:
        kind, data = member.block.type, member.config.block(member.block)
        wanted = UNIT_FILES if kind == "unit" else (STACK_FILE,)
        is_checked = not (data.get("no_validation") or data.get("no_dot_terragrunt_stack"))
        if is_checked and not any(
            is_file(self._tree.disk.actual(member.target / n)) for n in wanted
        ):
            summary, remedy = f"the source of this {kind} holds no {kind}", "Check its source."
            stack.notes.problems.append(Problem(summary, "", remedy, member.source.location))


def _generating(folder: Path, way: tuple[Member, ...]) -> Member | None:
    return way[-1] if way and way[-1].target == folder else None
