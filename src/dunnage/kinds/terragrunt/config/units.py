"""Finding a tree's units and what each of them needs. Nothing is run."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from dunnage.disk import is_dir, is_file, real
from dunnage.errors import Location, Problem
from dunnage.hcl.ast import Expression
from dunnage.hcl.values import is_known, known_string, leaves, pattern
from dunnage.kinds.terragrunt.config.file import TerragruntFile
from dunnage.kinds.terragrunt.config.functions import UNIT_FILES, note_paths, note_program
from dunnage.kinds.terragrunt.config.generated import GenerateBlock, generated_by
from dunnage.kinds.terragrunt.config.references import (
    Disk,
    EnvironmentRead,
    UnitDependency,
    UnitReferences,
)
from dunnage.kinds.terragrunt.config.sources import UnitSource, parse_source

STACK_FILE = "terragrunt.stack.hcl"
STACK_FOLDER = ".terragrunt-stack"
_DEEPEST_STACK = 20

Fetch = Callable[[UnitSource], Path]
"""Downloads a source, and gives the directory that it names."""


@dataclass(frozen=True)
class UnitConfig:
    name: str
    """Its path in the tree, less any `.terragrunt-stack`. A lone unit has none."""
    folder: Path
    """Where Terragrunt runs it. A stack's unit is there only once it is generated."""
    config: Path
    """Its own file, where that lies now."""
    source: UnitSource | None
    """None if its own directory is the module."""
    generated: tuple[GenerateBlock, ...]
    backend: str | None
    """That of its `remote_state`."""
    hooks: dict[str, Location]
    notes: UnitReferences
    stack: Path | None = None
    """The directory of the outermost stack that generates it."""
    state_file: Path | None = None
    """Where plain Terragrunt keeps its state, if a local `remote_state` says so."""
    may_be_excluded: bool = False
    """It has an `exclude` that only a run can decide."""

    @property
    def state_files(self) -> list[Path]:
        """Where plain Terragrunt may have left its state."""
        cached = sorted(self.folder.glob(".terragrunt-cache/**/terraform.tfstate"))
        found = (self.state_file, self.folder / "terraform.tfstate", *cached)
        return list(dict.fromkeys(filter(None, found)))

    @property
    def files(self) -> Mapping[Path, Location]:
        """Its own file, those that it includes, and all that they read or name."""
        return self.notes.files

    @property
    def dependencies(self) -> list[UnitDependency]:
        return list(dict.fromkeys(self.notes.dependencies))

    @property
    def environment(self) -> Mapping[str, EnvironmentRead]:
        """What `get_env` reads."""
        return self.notes.environment

    @property
    def programs(self) -> Mapping[str, Location]:
        """What `run_cmd` and hooks start. One with a slash is a file, and not on PATH."""
        return self.notes.programs

    @property
    def providers(self) -> list[str]:
        """The local names of those that its `generate` blocks name."""
        return sorted({name for file in self.generated for name in file.providers})


@dataclass(frozen=True)
class RemoteMember:
    """A `unit` or `stack` block whose source has to be downloaded."""

    file: Path
    expression: Expression
    source: UnitSource
    folder: Path | None
    """None if it was not."""


@dataclass
class UnitTree:
    folder: Path
    disk: Disk
    units: list[UnitConfig] = field(default_factory=list)
    stacks: list[UnitReferences] = field(default_factory=list)
    remote_members: list[RemoteMember] = field(default_factory=list)

    @property
    def problems(self) -> list[Problem]:
        return list(dict.fromkeys(self.disk.problems))

    def unit_at(self, path: Path) -> UnitConfig | None:
        folder = path.parent if path.name in UNIT_FILES else path
        return next((unit for unit in self.units if unit.folder == folder), None)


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
    found: list[tuple[Path, Any, Path | None]] = []
    faults: dict[Path, list[Problem]] = {}
    for each in _folders(folder, is_left_out):
        if is_file(each / STACK_FILE):
            members = _members(tree, each, {}, fetch, faults.setdefault(each, []))
            found += ((at, given, each) for at, given in members)
        elif _config_in(tree.disk, each):
            found.append((each, {}, None))
    # What a stack copies is a pattern for units, and a file that others include is their root.
    patterns = set(tree.disk.generated.values())
    tree.disk.problems += (p for stack in faults if stack not in patterns for p in faults[stack])
    unique = {at: (given, stack) for at, given, stack in sorted(found, key=lambda f: bool(f[2]))}
    configs = [
        (_open(tree.disk, at, given), stack)
        for at, (given, stack) in unique.items()
        if at not in patterns and not (stack and patterns.intersection((stack, *stack.parents)))
    ]
    included = {each.path for config, _ in configs for each in config.includes.values()}
    kept = [(c, stack) for c, stack in configs if c.path not in included and not _is_excluded(c)]
    for config, stack in kept:
        steps = [step for step in config.folder.relative_to(folder).parts if step != STACK_FOLDER]
        name = "/".join(steps) or ("top" if kept[1:] else "")
        tree.units.append(unit_of(name, config, stack))
    return tree


def read_outsider(disk: Disk, path: Path) -> UnitConfig | None:
    """A unit that one in the tree depends on, and that is not in it."""
    folder = path.parent if path.name in UNIT_FILES else path
    return unit_of("", _open(disk, folder, {}), None) if _config_in(disk, folder) else None


