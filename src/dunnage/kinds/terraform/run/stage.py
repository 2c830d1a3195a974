"""Staging a root module in its workspace, a directory that lasts between runs.

The root keeps one absolute path for life, since `path.cwd` and `abspath()` end up in state. Spare
levels named `_` stand above it, so that a later version can reach further up (`../../x`). Where a
version's directory names differ from the path's, links supply them.
"""

from __future__ import annotations

import hashlib
import os
import posixpath
import re
import shutil
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

from dunnage import disk
from dunnage.archive.content_store import ContentStore
from dunnage.archive.tarball import unpack_folder
from dunnage.errors import DunnageError
from dunnage.frozen import Frozen
from dunnage.hcl.zarf_tokens import substitute
from dunnage.kinds.terraform.packed import TREE
from dunnage.kinds.terraform.run.diagnostics import BACKEND_FILE, INPUTS_FILE
from dunnage.kinds.terraform.run.root import Root
from dunnage.state.records import digest_of

PLAN_FILE = "plan.tfplan"
STEP_FILES = (INPUTS_FILE, BACKEND_FILE, PLAN_FILE)
"""In `Workspace.private`, for the length of one step. They hold its inputs."""
_SPARE = ("_",) * 4
Levels = tuple[str, ...]


class _Staged(Frozen):
    key: str = ""
    levels: Levels = ()
    files: dict[str, str] = {}
    """What staging placed, relative to the root, with a digest. All else was written by a run."""
    filled: tuple[str, ...] | None = None
    """Those that have inputs filled into them. None if an earlier dunnage staged them."""


class Workspace:
    def __init__(self, folder: Path, content: ContentStore) -> None:
        self.folder = disk.private_folder(folder)
        self.private = disk.private_folder(folder / "private")
        self._content = content
        self._listing = self.private / "staged.json"
        self._staged = _Staged()
        if self._listing.exists():
            with suppress(ValueError):  # staging again mends it
                self._staged = _Staged.model_validate_json(self._listing.read_bytes())

    @property
    def levels(self) -> Levels:
        return self._staged.levels

    @property
    def root(self) -> Path:
        return self.folder.joinpath(*self.levels)

    @property
    def key(self) -> str:
        return self._staged.key

    def is_as_packed(self, name: str) -> bool:
        """Whether this file, relative to the root, came from the package and is unchanged."""
        placed = self._staged.files.get(name)
        return placed is not None and placed == entry_digest(self.root / name)

    def stage(self, root: Root, recorded: Levels) -> None:
        """Make the packed files those of `root`. `recorded` is the path of its earlier runs."""
        if stray := next((each for each in recorded if each == ".." or "/" in each), None):
            raise DunnageError(
                f"the record names a directory outside its workspace: {stray!r}",
                remedy="Restore the deployment from a backup that you trust.",
            )
        desired, before = root.desired, self._staged
        tools = [each.model_dump() for each in desired.tools if root.settings.workspace_files]
        placed = [each.model_dump() for each in root.settings.workspace_files]
        key = digest_of([desired.content and desired.content.digest, root.token_values])
        key = digest_of([key, root.packed.root, tools, placed])
        if root.generated:
            key = digest_of([key, [[each.path, each.text] for each in root.generated]])
        intact = all(os.path.lexists(self.root / name) for name in before.files)
        intact &= before.filled is not None
        if key == before.key and intact and recorded in ((), before.levels):
            return
        scratch = self.private / "unpacked"
        disk.remove_tree(scratch)
        tree = self._unpack(root, scratch)
        real = PurePosixPath(root.packed.root).parts
        levels = _fit(recorded or (*_SPARE, *_known_names(root)), real, tree)
        source = tree.joinpath(*real)
        sources = {os.path.relpath(path, source): path for path in _entries(tree)}
        sources |= _aliases(levels, real, scratch) | self._tools(root, scratch)
        files = {name: entry_digest(path) for name, path in sources.items()}

        # If this is cut short, the next staging takes every file that differs for unplaced.
        doubtful = {name: "" for name, digest in files.items() if before.files.get(name) != digest}
        self._save(before.model_copy(update={"key": "", "files": before.files | doubtful}))
        for name in sorted(before.files.keys() - files.keys(), reverse=True):
            self._unplace(name)
        self._move_to(levels)
        self.root.mkdir(parents=True, exist_ok=True)
        for name, path in sources.items():
            if name in doubtful or not os.path.lexists(self._path_of(name)):
                self._place(path, self._path_of(name))
        filled = [os.path.relpath(name, root.packed.root) for name in root.packed.templated]
        filled += (each.path for each in root.generated)
        self._save(_Staged(key=key, levels=levels, files=files, filled=tuple(filled)))
        disk.remove_tree(scratch)

    def wipe(self, names: Collection[str]) -> None:
        """Delete staged files that hold a value which must not stay, and their digests."""
        for name in names:
            self._unplace(name)
        files = self._staged.files | dict.fromkeys(names, "")
        self._save(self._staged.model_copy(update={"key": "", "files": files}))

    def wipe_filled_files(self) -> None:
        if self._staged.filled and self._staged.key:
            self.wipe(self._staged.filled)

    def _unpack(self, root: Root, scratch: Path) -> Path:
        tree = scratch / TREE
        if root.desired.content:
            unpack_folder(self._content.path(root.desired.content.digest), scratch)
        for name in (root.packed.root, *root.packed.templated):
            if not (tree / name).resolve().is_relative_to(tree.resolve()):
                raise DunnageError(f"the package names a file outside its directory: {name!r}")
        for path in (tree / name for name in root.packed.templated):
            text = path.read_bytes().decode(errors="surrogateescape")
            text = substitute(text, root.token_values, json=path.suffix == ".json")
            path.write_bytes(text.encode(errors="surrogateescape"))
        for generated in root.generated:
            path = tree / root.packed.root / generated.path
            if not path.parent.resolve().is_relative_to(tree.resolve()):
                raise DunnageError(f"{generated.path} leads out of the package's directory")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.unlink(missing_ok=True)  # `create` has seen that it may be replaced
            path.touch(0o600)
            path.write_bytes(generated.text.encode(errors="surrogateescape"))
        return tree

    def _tools(self, root: Root, scratch: Path) -> dict[str, Path]:
        """Copy the tools in. They are not linked, since a script may overwrite or `chmod` one."""
        placed = {}
        for index, file in enumerate(root.settings.workspace_files):
            for tool in (each for each in root.desired.tools if each.name == file.tool):
                program = self._content.folder(tool.files, tool.links) / tool.executable
                copy = placed[posixpath.normpath(file.target)] = scratch / f"tool-{index}"
                if len(tool.files) == 1:
                    shutil.copyfile(program, copy)
                    copy.chmod(0o755)
                else:  # it finds its libraries from where it really is
                    copy.symlink_to(program)
        return placed

    def _path_of(self, name: str) -> Path:
        path = Path(os.path.normpath(self.root / name))
        if not path.is_relative_to(self.folder / self.levels[0]):
            raise DunnageError(
                f"{name} lies too far above the root module",
                remedy=f"Keep workspace files within {len(self.levels) - 1} directories of it.",
            )
        return path

    def _unplace(self, name: str) -> None:
        path = self._path_of(name)
        with suppress(OSError):  # a directory stays while it holds what a run wrote
            if path.is_dir() and not path.is_symlink():
                path.rmdir()
            else:
                path.unlink()

    def _place(self, source: Path, target: Path) -> None:
        target.parent.mkdir(parents=True, exist_ok=True)
        if source.is_dir() and not source.is_symlink():
            if target.is_symlink() or target.is_file():
                target.unlink()
            target.mkdir(exist_ok=True)
            return
        if target.is_dir() and not target.is_symlink():
            disk.remove_tree(target)
        source.replace(target)

    def _move_to(self, levels: Levels) -> None:
        current = self.levels
        if current and current != levels and self.root.is_dir():
            depth = min(len(current), len(levels)) - 1
            moving = self.private / "moving"
            self.folder.joinpath(*current[:-depth]).rename(moving)
            for level in range(depth):
                above = moving.joinpath(*levels[-depth:][:level])
                (above / current[-depth:][level]).rename(above / levels[-depth:][level])
            target = self.folder.joinpath(*levels[:-depth])
            disk.remove_tree(self.folder / current[0])
            target.parent.mkdir(parents=True, exist_ok=True)
            moving.rename(target)
        self._save(self._staged.model_copy(update={"levels": levels}))

    def _save(self, staged: _Staged) -> None:
        disk.write_private(self._listing, staged.model_dump_json().encode(), durable=False)
        self._staged = staged


