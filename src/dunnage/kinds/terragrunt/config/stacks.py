"""Where a stack file will generate its units and stacks, and from what. Nothing is run."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dunnage.disk import is_dir
from dunnage.errors import Problem
from dunnage.hcl.ast import Block, Expression
from dunnage.hcl.values import UNKNOWN, derived
from dunnage.kinds.terragrunt.config.file import TerragruntFile
from dunnage.kinds.terragrunt.config.sources import UnitSource, source_from

STACK_FILE = "terragrunt.stack.hcl"
STACK_FOLDER = ".terragrunt-stack"
_MEMBERS = ("unit", "stack")

Fetch = Callable[[UnitSource], Path]
"""Downloads a source, and gives the directory that it names."""


@dataclass(frozen=True)
class Member:
    """A `unit` or `stack` block."""

    config: TerragruntFile
    """The file that has the block."""
    block: Block
    source: UnitSource
    target: Path
    """Where Terragrunt copies it."""
    origin: Path | None
    """What it copies. None for a remote source that was not downloaded."""
    values: Any

    @property
    def file(self) -> Path:
        return self.config.notes.disk.actual(self.config.path)

    @property
    def expression(self) -> Expression:
        return self.block.attributes["source"]

    @property
    def autoinclude(self) -> Block | None:
        return next(iter(self.block.nested("autoinclude")), None)


def members_of(
    stack: TerragruntFile, given: Member | None, fetch: Fetch | None
) -> Iterator[Member]:
    """`given` is the block that generates this stack, if one does."""
    layers = [*stack.includes.values(), stack]
    for each in stack.includes.values():
        each.locals = stack.locals  # an included stack file has none of its own
    if given and given.autoinclude:
        layers.append(given.config.part(given.autoinclude, stack.notes))
    blocks = {
        (block.type, "".join(block.labels)): (config, block)
        for config in layers
        for block in config.file.body.blocks
        if block.type in _MEMBERS
    }
    targets = {key: _target(*found, stack.folder) for key, found in blocks.items()}
    paths: dict[str, Any] = {kind: {} for kind in _MEMBERS}
    for (kind, name), target in targets.items():
        paths[kind][name] = {"path": str(target) if target else UNKNOWN}
    for each in (*stack.includes.values(), stack):
        each.names = {**each.names, **paths}
    stack.note_everything()
    for key, (config, block) in blocks.items():
        data, place = config.block(block), config.locate(block)
        base = config.base_of_source(block, stack.folder)
        source, target = source_from(data.get("source"), base, place), targets[key]
        if not (source and source.is_known and target):
            unknown = derived(data.get("source"), data.get("path"))
            stack.notes.cannot_work_out(f"the source or path of this {block.type}", unknown, place)
            continue
        origin = _origin(source, stack, fetch)
        if origin and not is_dir(origin):
            summary = f"the source of this {block.type} is not a directory"
            stack.notes.problems.append(Problem(summary, "", "Check its path.", place))
            continue
        if origin:
            stack.notes.take(origin, place)
        yield Member(config, block, source, target, origin, data.get("values"))


def _target(config: TerragruntFile, block: Block, folder: Path) -> Path | None:
    path, is_beside = (
        config.evaluate(written) if (written := block.attributes.get(key)) else None
        for key in ("path", "no_dot_terragrunt_stack")
    )
    below = folder if is_beside is True else folder / STACK_FOLDER
    target = Path(os.path.normpath(below / path)) if isinstance(path, str) else None
    return target if target and target.is_relative_to(below) else None


def _origin(source: UnitSource, stack: TerragruntFile, fetch: Fetch | None) -> Path | None:
    if source.folder is None:
        return fetch(source) if fetch else None
    disk = stack.notes.disk
    # With the experiment stack-dependencies, a path starts where the stack was copied from.
    copied_from = disk.actual(stack.folder) / os.path.relpath(source.folder, stack.folder)
    found = [disk.actual(source.folder), disk.actual(copied_from)]
    return next(filter(is_dir, found), found[0])