def configs_of(
    disk: Disk, folder: Path, stack: Path | None, names: Mapping[str, Any] | None = None
) -> list[TerragruntFile]:
    """The files that make up one unit, its own last. `names` are such as `dependency`."""
    members = dict(_members(UnitTree(stack, disk), stack, {}, None, [])) if stack else {}
    config = _open(disk, folder, members.get(folder), names=names)
    return [*_merged(config), config]


def _folders(top: Path, is_left_out: Callable[[Path], object]) -> Iterator[Path]:
    for parent, names, _ in os.walk(top):
        names[:] = sorted(n for n in names if n[0] != "." and not is_left_out(Path(parent, n)))
        yield Path(parent)


def _config_in(disk: Disk, folder: Path) -> Path | None:
    return next((folder / n for n in UNIT_FILES if is_file(disk.actual(folder / n))), None)


def _open(
    disk: Disk, folder: Path, given: Any, name: str | None = None, names: Any = None
) -> TerragruntFile:
    path = folder / name if name else _config_in(disk, folder)
    assert path is not None
    notes = UnitReferences(disk, folder)
    notes.take(path, Location(disk.show(disk.actual(path))))
    if not given and is_file(disk.actual(written := folder / "terragrunt.values.hcl")):
        given = TerragruntFile(notes, written).data
    return TerragruntFile(notes, path, names={**(names or {}), "values": given or {}})


def _members(
    tree: UnitTree,
    folder: Path,
    given: Any,
    fetch: Fetch | None,
    faults: list[Problem],
    depth: int = 0,
) -> Iterator[tuple[Path, Any]]:
    """Each unit that the stack in `folder` generates, with its values."""
    disk, config = tree.disk, _open(tree.disk, folder, given, STACK_FILE)
    tree.stacks.append(config.notes)
    for block in (each for each in config.file.body.blocks if each.type in ("unit", "stack")):
        data, place = config.block(block), config.locate(block)
        written, path = (known_string(data.get(key)) for key in ("source", "path"))
        if not written or not path or depth > _DEEPEST_STACK:
            summary = f"the source or path of this {block.type} cannot be worked out"
            remedy = "Stacks are read by `create`: use plain values, locals and files there."
            faults.append(Problem(summary, "", remedy, place))
            continue
        source = parse_source(written, folder, place)
        origin = source.folder and disk.actual(source.folder)
        if origin is None:
            origin = fetch(source) if fetch else None
            member = RemoteMember(
                disk.actual(config.path), block.attributes["source"], source, origin
            )
            tree.remote_members.append(member)
            if origin is None:
                continue
        below = "" if data.get("no_dot_terragrunt_stack") is True else STACK_FOLDER
        target = Path(os.path.normpath(folder / below / path))
        disk.generated[target] = origin
        config.notes.take(origin, place)
        if block.type == "stack" and is_file(origin / STACK_FILE):
            yield from _members(tree, target, data.get("values"), fetch, faults, depth + 1)
        elif is_dir(origin) and _config_in(disk, target) and target.is_relative_to(tree.folder):
            yield target, data.get("values")
        else:
            summary = f"the source of this {block.type} holds no {block.type}"
            faults.append(Problem(summary, "", "Check its source and path.", place))


def _is_excluded(config: TerragruntFile) -> bool | None:
    """Whether `run --all apply` would skip the unit. None if only a run can tell."""
    merged: dict[str, Any] = {}
    for each in (*_merged(config), config):
        merged |= each.data
    rule = merged.get("exclude")
    if isinstance(rule, dict) and rule.get("if") not in (None, False, "false"):
        actions = set(leaves(rule.get("actions")))
        applies = not actions.isdisjoint({"all", "apply", "all_except_output"})
        if applies and rule["if"] in (True, "true"):
            return True
        if applies or not is_known(list(actions)):
            return None
    return merged.get("skip") is True


def unit_of(name: str, config: TerragruntFile, stack: Path | None) -> UnitConfig:
    config.note_dependencies()
    hooks, state_file = {}, None
    source, backend, generated = None, None, dict[str, GenerateBlock | None]()
    for each in (*_merged(config), config):
        generated |= generated_by(each)
        if inputs := each.file.body.attributes.get("inputs"):
            for text in map(pattern, leaves(each.data["inputs"])):
                note_paths(each, text, inputs, folders=True)
        if state := each.data.get("remote_state"):
            backend = pattern(state.get("backend") if isinstance(state, dict) else state)
            state_file = _state_file(state, config.folder) if backend == "local" else None
        for block in each.file.body.nested("terraform"):
            if written := block.attributes.get("source"):
                value = each.evaluate(written)
                text = "" if value is None else pattern(value)
                source = parse_source(text, config.folder, each.locate(written)) if text else None
            for hook in block.blocks:
                if command := hook.attributes.get("execute"):
                    hooks["".join(hook.labels)] = each.locate(hook)
                    note_program(each, each.evaluate(command), command)
    files = tuple(filter(None, generated.values()))
    actual = config.notes.disk.actual(config.path)
    unit = UnitConfig(
        name, config.folder, actual, source, files, backend, hooks, config.notes, stack
    )
    return replace(unit, state_file=state_file, may_be_excluded=_is_excluded(config) is None)


def _state_file(state: Any, folder: Path) -> Path | None:
    settings = state.get("config") if isinstance(state, dict) else None
    path = known_string(settings.get("path")) if isinstance(settings, dict) else None
    return Path(os.path.normpath(folder / path)) if path else None


def _merged(config: TerragruntFile) -> Iterator[TerragruntFile]:
    for block in config.file.body.nested("include"):
        included = config.includes.get("".join(block.labels))
        if included and config.block(block).get("merge_strategy") != "no_merge":
            yield included
