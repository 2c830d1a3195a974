"""The files that a command will find where it runs, read from where they lie now."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from dunnage.disk import is_file, real_parent
from dunnage.hcl.module import ModuleOrigin
from dunnage.kinds.terraform.pack.shell.text import is_known

HERE = "/\4"
"""Starts an absolute path within the code. Any other one is the deploying machine's."""
_LARGEST = 1 << 20


@dataclass(frozen=True)
class CodeFile:
    shown: str
    text: str


@dataclass(frozen=True)
class CodeFiles:
    """Downloaded code can read only its own package here, as it may put what it reads in a URL."""

    root: Path
    """Where the engine runs."""
    origins: Sequence[ModuleOrigin]
    placed: Mapping[Path, Path | None] = field(default_factory=dict)
    """What `workspaceFiles` puts at each path: a file or directory, or None for a tool."""
    copied: Path | None = None
    """A directory whose files Terragrunt copies over the root."""
    anchors: Collection[str] = ()
    """Absolute directories that Terragrunt's functions have given."""

    def locate(self, written: str, folder: Path | None = None) -> Path | None:
        if not is_known(written) or len(written) > 1000 or written.startswith("~"):
            return None
        if written.startswith("/") and not written.startswith((HERE, *self.anchors)):
            return None
        return Path(os.path.normpath((folder or self.root) / written.removeprefix(HERE)))

    def has(self, path: Path | None) -> bool:
        return path in self.placed or bool(self.content(path))

    def read(self, path: Path | None) -> CodeFile | None:
        """None if the package will have no text file there."""
        if not (content := self.content(path)):
            return None
        try:
            with content.open("rb") as stream:
                data = stream.read(_LARGEST)
        except OSError:
            return None  # packing it says what is wrong
        downloads = (each for each in self.origins if each.package and each.holds(content))
        origin = next(downloads, self.origins[0])
        text = data.decode(errors="replace")
        return CodeFile(origin.show(content), text) if is_known(text) else None

    def content(self, path: Path | None) -> Path | None:
        """The file whose bytes will stand at a path."""
        if path is None:
            return None
        for target, source in self.placed.items():
            is_within = path.is_relative_to(target)
            if is_within and (source is None or is_file(source / path.relative_to(target))):
                return source and source / path.relative_to(target)
        places = [real_parent(path)]
        if self.copied and path.is_relative_to(self.root):
            places.insert(0, real_parent(self.copied / path.relative_to(self.root)))
        return next(filter(None, (o.content_of(p) for p in places for o in self.origins)), None)
