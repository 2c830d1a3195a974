"""Collects the source files that a skeleton package bundles for one component."""

from __future__ import annotations

import glob
import os
import re
import shutil
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from dunnage import disk, host
from dunnage.disk import real_parent
from dunnage.errors import DunnageError, Location, Problem
from dunnage.protocol.capabilities import PublishesModules
from dunnage.sources.ignore_file import GIT_IGNORED, Exclusions
from dunnage.sources.walker import GIT_DATA, IGNORE_FILE, literal_pattern

_UNKNOWN_YET = re.compile(r"\{os\}|\{arch\}|###ZARF_PKG_\w+###")
# A space may be part of it. In YAML, one before `#` starts a comment unless there are quotes.
_QUOTED = r"(\.\.?/[^\n\"'$]*)[\"']"
_BARE = r"(\.\.?/(?:[^\s\"'$,\]]| +(?=[^\s#\"'$,\]]))*)"
# By a file's name, how it names files that may lie outside its directory.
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
    """The files of one component, chosen as at `create`. State and plans are never included."""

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
        self._kinds: set[PublishesModules] = set()
        self.secrets: list[Problem] = []
        """The refusals of private keys and credentials files that nothing names."""
        self.omissions: list[Problem] = []
        """Those of git-ignored files that the code seems to need."""
        self.folders: set[Path] = set()

    def take(
        self, written: str, location: Location | None = None, kind: PublishesModules | None = None
    ) -> bool:
        """Add a path or a glob, relative to the definition. Returns whether it matched."""
        self._kinds |= {kind} if kind else set()
        location = location or Location(written)
        names = [written]
        if not (self._definition / written).exists():
            pattern = _UNKNOWN_YET.sub("*", written)
            names = glob.glob(pattern, root_dir=self._definition, recursive=True)  # noqa: PTH207
        paths = [Path(os.path.normpath(self._definition / name)) for name in names]
        for path in paths:
            walker = Exclusions(
                real_parent(path),
                self._definition,
                (host.home_folder(), host.cache_folder()),
                self._named,
                ask_git=kind is not None,
            )
            walker.listed.update(self._listed)
            # What the definition names is taken, wherever it is: an imported skeleton, say.
            self._add(path, _LocalSource(walker, location), is_named=True)
            if kind:  # a definition with templates cannot be linted, so the code's text has to tell
                self.omissions += kind.check_ignored(
                    walker, self._git_ignored, self._code, self._pointed_at, location
                )
        return bool(paths)

    def copy(self, top: Path, target: Path) -> None:
        for folder in self.folders:
            (target / folder.relative_to(top)).mkdir(parents=True, exist_ok=True)
        for file in self._files:
            shutil.copy(file, target / file.relative_to(top))
        for kind in self._kinds:
            kind.remove_logins(target)
        # The importer's `create` has to know what the author named.
        names = sorted(path.relative_to(top).as_posix() for path in self._unignored)
        if lines := "".join(f"!/{literal_pattern(name)}\n" for name in names):
            (target / IGNORE_FILE).write_text(lines, encoding="utf-8")

    def _add(self, path: Path, source: _LocalSource, *, is_named: bool = False) -> None:
        walker, actual = source.walker, real_parent(path)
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
            raise DunnageError(
                f"{path} links to a directory that holds it", remedy="Remove the link."
            )
        self.folders.add(path)
        for child in sorted(path.iterdir()) if path.is_dir() else ():
            self._add(child, source)

    def _follow(self, file: Path, source: _LocalSource) -> None:
        for name, pointer in _POINTERS:
            if re.fullmatch(name, file.name):
                text = disk.decode(file.read_bytes())
                self._code[Location(source.walker.show(file))] = text
                for found in re.finditer(pointer, text):
                    written = found[found.lastindex or 0]
                    target = Path(os.path.normpath(file.parent / written))
                    self._pointed_at[real_parent(target)] = source.location
                    self._add(target, source)