def _known_names(root: Root) -> Levels:
    """The root module's directory and those above it, as far as the package tells their names."""
    real = PurePosixPath(root.packed.root).parts
    origin = PurePosixPath(root.packed.origin).parts
    if not all(re.fullmatch(r"[^:?@/]+", name) for name in origin):
        origin = ()  # an address, not a directory
    return max(real, tuple(name for name in origin if name != ".."), key=len) or ("root",)


def _fit(levels: Levels, real: Levels, tree: Path) -> Levels:
    """`levels`, changed only where this version's tree leaves no choice."""
    fitted = [*_SPARE * (len(real) >= len(levels)), *["_"] * (len(real) - len(levels)), *levels]
    for depth, name in enumerate(real):
        index = depth - len(real)
        if os.path.lexists(tree.joinpath(*real[:depth], fitted[index])):
            fitted[index] = name
    return tuple(fitted)


def _aliases(levels: Levels, real: Levels, scratch: Path) -> dict[str, Path]:
    aliases = {}
    for up, (fixed, name) in enumerate(zip(levels[::-1], real[::-1], strict=False), start=1):
        if fixed != name:
            link = aliases["../" * up + name] = scratch / f"alias-{up}"
            link.symlink_to(fixed)
    return aliases


def _entries(tree: Path) -> Iterator[Path]:
    """Parents come before what they hold."""
    for parent, folders, files in os.walk(tree):
        yield from (Path(parent, name) for name in sorted([*folders, *files]))


def entry_digest(path: Path) -> str:
    """What tells a file, link or directory from another."""
    if path.is_symlink():
        return f"link {path.readlink()}"
    if path.is_dir():
        return "folder"
    with path.open("rb") as stream:
        return f"{hashlib.file_digest(stream, 'sha256').hexdigest()} {path.stat().st_mode:o}"
