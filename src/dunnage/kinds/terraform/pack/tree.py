"""The files chosen from one origin, and their copy under their common ancestor."""

from __future__ import annotations

import hashlib
import os
import shutil
from pathlib import Path

from dunnage import disk
from dunnage.disk import exists, real, real_parent
from dunnage.errors import DunnageError, Location, Problem
from dunnage.hcl.module import ModuleOrigin, unreadable
from dunnage.sources.ignore_file import GIT_IGNORED


class FileTree:
    """A link to a file becomes a copy. A link to a directory stays, and its target comes along."""

    def __init__(self, origin: ModuleOrigin) -> None:
        self.origin = origin
        self.taken: dict[Path, Location] = {}
        """What was asked for, as against what only lies in such a directory, and who asked."""
        self.problems: list[Problem] = []
        self.git_ignored: list[Path] = []
        """What lies in a packed directory, and is left out only because git ignores it."""
        self._grafted: dict[Path, ModuleOrigin] = {}
        self._files: dict[Path, Path] = {}
        self._links: dict[Path, Path] = {}
        self._folders: set[Path] = set()
        self._walked: set[Path] = set()
        self._runnable: set[Path] = set()

    def __contains__(self, path: Path) -> bool:
        return path in self._files or path in self._walked

    @property
    def top(self) -> Path:
        return Path(os.path.commonpath(self._folders))

    def take(self, base: Path, written: str, location: Location) -> None:
        """A file or a whole directory, unless it is excluded."""
        path = real_parent(base / written)
        if self.origin.holds(path) and not self.origin.exclusions.reason(path):
            self.make_way(base, written)
            self.taken.setdefault(path, location)
            self._add(path)

    def make_way(self, base: Path, written: str) -> None:
        """Keep each directory and link on the way to `written`, so that the path still works."""
        *steps, last = Path(written).parts or (".",)
        here = base
        if not written.startswith("/"):
            self._folders.add(base)
            for step in (*steps, last) if (base / written).is_dir() else steps:
                here = here.parent if step == ".." else here / step
                if here.is_symlink():
                    self._folders.add(here.parent)
                    self._links[here] = real(here)
                    here = real(here)
                self._folders.add(here)

    def make_room(self, base: Path, written: str) -> None:
        """Reach up as far as `written` does, so that a file written there lies in the package."""
        highest = base
        for step in Path(os.path.normpath(written)).parts:
            highest = highest.parent if step == ".." else highest
        if self.origin.holds(highest):
            self._folders.add(highest)

    def graft(
        self, source: Path, target: Path, origin: ModuleOrigin, *, runnable: bool = False
    ) -> None:
        """Put a file or directory from `origin` at another place, over what is there."""
        pending: list[tuple[Path, Path, tuple[Path, ...]]] = [(source, target, ())]
        while pending:
            source, target, above = pending.pop()
            if origin.exclusions.reason(source) or real(source) in above:
                continue
            if source.is_dir():
                self._folders.add(target)
                above = (*above, real(source))
                pending += [
                    (real_parent(p), real(target) / p.name, above) for p in source.iterdir()
                ]
            elif source.is_file():
                self._folders.add(target.parent)
                self._files[target], self._grafted[target] = source, origin
                self._runnable.update([target] if runnable else [])

    def secret_problems(self, location: Location) -> list[Problem]:
        """The private keys and credentials files among those chosen, which nothing names."""
        found = (
            self._grafted.get(path, self.origin).exclusions.secret_problem(source, location)
            for path, source in sorted(self._files.items())
        )
        return list(filter(None, found))

    def _add(self, path: Path) -> None:
        if path.is_dir():
            self._walk(path)
        elif path.is_file():
            self._folders.add(path.parent)
            self._files.setdefault(path, path)

    def _walk(self, folder: Path) -> None:
        if folder in self._walked:
            return
        self._walked.add(folder)
        self._folders.add(folder)
        try:
            paths = sorted(folder.iterdir())
        except OSError as error:
            self.problems.append(unreadable(self.origin.show(folder), error))
            return
        for path in paths:
            if reason := self.origin.exclusions.reason(path):
                self.git_ignored += [path] if reason == GIT_IGNORED else []
                continue
            if path.is_symlink():
                self._follow(path)
            else:
                self._add(path)

    def _follow(self, link: Path) -> None:
        target = real(link)
        location = Location(self.origin.show(link.parent).removesuffix("/.") + f"/{link.name}")
        if not self.origin.holds(target):
            self._skip("it leads out of the downloaded module", location)
        elif not exists(target):
            self._skip("it leads nowhere", location)
        elif not target.is_dir():
            self.taken.setdefault(target, location)
            self._add(link)
        elif not self.origin.exclusions.reason(target):
            self._links[link] = target
            self._folders.add(target)
            if not link.is_relative_to(target):  # a link upwards is a way to other things
                self.taken.setdefault(target, location)
                self._walk(target)

    def _skip(self, reason: str, location: Location) -> None:
        remedy = "If the code needs it, supply a file there with `workspaceFiles`."
        summary = f"this link is left out: {reason}"
        self.problems.append(Problem(summary, "", remedy, location, "warning"))

    def write(self, destination: Path) -> str:
        """Copy it all, and return a digest of the names, contents and run bits."""
        top, digest = self.top, hashlib.sha256()
        for folder in self._folders:
            (destination / folder.relative_to(top)).mkdir(parents=True, exist_ok=True)
        for path in sorted({*self._files, *self._links}):
            name = path.relative_to(top)
            if path in self._files:
                summary = self._copy(path, destination / name)
            else:
                summary = os.path.relpath(self._links[path], path.parent)
                (destination / name).symlink_to(summary)
            digest.update(os.fsencode(f"{name}\0{summary}\0"))
        return f"sha256:{digest.hexdigest()}"

    def _copy(self, path: Path, target: Path) -> str:
        source = self._files[path]
        try:
            stream = source.open("rb")
        except OSError as error:
            raise DunnageError.of([unreadable(self.origin.show(source), error)]) from error
        mode = 0o755 if source.stat().st_mode & 0o111 or path in self._runnable else 0o644
        with stream, disk.replacing(target, mode=mode, durable=False) as copy:
            shutil.copyfileobj(stream, copy)
            stream.seek(0)
            return f"{mode:o} {hashlib.file_digest(stream, 'sha256').hexdigest()}"
