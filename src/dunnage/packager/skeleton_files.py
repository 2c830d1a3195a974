"""The source files that a component's paths lead to, for a skeleton to carry."""

from __future__ import annotations

import glob
import os
import re
import shutil
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from dunnage import disk, host
from dunnage.errors import DunnageError, Location, Problem
from dunnage.kinds.terraform.pack.logins import remove_logins_from_skeleton
from dunnage.kinds.terraform.pack.omissions import Omissions
from dunnage.sources.ignore_file import GIT_IGNORED, Exclusions
from dunnage.sources.walker import GIT_DATA, IGNORE_FILE, literal_pattern, located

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


class _LocalSource(NamedTuple):
    walker: Exclusions
    location: Location


class LocalFiles:
    """The walker decides here as it does at `create`. State and saved plans always stay behind."""

    def __init__(
        self, definition: Path, named: Collection[Path] = (), listed: Collection[Path] = ()
    ) -> None:
        """`listed` is what `include` and `varFiles` name, which git cannot keep out."""
        self._definition, self._named, self._listed = definition, named, listed
        self._files: set[Path] = set()
        self._git_ignored: list[Path] = []
        self._code: dict[Location, str] = {}
        self._pointed_at: dict[Path, Location] = {}
        self._unignored: set[Path] = set()
        self._has_module = False
        self.secrets: list[Problem] = []
        """The refusals of private keys and credentials files that nothing names."""
        self.omissions: list[Problem] = []
        """Those of git-ignored files that the code seems to need."""
        self.folders: set[Path] = set()

    def take(
        self, written: str, location: Location | None = None, *, is_module: bool = False
    ) -> bool:
        """A path or a pattern, from the definition's folder. Returns whether it led anywhere."""
        self._has_module |= is_module
        location = location or Location(written)
        names = [written]
        if not (self._definition / written).exists():
            pattern = _UNKNOWN_YET.sub("*", written)
            names = glob.glob(pattern, root_dir=self._definition, recursive=True)  # noqa: PTH207
        paths = [Path(os.path.normpath(self._definition / name)) for name in names]
        for path in paths:
            walker = Exclusions(
                located(path),
                self._definition,
                (host.home_folder(), host.cache_folder()),
                self._named,
                ask_git=is_module,
            )
            walker.listed.update(self._listed)
            # What the definition names is taken, wherever it is: an imported skeleton, say.
            self._add(path, _LocalSource(walker, location), is_named=True)
            if is_module:
                self._check_omissions(walker, location)
        return bool(paths)

    def copy(self, top: Path, target: Path) -> None:
        for folder in self.folders:
            (target / folder.relative_to(top)).mkdir(parents=True, exist_ok=True)
        for file in self._files:
            shutil.copy(file, target / file.relative_to(top))
        if self._has_module:
            remove_logins_from_skeleton(target)
        # The importer's `create` has to know what the author named.
        names = sorted(path.relative_to(top).as_posix() for path in self._unignored)
        if lines := "".join(f"!/{literal_pattern(name)}\n" for name in names):
            (target / IGNORE_FILE).write_text(lines, encoding="utf-8")

    def _add(self, path: Path, source: _LocalSource, *, is_named: bool = False) -> None:
        walker, actual = source.walker, located(path)
        if path in self._files or not path.exists():
            return
        reason = walker.reason(actual)
        if reason and not (is_named and reason != GIT_DATA):
            self._git_ignored += [actual] if reason == GIT_IGNORED else []
            return
        if walker.is_unignored(actual):
            self._unignored.add(path)
        if path.is_file():
            if problem := walker.secret_problem(actual, source.location):
                self.secrets.append(problem)
            self._files.add(path)
            self.folders.add(path.parent)
            self._follow(path, source)
            return
        if path.is_symlink() and path.parent.resolve().is_relative_to(path.resolve()):
            raise DunnageError(f"{path} links to a folder that holds it", remedy="Remove the link.")
        self.folders.add(path)
        for child in sorted(path.iterdir()) if path.is_dir() else ():
            self._add(child, source)

    def _check_omissions(self, walker: Exclusions, location: Location) -> None:
        """A definition with templates cannot be linted yet, so the code's text has to tell."""
        omissions = Omissions(walker, self._git_ignored)
        folders = [path.parent for path in self._git_ignored]
        omissions.check_engine(folders, [walker.root], location)
        omissions.check_texts(self._code)
        omissions.check_paths(
            {p: at for p, at in self._pointed_at.items() if walker.git_ignored(p)}
        )
        self.omissions += omissions.problems()

    def _follow(self, file: Path, source: _LocalSource) -> None:
        for name, pointer in _POINTERS:
            if re.fullmatch(name, file.name):
                text = disk.decode(file.read_bytes())
                self._code[Location(source.walker.show(file))] = text
                for found in re.finditer(pointer, text):
                    written = found[found.lastindex or 0]
                    target = Path(os.path.normpath(file.parent / written))
                    self._pointed_at[located(target)] = source.location
                    self._add(target, source)
