"""The files, variables, programs and dependencies that one unit's configuration refers to."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path

from dunnage.errors import Location, Problem
from dunnage.hcl.ast import Block
from dunnage.hcl.json_syntax import Schema
from dunnage.hcl.module import SourceFile, read_file
from dunnage.hcl.values import Unknown

_SCHEMA: Schema = {
    "": {
        **dict.fromkeys(("terraform", "locals", "include", "dependencies", "remote_state"), 0),
        **dict.fromkeys(("dependency", "generate", "feature"), 1),
    },
    "terraform": dict.fromkeys(("before_hook", "after_hook", "error_hook", "extra_arguments"), 1),
}


@dataclass(frozen=True)
class EnvironmentRead:
    required: bool
    """Terragrunt surely fails without it."""
    location: Location
    has_default: bool = False


@dataclass(frozen=True)
class UnitDependency:
    path: Path | None
    """A unit's directory or file. None if only a run can tell."""
    location: Location
    gives_outputs: bool = True
    is_certain: bool = True
    """False if only a run can tell whether it is enabled."""
    mocks_apply: bool = False
    """An apply takes its `mock_outputs` if it has no outputs."""


@dataclass
class Disk:
    """The user's files, with each unit of a stack where Terragrunt will generate it."""

    base: Path
    show: Callable[[Path], str]
    environment: Mapping[str, str | Unknown] = field(default_factory=dict)
    """What `get_env` will find, by name or pattern. A value may be unknown."""
    generated: dict[Path, Path] = field(default_factory=dict)
    """The directory that each generated one is a copy of."""
    _parsed: dict[Path, tuple[SourceFile, list[Problem]]] = field(default_factory=dict)

    def seeing(self, environment: Mapping[str, str | Unknown]) -> Disk:
        """The same files, to be read again with another environment."""
        return replace(self, environment=environment, generated={})

    def variable(self, name: str) -> str | Unknown | None:
        return next((v for each, v in self.environment.items() if fnmatchcase(name, each)), None)

    def actual(self, path: Path) -> Path:
        path = Path(os.path.normpath(path))
        for folder in (path, *path.parents) if self.generated else ():
            if folder in self.generated:
                return self.generated[folder] / path.relative_to(folder)
        return path

    def parse(self, path: Path, problems: list[Problem] | None = None) -> SourceFile:
        """What is wrong with the file is added to `problems`."""
        path = self.actual(path)
        if path not in self._parsed:
            found: list[Problem] = []
            file = read_file(path, path.name, self.show(path), found, _SCHEMA)
            if file.is_json:
                file.body.blocks[:] = [b for each in file.body.blocks for b in _labelled(each)]
            self._parsed[path] = file, found
        file, found = self._parsed[path]
        if problems is not None:
            problems += found
        return file


def _labelled(block: Block) -> Iterator[Block]:
    """In JSON, `include` is either one block or an object of them by label."""
    if block.type != "include" or "path" in block.attributes:
        yield block
        return
    for label, body in block.attributes.items():
        yield Block("include", (label,), body.start, {k.value: v for k, v in body.items()})


@dataclass
class UnitReferences:
    disk: Disk
    folder: Path
    """The unit's."""
    files: dict[Path, Location] = field(default_factory=dict)
    environment: dict[str, EnvironmentRead] = field(default_factory=dict)
    commands: list[tuple[list[str], Location, bool]] = field(default_factory=list)
    """What hooks and `run_cmd` start, and whether Terragrunt reads the output."""
    dependencies: list[UnitDependency] = field(default_factory=list)
    anchors: set[str] = field(default_factory=set)
    """The directories that functions gave. Any other absolute path is the deploying machine's."""
    landmarks: set[Path] = field(default_factory=set)
    """What `find_in_parent_folders` found, which has to be there to be found again."""
    repository: Path | None = None
    reads_names: bool = False
    """It takes paths apart, so the names of the directories above it matter."""
    reading: list[Path] = field(default_factory=list)
    """The files that `read_terragrunt_config` is in the middle of."""
    evaluated: set[Path] = field(default_factory=set)
    """The configuration files and templates, whose functions Terragrunt calls."""
    reads_features: bool = False
    problems: list[Problem] = field(default_factory=list)
    awaited: dict[str, Location] = field(default_factory=dict)
    """The environment variables that decide what is packed, and have no value."""
    needs_site: bool = False
    """Terragrunt can evaluate it only with files or state that the package does not hold."""

    @property
    def variables_read(self) -> list[str]:
        return [*self.environment, *["TG_FEATURE"] * self.reads_features]

    def inherit(self, stack: UnitReferences) -> None:
        """A stack is generated again for each step of its units, so they need what it needs."""
        self.anchors |= stack.anchors
        for name, read in stack.environment.items():
            self.note_variable(name, read)

    def note_variable(self, name: str, read: EnvironmentRead) -> None:
        known = self.environment.get(name)
        if not known or (read.required, known.has_default) > (known.required, read.has_default):
            self.environment[name] = read

    def cannot_work_out(self, what: str, value: Unknown, location: Location) -> None:
        """Record that something which decides what is packed is unknown."""
        self.awaited |= dict.fromkeys(value.awaits, location)
        if not value.awaits:
            remedy = "Check it. It may use values, locals, files and `get_env`, but no command."
            self.problems.append(Problem(f"{what} cannot be worked out", "", remedy, location))

    def take(self, path: Path, location: Location) -> bool:
        actual = self.disk.actual(path)
        if found := os.path.exists(actual):  # noqa: PTH110
            self.files.setdefault(actual, location)
        return found
