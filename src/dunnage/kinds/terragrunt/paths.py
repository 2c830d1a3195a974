"""Paths that Terragrunt cannot work in, since it reads its directory as a URL and as a glob."""

from __future__ import annotations

import re
from pathlib import Path

from dunnage.errors import DunnageError, Location
from dunnage.process.environment import plain_link_to

_FATAL_IN_URL = r"[#?]|%(?![0-9A-Fa-f]{2})"
_FATAL_IN_FOLDER = rf"{_FATAL_IN_URL}|\["


def check_names(unit: str, source: str, config: Location) -> None:
    """`unit` is its directory in the packed tree, and `source` leads from there to a local one."""
    for path, fatal in ((unit, _FATAL_IN_FOLDER), (source, _FATAL_IN_URL)):
        if found := re.search(fatal, path):
            raise DunnageError(
                f"Terragrunt cannot work with the '{found[0]}' in {path}",
                remedy="Rename that directory.",
                location=config,
            )


class PathAliases:
    """Symlinks that give Terragrunt a usable path when DUNNAGE_HOME has an unusable one."""

    def __init__(self) -> None:
        self._folders: dict[Path, Path] = {}

    def to(self, path: Path) -> str:
        for folder in path.parents:
            if re.search(_FATAL_IN_FOLDER, folder.name):
                self._folders[link := plain_link_to(folder)] = folder
                return str(link / path.relative_to(folder))
        return str(path)

    def undone(self, text: str) -> str:
        """What Terragrunt said, with the real paths."""
        for link, folder in self._folders.items():
            text = text.replace(str(link), str(folder))
        return text
