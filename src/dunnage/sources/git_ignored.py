"""Which files git ignores. In a repository git is asked, and elsewhere `.gitignore` is read."""

from __future__ import annotations

import os
import re
import shutil
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from dunnage import disk
from dunnage.errors import DunnageError
from dunnage.process.capture import capture

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

# A hook's GIT_DIR would point git at another repository.
_LOCATING = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX")
# The last is how some versions say that a directory above the one asked for is ignored.
_NO_ANSWER = ("not a git repository", "invalid gitfile format", "not superset of pathspec")


class GitIgnored:
    """The git-ignored files near `root`. `root` itself never counts: the definition names it."""

    def __init__(self, root: Path, definition: Path) -> None:
        self._root = root
        self._top = Path(os.path.commonpath([root, definition]))
        self._repositories: dict[Path, Path | None] = {}
        self._listings: dict[tuple[Path, Path], frozenset[str] | None] = {}
        self._specs: dict[Path, list[tuple[Path, GitIgnoreSpec]]] = {}
        self._tops: dict[Path, Path | None] = {}

    def covering(self, path: Path) -> Path | None:
        """Return the highest ignored path among `path` and its parents, or None."""
        if path not in self._tops:
            above = self._root.is_relative_to(path) or path == path.parent
            self._tops[path] = (
                None
                if above
                else self.covering(path.parent) or (path if self._is_listed(path) else None)
            )
        return self._tops[path]

    def _is_listed(self, path: Path) -> bool:
        if repository := self._repository_of(path.parent):
            # Listing a whole monorepo is slow, and most modules stay in their own directory.
            inside = path.is_relative_to(self._root) and self._root.is_relative_to(repository)
            key = (repository, self._root if inside else repository)
            if key not in self._listings:
                self._listings[key] = self._ask_git(*key)
            if (listing := self._listings[key]) is not None:
                return str(path) in listing
        for folder, spec in reversed(self._specs_for(path.parent)):
            name = path.relative_to(folder).as_posix() + "/" * disk.is_dir(path)
            if (verdict := spec.check_file(name).include) is not None:
                return verdict
        return False

    def _repository_of(self, folder: Path) -> Path | None:
        if folder not in self._repositories:
            if os.path.lexists(folder / ".git"):
                self._repositories[folder] = folder
            else:
                at_top = folder == folder.parent
                self._repositories[folder] = None if at_top else self._repository_of(folder.parent)
        return self._repositories[folder]

    def _ask_git(self, repository: Path, scope: Path) -> frozenset[str] | None:
        """List the ignored paths. None if git is absent or does not track the root."""
        if not (git := shutil.which("git")):
            return None
        env = {name: value for name, value in os.environ.items() if name not in _LOCATING}
        env |= {"LC_ALL": "C", "GIT_CEILING_DIRECTORIES": str(repository.parent)}
        command = [git, "--literal-pathspecs", "-c", "core.fsmonitor=false", "ls-files", "-z"]
        command += ["--others", "--ignored", "--exclude-standard", "--directory", "--"]
        done = capture([*command, str(scope.relative_to(repository))], env=env, cwd=repository)
        if any(words in done.stderr for words in _NO_ANSWER):
            return None
        if done.code:
            raise DunnageError(
                f"git cannot tell which files it ignores in {repository}",
                detail=done.stderr.strip(),
                remedy="Make `git status` work there. Ignored files have to stay out of a package.",
            )
        paths = [repository / os.fsdecode(name) for name in done.stdout.split(b"\0") if name]
        if any(self._root.is_relative_to(path) for path in paths):
            return None
        # Git also lists a directory that merely holds nothing but ignored files.
        return frozenset(map(str, set(paths) - {path.parent for path in paths}))

    def _specs_for(self, folder: Path) -> list[tuple[Path, GitIgnoreSpec]]:
        """Return the `.gitignore` files that apply in `folder`, the nearest last."""
        if folder not in self._specs:
            specs = [] if self._top.is_relative_to(folder) else self._specs_for(folder.parent)
            if spec := _read(folder / ".gitignore"):
                specs = [*specs, (folder, spec)]
                holds_root = folder in self._root.parents
                if holds_root and spec.match_file(f"{self._root.relative_to(folder).as_posix()}/"):
                    specs = []
            self._specs[folder] = specs
        return self._specs[folder]


def _read(file: Path) -> GitIgnoreSpec | None:
    if not disk.is_file(file):
        return None
    from pathspec import GitIgnoreSpec

    valid = []
    for line in disk.decode(file.read_bytes()).splitlines():
        with suppress(ValueError, re.error):  # git passes over an invalid pattern
            GitIgnoreSpec.from_lines([line])
            valid.append(line)
    return GitIgnoreSpec.from_lines(valid)
