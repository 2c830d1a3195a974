"""Finds the Go programs on PATH that would also work on another machine."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from dunnage import host
from dunnage.sources import elf


@dataclass(frozen=True)
class Installed:
    by_version: dict[str, Path] = field(default_factory=dict)
    """In the order of PATH."""
    passed_over: list[str] = field(default_factory=list)
    """Why each of the others was skipped."""

    def describe(self, command: str) -> list[str]:
        seen = [f"{path} is version {version}." for version, path in self.by_version.items()]
        return [*seen, *self.passed_over] or [f"There is no {command} on PATH."]


def search_path(
    command: str, title: str, go_package: bytes, version_of: Callable[[Path], str | None]
) -> Installed:
    """`go_package` is named inside the real program, and not inside a version manager's shim."""
    found = Installed()
    folders = (Path(folder) for folder in os.get_exec_path() if Path(folder).is_absolute())
    for path in dict.fromkeys(folder / command for folder in folders):
        if not (os.access(path, os.R_OK | os.X_OK) and path.is_file()):
            continue
        if objection := why_not_portable(path, title, go_package):
            found.passed_over.append(f"{path} {objection}.")
        elif version := version_of(path):
            found.by_version.setdefault(version, path)
        else:
            found.passed_over.append(f"{path} does not report a version of {title}.")
    return found


def why_not_portable(path: Path, title: str, go_package: bytes) -> str | None:
    # Decided without running it: a version manager's shim may start a download.
    if not (binary := elf.inspect(path)):
        return "is a script, which would not work on another machine"
    with elf.mapped(path) as data:
        if data.find(go_package) < 0:
            return f"is a shim or another program, not {title} itself"
    if not host.this_platform().startswith(binary.platform):
        return f"is built for {binary.platform}"
    if binary.libraries:
        return f"needs {', '.join(binary.libraries)}, which another machine may lack"
    return None
