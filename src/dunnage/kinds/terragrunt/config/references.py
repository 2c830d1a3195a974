"""The files, variables, programs and dependencies that one unit's configuration refers to."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from dunnage.errors import Location, Problem
from dunnage.hcl.json_syntax import Schema
from dunnage.hcl.module import SourceFile, read_file
from dunnage.hcl.values import Unknown

_SCHEMA: Schema = {
    "": {
        **dict.fromkeys(("terraform", "locals", "include", "dependencies", "remote_state"), 0),
        **dict.fromkeys(("dependency", "generate"), 1),
    },
    "terraform": dict.fromkeys(("before_hook", "after_hook", "error_hook", "extra_arguments"), 1),
}


@dataclass(frozen=True)
class EnvironmentRead:
    required: bool
    location: Location


@dataclass(frozen=True)
class UnitDependency:
    path: Path | None
    """A unit's directory or file. None if only a run can tell."""
    location: Location
    gives_outputs: bool = True


@dataclass
class Disk:
    """The user's files, with each unit of a stack where Terragrunt will generate it."""

    base: Path
    show: Callable[[Path], str]
    environment: Mapping[str, str | Unknown] = field(default_factory=dict)
    """What `get_env` will find, by name or pattern. A value may be unknown."""
    generated: dict[Path, Path] = field(default_factory=dict)
    """The directory that each generated one is a copy of."""
    problems: list[Problem] = field(default_factory=list)
    _parsed: dict[Path, SourceFile] = field(default_factory=dict)

    def actual(self, path: Path) -> Path:
        path = Path(os.path.normpath(path))
        for folder in (path, *path.parents):
            if folder in self.generated:
                return self.generated[folder] / path.relative_to(folder)
        return path

    def parse(self, path: Path) -> SourceFile:
        path = self.actual(path)
        if path not in self._parsed:
            self._parsed[path] = read_file(path, path.name, self.show(path), self.problems, _SCHEMA)
        return self._parsed[path]


@dataclass
class UnitReferences:
    disk: Disk
    folder: Path
    """The unit's."""
    files: dict[Path, Location] = field(default_factory=dict)
    environment: dict[str, EnvironmentRead] = field(default_factory=dict)
    programs: dict[str, Location] = field(default_factory=dict)
    commands: list[tuple[list[str], Location]] = field(default_factory=list)
    """The same, with their arguments."""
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

    def take(self, path: Path, location: Location) -> bool:
        actual = self.disk.actual(path)
        if found := os.path.exists(actual):  # noqa: PTH110
            self.files.setdefault(actual, location)
        return found
