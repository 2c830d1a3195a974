"""Comparing one packed repository with its copy on the git server, and pushing to it."""

from __future__ import annotations

import os
import re
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

from dunnage.errors import DunnageError
from dunnage.kinds.repos.git import Git, Refs, failure, refs_in, text_of
from dunnage.kinds.repos.lfs_push import LfsServer, lfs_files

_NO_REPOSITORY = re.compile(r"repository '.*' not found|returned error: 404")
_CHECK_SERVER = "Check the git server's address and push login in the cluster's zarf-state."
_REFS_PER_COMMAND = 500
LFS = "Git LFS"
"""Stands as one more ref for all the LFS files that the server lacks."""


@dataclass(frozen=True)
class MissingRef:
    ref: str
    held: str | None
    wanted: str
    clashes: bool = False
    """Pushing it would overwrite history."""


class Mirror:
    def __init__(self, git: Git, packed: Path, lfs: LfsServer, label: str) -> None:
        """`git` borrows the packed objects and refs. The package's hooks and settings stay out."""
        self._git, self._url, self._label = git, lfs.repository, label
        self._lfs, self._lfs_files = lfs, lfs_files(packed)
        self.lfs_refused = False
        """It has LFS files, and the server was found not to serve LFS."""
        git.initialise()
        (git.folder / "objects/info/alternates").write_bytes(os.fsencode(packed / "objects"))
        if (packed / "refs").is_dir():
            shutil.copytree(packed / "refs", git.folder / "refs", symlinks=True, dirs_exist_ok=True)
        if (packed / "packed-refs").is_file():
            shutil.copyfile(packed / "packed-refs", git.folder / "packed-refs")
        head = os.fsdecode((packed / "HEAD").read_bytes()).strip().removeprefix("ref: ")
        # The first branch that a new repository gets becomes its default.
        self.refs: Refs = dict(sorted(git.refs().items(), key=lambda item: item[0] != head))

    def differences(self) -> list[MissingRef]:
        """The refs that the server lacks. A branch that is ahead of the package's lacks nothing."""
        held = self._held()
        differing = [
            MissingRef(ref, held.get(ref), wanted)
            for ref, wanted in self.refs.items()
            if held.get(ref) != wanted
        ]
        lacking = []
        for each in differing:
            is_branch = each.ref.startswith("refs/heads/")
            if not each.held or (is_branch and self._git.is_ancestor(each.held, each.wanted)):
                lacking.append(each)
            elif not (is_branch and self._is_ahead(each.ref, each.wanted)):
                lacking.append(replace(each, clashes=True))
        if self._lfs_files:
            files = self._lfs.lacking(self._lfs_files) if held else self._lfs_files
            self.lfs_refused = files is None
            lacking += [MissingRef(LFS, None, f"{len(files)} files")] if files else []
        return lacking

    def compare(self) -> list[MissingRef]:
        """The refs for a deploy to push. It refuses any that would overwrite history."""
        lacking = self.differences()
        clashes = [
            f"{each.ref}: {each.held[:12]} there, {each.wanted[:12]} here"
            for each in lacking
            if each.clashes and each.held
        ]
        if clashes:
            raise DunnageError(
                f"pushing {self._label} would overwrite history on the git server",
                detail="\n".join(clashes),
                remedy="Rename or delete those refs on the server, and deploy again.",
            )
        return lacking

    def push(self, lacking: list[MissingRef]) -> None:
        """Some servers want LFS files before the refs, others once the repository exists."""
        refs = [each for each in lacking if each.ref != LFS]
        is_done = len(refs) == len(lacking) or self._upload()
        self._push_refs(refs)
        if not is_done:
            self.lfs_refused = not self._upload()

    def _upload(self) -> bool:
        files = self._lfs.lacking(self._lfs_files)
        return files is not None and self._lfs.upload(files)

    def _push_refs(self, lacking: list[MissingRef]) -> None:
        flags = ("--quiet", "--no-follow-tags", "--no-signed", "--recurse-submodules=no")
        for start in range(0, len(lacking), _REFS_PER_COMMAND):
            some = lacking[start : start + _REFS_PER_COMMAND]
            refs = [f"{each.ref}:{each.ref}" for each in some]
            leases = [f"--force-with-lease={each.ref}:{each.held}" for each in some if each.clashes]
            self._git.run(
                *("push", *flags, *leases, "--", self._url, *refs),
                failed=f"cannot push {self._label}",
                remedy=f"{_CHECK_SERVER} The server must let a push create a repository.",
            )

    def _held(self) -> Refs:
        done = self._git.attempt("ls-remote", "--heads", "--tags", "--", self._url)
        if done.code and not _NO_REPOSITORY.search(done.stderr):
            raise failure(
                f"cannot read the git server's copy of {self._label}", done, _CHECK_SERVER
            )
        return refs_in(text_of(done))

    def _is_ahead(self, branch: str, ours: str) -> bool:
        self._git.run(
            *("fetch", "--quiet", "--no-tags", "--", self._url, f"+{branch}:refs/theirs"),
            failed=f"cannot read the git server's copy of {self._label}",
            remedy=_CHECK_SERVER,
        )
        return self._git.is_ancestor(ours, "refs/theirs")
