"""What one unit's configuration needs packed. Nothing is run."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from dunnage.disk import is_file
from dunnage.errors import Location
from dunnage.hcl.values import GAP, known_string, leaves, pattern
from dunnage.kinds.terragrunt.config.file import TerragruntFile
from dunnage.kinds.terragrunt.config.functions import UNIT_FILES, note_paths, note_program
from dunnage.kinds.terragrunt.config.generated import GenerateBlock, generated_by
from dunnage.kinds.terragrunt.config.references import (
    Disk,
    EnvironmentRead,
    UnitDependency,
    UnitReferences,
)
from dunnage.kinds.terragrunt.config.sources import UnitSource, source_from

VALUES_FILE = "terragrunt.values.hcl"
_REQUIREMENTS = (
    *("terraform_binary", "terraform_version_constraint", "terragrunt_version_constraint"),
    *("skip", "retryable_errors", "retry_max_attempts", "retry_sleep_interval_sec"),
)

Role = Literal["unit", "excluded", "hidden", "root", "pattern"]
"""Why a unit may not be meant to run. Others include a root, and a stack copies a pattern."""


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
    layers: tuple[TerragruntFile, ...]
    """The files that are merged into it, the weakest first."""
    stack: Path | None = None
    """The directory of the outermost stack that generates it."""
    state_file: Path | None = None
    """Where plain Terragrunt keeps its state, if a local `remote_state` says so."""
    role: Role = "unit"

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
    def has_remote_state(self) -> bool:
        """Whether its `remote_state` lies where it is found from any copy of the tree."""
        if self.backend != "local":
            return self.backend is not None
        near = (self.folder, *map(Path, self.notes.anchors))
        return bool(self.state_file and not any(map(self.state_file.is_relative_to, near)))

    @property
    def providers(self) -> list[str]:
        """The local names of those that its `generate` blocks name."""
        return sorted({name for file in self.generated for name in file.providers})

    @property
    def requirements(self) -> dict[str, tuple[Any, Location]]:
        """The attributes that ask for a certain engine or Terragrunt, each with its place."""
        return {
            key: (each.data[key], each.locate(written))
            for each in self.layers
            for key, written in each.file.body.attributes.items()
            if key in _REQUIREMENTS
        }

    @property
    def supplied_inputs(self) -> set[Any] | None:
        """The variables that Terragrunt sets, or None if only a run can tell."""
        supplied: set[Any] = set()
        for each in self.layers:
            inputs = each.data.get("inputs", {})
            has_flags = any(word in each.file.text for word in ("_var_files", '"-var', "TF_VAR_"))
            if has_flags or not isinstance(inputs, dict) or not all(map(known_string, inputs)):
                return None
            supplied |= set(inputs)
        return supplied

    @property
    def looks_excluded(self) -> bool:
        """Whether, with every default, `exclude` or `skip` would keep it out of an apply."""
        merged = {key: value for each in self.layers for key, value in each.data.items()}
        rule = merged.get("exclude")
        if isinstance(rule, dict) and rule.get("if") in (True, "true"):
            return not {"all", "apply", "all_except_output"}.isdisjoint(leaves(rule.get("actions")))
        return merged.get("skip") is True

    def widened(self, other: UnitConfig) -> UnitConfig:
        """This, with all that it needs too if it is read as `other` was."""
        notes, paths = self.notes, {file.path for file in self.generated}
        notes.files = other.notes.files | notes.files
        notes.landmarks |= other.notes.landmarks
        notes.repository = notes.repository or other.notes.repository
        notes.dependencies += (replace(each, is_certain=False) for each in other.dependencies)
        more = (file for file in other.generated if file.path not in paths and GAP not in file.path)
        role = other.role if self.role == "excluded" else self.role
        return replace(self, generated=(*self.generated, *more), role=role)


def config_in(disk: Disk, folder: Path) -> Path | None:
    return next((folder / n for n in UNIT_FILES if is_file(disk.actual(folder / n))), None)


def open_config(
    disk: Disk, path: Path, values: Any = None, names: Mapping[str, Any] | None = None
) -> TerragruntFile:
    """A unit's or a stack's file. `values` are those that a stack gives it."""
    notes = UnitReferences(disk, path.parent)
    notes.take(path, Location(disk.show(disk.actual(path))))
    if not values and is_file(disk.actual(written := path.with_name(VALUES_FILE))):
        values = TerragruntFile(notes, written).data
    return TerragruntFile(notes, path, names={**(names or {}), "values": values or {}})


def read_outsider(disk: Disk, path: Path) -> UnitConfig | None:
    """A unit that one in the tree depends on, and that is not in it."""
    file = path if is_file(disk.actual(path)) else config_in(disk, path)
    return unit_of(open_config(disk, file)) if file else None


def unit_of(config: TerragruntFile, stack: Path | None = None) -> UnitConfig:
    config.note_dependencies()
    hooks, state_file, layers = {}, None, config.merged()
    source, backend, generated = None, None, dict[str, GenerateBlock | None]()
    for each in layers:
        generated |= generated_by(each)
        if inputs := each.file.body.attributes.get("inputs"):
            for text in map(pattern, leaves(each.data["inputs"])):
                note_paths(each, text, inputs, folders=True)
                # The module may take the repository's name from its path.
                each.notes.reads_names |= text == str(each.notes.repository)
        if state := each.data.get("remote_state"):
            backend = pattern(state.get("backend") if isinstance(state, dict) else state)
            state_file = _state_file(state, config.folder) if backend == "local" else None
        for block in each.file.body.nested("terraform"):
            if written := block.attributes.get("source"):
                base = each.base_of_source(block, config.folder)
                source = source_from(each.evaluate(written), base, each.locate(written))
            for hook in block.blocks:
                if command := hook.attributes.get("execute"):
                    hooks["".join(hook.labels)] = each.locate(hook)
                    note_program(each, each.evaluate(command), command)
    return UnitConfig(
        name="",
        folder=config.folder,
        config=config.notes.disk.actual(config.path),
        source=source,
        generated=tuple(filter(None, generated.values())),
        backend=backend,
        hooks=hooks,
        notes=config.notes,
        layers=layers,
        stack=stack,
        state_file=state_file,
    )


def _state_file(state: Any, folder: Path) -> Path | None:
    settings = state.get("config") if isinstance(state, dict) else None
    path = known_string(settings.get("path")) if isinstance(settings, dict) else None
    return Path(os.path.normpath(folder / path)) if path else None
