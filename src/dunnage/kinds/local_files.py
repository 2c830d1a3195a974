"""The source files that a component's paths lead to, for a skeleton to carry."""

from __future__ import annotations

import glob
import os
import re
import shutil
from pathlib import Path

from dunnage import disk
from dunnage.errors import DunnageError
from dunnage.kinds.terraform.pack.exclusions import Exclusions

_UNKNOWN_YET = re.compile(r"\{os\}|\{arch\}|###ZARF_PKG_\w+###")
# A space may be part of it. In YAML, one before `#` starts a comment unless there are quotes.
_QUOTED = r"(\.\.?/[^\n\"'$]*)[\"']"
_BARE = r"(\.\.?/(?:[^\s\"'$,\]]| +(?=[^\s#\"'$,\]]))*)"
# By a file's name, how it names files that may lie outside its folder.
_POINTERS = (
    (r".*\.(tf|tofu|hcl)", rf"(?m)^[^#\n]*\bsource\s*=\s*\"{_QUOTED}"),
    (r".*\.(tf|tofu)\.json", rf"\"source\"\s*:\s*\"{_QUOTED}"),
    (r"[kK]ustomization(\.ya?ml)?", rf"(?m)^\s*(?:- |-? ?path: )\s*(?:[\"']{_QUOTED}|{_BARE})"),
    (
        r"(Chart|requirements)\.yaml",
        rf"(?m)^[^#\n]*(?:[\"']file://{_QUOTED}|(?<![\"'])file://{_BARE})",
    ),
)


class LocalFiles:
    """State, saved plans, and what `.dunnageignore` lists stay behind, as they do at `create`."""

    def __init__(self, definition: Path) -> None:
        self._definition = definition
        self._exclusions = Exclusions(definition, definition)
        self._files: set[Path] = set()
        self.folders: set[Path] = set()

    def take(self, written: str) -> bool:
        """A path or a pattern, from the definition's folder. Returns whether it led anywhere."""
        names = [written]
        if not (self._definition / written).exists():
            pattern = _UNKNOWN_YET.sub("*", written)
            names = glob.glob(pattern, root_dir=self._definition, recursive=True)  # noqa: PTH207
        paths = [Path(os.path.normpath(self._definition / name)) for name in names]
        for path in paths:
            # What the definition names is taken, wherever it is: an imported skeleton, say.
            self._add(path, path)
        return bool(paths)

    def copy(self, top: Path, target: Path) -> None:
        for folder in self.folders:
            (target / folder.relative_to(top)).mkdir(parents=True, exist_ok=True)
        for file in self._files:
            shutil.copy(file, target / file.relative_to(top))

    def _add(self, path: Path, named: Path) -> None:
        if path in self._files or not path.exists():
            return
        if path != named and self._exclusions.reason(path):
            return
        if path.is_file():
            self._files.add(path)
            self.folders.add(path.parent)
            self._follow(path)
            return
        if path.is_symlink() and path.parent.resolve().is_relative_to(path.resolve()):
            raise DunnageError(f"{path} links to a folder that holds it", remedy="Remove the link.")
        self.folders.add(path)
        for child in path.iterdir() if path.is_dir() else ():
            self._add(child, named)

    def _follow(self, file: Path) -> None:
        for name, pointer in _POINTERS:
            if re.fullmatch(name, file.name):
                for found in re.finditer(pointer, disk.decode(file.read_bytes())):
                    written = found[found.lastindex or 0]
                    self._add(Path(os.path.normpath(file.parent / written)), file)
