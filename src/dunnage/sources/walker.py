"""Decides which files of a directory are packed, for every kind of content."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from dunnage import disk, host
from dunnage.definition.import_merge import local_sources
from dunnage.definition.located_tree import LocatedTree
from dunnage.disk import real_parent
from dunnage.errors import DunnageError, Location, Problem, raise_errors
from dunnage.sources.credential_files import login_in, secret_in
from dunnage.sources.lock import LOCK_FILE

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

    from dunnage.definition.definition import Definition

IGNORE_FILE = ".dunnageignore"
GIT_DATA = "it is git's own data"
_WILDCARD = re.compile(r"(?<!\\)[*?\[]")


class Walker:
    """What stays out of a package, and what must not go in unless it is named.

    A file is named by its own path in the definition, or by a `!` line in `.dunnageignore` that
    ends in its name. Without a `definition` directory, as for a download, no ignore file counts and
    nothing has to be named.
    """

    def __init__(
        self,
        root: Path,
        definition: Path | None = None,
        own: Iterable[Path] = (),
        named: Iterable[Path] = (),
    ) -> None:
        """Walk `root`, a path with no links to directories. `own` are dunnage's directories."""
        self.root, self.definition = root, definition
        self._own = {path.resolve() for path in own}
        self._to_name = named
        base = definition or root
        self._above_definition = {base, *base.parents}
        self._above_root = {root, *root.parents}
        self._top = Path(os.path.commonpath([base, root]))
        self._patterns: dict[Path, GitIgnoreSpec | None] = {}
        self._applying: dict[Path, list[tuple[str, GitIgnoreSpec]]] = {}
        self._reasons: dict[Path, str | None] = {}

    @classmethod
    def of(cls, definition: Definition, source: str | Path, own: Iterable[Path] = ()) -> Walker:
        """Return the walker for a file or directory that `definition` names."""
        own = (host.home_folder(), host.cache_folder(), *own)
        folder = definition.folder.resolve()
        return cls(real_parent(folder / source), folder, own, named_in(definition))

    def reason(self, path: Path) -> str | None:
        """Why `path` stays out of the package, or None."""
        return self._inherited_reason(path)

    def is_named(self, path: Path) -> bool:
        return self.is_unignored(path) or path in self._named

    def is_unignored(self, path: Path) -> bool:
        """Whether a `!` line names it. One that ends in a wildcard names nothing."""
        ignored, pattern = self._last_match(path)
        name = pattern.removeprefix("!").rstrip("/ ").rpartition("/")[2]
        is_literal = not _WILDCARD.search(name) and re.sub(r"\\(.)", r"\1", name) == path.name
        return ignored is False and is_literal

    def secret_problem(self, file: Path, location: Location | None = None) -> Problem | None:
        """Return an error for a key, credentials or state file that is not named."""
        if self.definition and (why := self._secret_in(file)) and not self.is_named(file):
            detail = "Whoever gets the package could read it."
            return self.undecided(file, f"would be packed, and {why}", detail, location)
        return None

    def _secret_in(self, file: Path) -> str | None:
        return secret_in(file) or login_in(file)

    def undecided(self, path: Path, fault: str, detail: str, location: Location | None) -> Problem:
        """Return an error that asks the user to either name a file or ignore it."""
        name = self.show(path)
        line = literal_pattern(path.name if name.startswith("../") else f"/{name}")
        return Problem(
            f"{name} {fault}",
            detail,
            f"To leave it out, add the line `{line}` to {IGNORE_FILE} beside the definition. "
            f"To pack it, name it in the definition, or add `!{line}` there.",
            location,
        )

    def show(self, path: Path) -> str:
        return Path(os.path.relpath(path, self.definition or self.root)).as_posix()

    def entries(self, *, follow_links: bool = False) -> Iterator[tuple[Path, Path]]:
        """Yield the relative name and real path of all that is packed, directories first."""
        pending: list[tuple[Path, Path, tuple[Path, ...]]] = [(Path(), self.root, ())]
        while pending:
            name, path, above = pending.pop()
            if path in above:
                raise DunnageError(
                    f"cannot pack {self.show(self.root / name)}: "
                    "it is a link to a directory that holds it",
                    remedy=f"Remove the link, or list it in {IGNORE_FILE}.",
                )
            yield name, path
            if not path.is_dir() or path.is_symlink():
                continue
            for child in sorted(path.iterdir(), reverse=True):
                target = real_parent(child) if follow_links and child.is_symlink() else child
                if not (self.reason(child) or self.reason(target)):
                    pending.append((name / child.name, target, (*above, path)))

    def root_problem(self, location: Location | None = None) -> Problem | None:
        """Return an error if the source that the definition names is itself excluded."""
        if not (reason := self.reason(self.root)):
            return None
        remedy = "Remove it here, or stop excluding it."
        return Problem(f"{self.show(self.root)} is not packed: {reason}", "", remedy, location)

    def problems(
        self, location: Location | None = None, *, follow_links: bool = False
    ) -> list[Problem]:
        """Return all the errors that stop `root` from being packed."""
        try:
            if problem := self.root_problem(location):
                return [problem]
            return self._secrets(self.entries(follow_links=follow_links), location, follow_links)
        except DunnageError as error:
            return list(error.about(location=location).problems)
        except OSError as error:
            return list(self._unreadable(error).about(location=location).problems)

    def copy(self, target: Path, *, follow_links: bool = False) -> None:
        """Copy what is packed of `root`, or refuse. Links stay links, unless they are followed."""
        raise_errors(filter(None, [self.root_problem()]))
        try:
            entries = list(self.entries(follow_links=follow_links))
            raise_errors(self._secrets(entries, None, follow_links))
            target.parent.mkdir(parents=True, exist_ok=True)
            for name, path in entries:
                if name.parts and path.is_symlink() and not follow_links:
                    (target / name).symlink_to(path.readlink())
                elif path.is_dir():
                    (target / name).mkdir(exist_ok=True)
                else:
                    _copy_file(path, target / name)
        except OSError as error:
            raise self._unreadable(error) from error

    def _secrets(
        self, entries: Iterable[tuple[Path, Path]], location: Location | None, follow_links: bool
    ) -> list[Problem]:
        files = (path for name, path in entries if name.parts)
        found = (
            self.secret_problem(f, location) for f in files if follow_links or not f.is_symlink()
        )
        return list(dict.fromkeys(filter(None, found)))

    def _unreadable(self, error: OSError) -> DunnageError:
        return DunnageError(
            f"cannot pack {error.filename or self.show(self.root)}: {error.strerror or error}",
            remedy=f"Check the path and its permissions, or list it in {IGNORE_FILE}.",
        )

    def _inherited_reason(self, path: Path) -> str | None:
        if path not in self._reasons:
            self._reasons[path] = self._find_reason(path)
        return self._reasons[path]

    def _find_reason(self, path: Path) -> str | None:
        if path in self._above_definition or path == path.parent:
            return None
        if inherited := self._inherited_reason(path.parent):
            return inherited
        if path.name == ".git":
            return GIT_DATA
        # A downloaded root lies within the scratch directory, and is not excluded with it.
        if path not in self._above_root:
            if path in self._own or _is_in_store(path):
                return "it is dunnage's own data"
            if reason := self._never_packed(path):
                return reason
        if self._last_match(path)[0]:
            return f"{IGNORE_FILE} lists it"
        if os.path.islink(path) and os.path.isfile(path):  # noqa: PTH113, PTH114
            return self._inherited_reason(path.resolve())
        return None

    def _never_packed(self, path: Path) -> str | None:
        """Return why `path` is never packed. Subclasses add their own rules."""
        steers = path.name == IGNORE_FILE or path == self._lock_file
        return "only `create` reads it" if steers else None

    @cached_property
    def _named(self) -> set[Path]:
        return set(self._to_name)

    @cached_property
    def _lock_file(self) -> Path | None:
        return self.definition and self.definition / LOCK_FILE

    def _last_match(self, path: Path) -> tuple[bool | None, str]:
        """Whether `.dunnageignore` lists it, and by which line. The nearest file decides."""
        if applying := self._patterns_for(path.parent):
            name = path.name + "/" * disk.is_dir(path)
            for prefix, patterns in applying:
                if (found := patterns.check_file(prefix + name)).index is not None:
                    return found.include, str(
                        getattr(patterns.patterns[found.index], "pattern", "")
                    )
        return None, ""

    def _patterns_for(self, parent: Path) -> list[tuple[str, GitIgnoreSpec]]:
        """Return the ignore files that apply in `parent`, each with the path down to it."""
        if self.definition is None:
            return []
        if parent not in self._applying:
            top = Path(os.path.commonpath([self._top, parent]))
            folders = [each for each in (parent, *parent.parents) if each.is_relative_to(top)]
            self._applying[parent] = [
                ("" if folder == parent else f"{os.path.relpath(parent, folder)}/", patterns)
                for folder in dict.fromkeys([*folders, self.definition])
                if (patterns := self._patterns_in(folder))
            ]
        return self._applying[parent]

    def _patterns_in(self, folder: Path) -> GitIgnoreSpec | None:
        if folder not in self._patterns:
            file = folder / IGNORE_FILE
            self._patterns[folder] = self._read(file) if disk.is_file(file) else None
        return self._patterns[folder]

    def _read(self, file: Path) -> GitIgnoreSpec:
        from pathspec import GitIgnoreSpec

        name = self.show(file)
        lines = disk.read_text(file, shown_as=name).splitlines()
        for number, line in enumerate(lines, 1):
            try:
                GitIgnoreSpec.from_lines([line])
            except (ValueError, re.error) as error:
                raise DunnageError(
                    "this is not a valid pattern",
                    remedy="Write it as you would in a .gitignore file.",
                    location=Location(name, number, line),
                ) from error
        return GitIgnoreSpec.from_lines(lines)


def _is_in_store(path: Path) -> bool:
    """Whether it is a top directory of a store, which `--store` may have put beside the code."""
    marker = path.parent / "locks" / ".writing"
    return path.name in ("deployments", "locks") and os.path.isfile(marker)  # noqa: PTH113


def _copy_file(source: Path, target: Path) -> None:
    if source.exists() and not source.is_file():
        raise OSError(0, "it is a socket, a pipe or a device", str(source))
    shutil.copy(source, target)


def literal_pattern(path: str) -> str:
    """Return the line of an ignore file that matches only this path."""
    return re.sub(r"[*?\[\]\\]|^[#!]| $", r"\\\g<0>", path)


def named_in(definition: Definition) -> Iterator[Path]:
    """Yield the paths that a definition names explicitly, which may therefore be packed."""
    package, folder = LocatedTree.of(definition.document), definition.folder
    for component in package.items("components"):
        yield from named_by(package, component, folder)


def named_by(package: LocatedTree, component: LocatedTree, folder: Path) -> Iterator[Path]:
    for source in local_sources(package, component, folder):
        yield real_parent(folder / source.text())
    for file in component.find("terraform.varFiles.*"):
        yield real_parent(folder / component.text("terraform", "source") / file.text())
