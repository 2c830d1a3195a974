"""Where code comes from: the user's own disk, or one downloaded package."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from dunnage.disk import is_file, real
from dunnage.sources.ignore_file import Exclusions

if TYPE_CHECKING:
    from dunnage.hcl.module import SourceFile


@dataclass(frozen=True, eq=False)
class ModuleOrigin:
    base: Path
    """What shown paths start from."""
    exclusions: Exclusions
    prefix: str = ""
    package: Path | None = None
    """The directory of a download. Nothing in it may reach the builder's other files."""
    stand_ins: Mapping[Path, Path] = field(default_factory=dict)
    """The files that `workspaceFiles` places, by their target."""
    generated: Mapping[Path, SourceFile] = field(default_factory=dict)
    """Those that `generate` will write. They are read as code, and are not packed."""

    def show(self, path: Path) -> str:
        """The path as its author knows it, which is the same on any machine."""
        return self.prefix + os.path.relpath(path, self.base) if self.holds(path) else path.name

    def holds(self, path: Path) -> bool:
        return self.package is None or real(path).is_relative_to(self.package)

    def content_of(self, path: Path) -> Path | None:
        """The file whose bytes will stand at `path` in the package, if any."""
        if path in self.stand_ins:
            return self.stand_ins[path]
        if path in self.generated:
            return None
        packed = is_file(path) and self.holds(path) and not self.exclusions.reason(path)
        return path if packed else None
