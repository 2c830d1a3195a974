"""One bare clone, and writing it out in the form that Zarf expects."""

from __future__ import annotations

import os
import re
import shutil
import tempfile
from collections.abc import Collection, Mapping
from pathlib import Path

from dunnage.errors import DunnageError, Problem
from dunnage.events import Note
from dunnage.kinds.repos.git import Git, Refs, failure
from dunnage.kinds.repos.lfs_fetch import fetch_lfs, uses_lfs
from dunnage.protocol.pack import PackContext

_COMMIT = re.compile(r"[0-9a-fA-F]{40}")
_HEADS = "refs/heads/"
_AS_COMMITTED = "* -filter -text -ident -working-tree-encoding\n"
_CHECK_ACCESS = "Check the URL, and that `git ls-remote` can read it without asking for a login."
# Compressing afresh makes the same bytes from any server, and takes too long above this size.
_LARGEST_REPRODUCIBLE = 256 << 20


class Clone:
    def __init__(
        self, remote: str, label: str, env: Mapping[str, str], context: PackContext
    ) -> None:
        """`remote` has no password. `env` may hold one for it."""
        self._remote, self._label, self._context = remote, label, context
        self._failed = f"cannot clone {label}"
        folder = Path(tempfile.mkdtemp(dir=context.scratch))
        self.git = Git.at(folder, env, remote, insecure=context.fetching.insecure_skip_tls_verify)
        context.fetcher.emit(Note(text=f"cloning {label}", node=context.component.name))
        self.git.initialise()
        self._fetched: Refs = {}

    def check_out(self, folder: Path, head: str) -> None:
        """Write the files as committed, with links as plain files. No deploy needs them."""
        (self.git.folder / "info").mkdir(exist_ok=True)
        (self.git.folder / "info/attributes").write_text(_AS_COMMITTED)
        folder.mkdir(parents=True, exist_ok=True)
        tree = ("-c", "core.symlinks=false", f"--work-tree={folder}")
        self.git.attempt(*tree, "read-tree", "--reset", "-u", "--no-recurse-submodules", head)

    def write(self, target: Path, head: str) -> list[Problem]:
        """Move what was fetched to `target`, with its LFS files. Returns what those lack."""
        if (self.git.folder / "shallow").exists():
            raise DunnageError(
                f"{self._failed}: it is a shallow clone, which no server would accept",
                remedy="Run `git fetch --unshallow` in it, or name the original.",
            )
        self.git.run("symbolic-ref", "HEAD", head, failed=self._failed)
        self._repack()
        target.mkdir(parents=True)
        problems: list[Problem] = []
        if uses_lfs(self.git):
            emit = self._context.fetcher.emit
            try:
                problems += fetch_lfs(self.git, self._remote, self._label, target, emit)
            except DunnageError as error:  # such as that there is no git-lfs
                problems += error.problems
        self._write(target, head, self.git.refs())
        return problems

    def fetch_pinned(self, commits: Collection[str]) -> Refs:
        """Fetch only a branch `zarf-ref-COMMIT` for each commit that the server has."""
        flags = ("--quiet", "--no-tags", "--update-shallow", "--no-recurse-submodules")
        if self.git.attempt("fetch", *flags, "--", self._remote, *commits).code:
            self._fetch_refs("refs/heads/*", "refs/tags/*")  # not every server gives out a commit
        refs = {f"{_HEADS}zarf-ref-{each}": each for each in commits if self.git.commit_of(each)}
        commands = [f"delete {name}\n" for name in self.git.refs().keys() - refs.keys()]
        commands += [f"update {name} {commit}\n" for name, commit in refs.items()]
        self.git.run(
            "update-ref", "--stdin", stdin=os.fsencode("".join(commands)), failed=self._failed
        )
        return refs

    def fetch(self, ref: str) -> str:
        """Returns the branch that is to be HEAD."""
        if not ref:
            self._fetch_refs("refs/heads/*", "refs/tags/*")
            branches = [name for name in self.git.refs() if name.startswith(_HEADS)]
            default = self._default_branch()
            if not branches:
                raise DunnageError(f"{self._failed}: it has no branches", remedy="Push one to it.")
            return default if default in branches else branches[0]
        if ref.startswith(_HEADS):
            self._fetch_refs(ref)
            return ref
        if _COMMIT.fullmatch(ref):
            self._fetch_commit(revision := ref)
        else:
            self._fetch_refs(revision := ref if ref.startswith("refs/") else f"refs/tags/{ref}")
        if not (commit := self.git.commit_of(revision)):
            raise DunnageError(f"{self._failed}: it has no such commit", remedy="Check the ref.")
        # A server needs a branch to show, and Zarf's users point their tools at this one.
        branch = f"{_HEADS}zarf-ref-{ref.removeprefix('refs/tags/')}"
        self.git.run("update-ref", branch, commit, failed=self._failed)
        return branch

    def _fetch_commit(self, commit: str) -> None:
        """As from Zarf, the default branch and the tags come with it."""
        self._fetch_refs("refs/heads/*", "refs/tags/*")
        if not self.git.commit_of(commit):
            self.git.attempt("fetch", "--quiet", "--no-tags", "--", self._remote, commit)
        default = self._default_branch()
        others = [name for name in self.git.refs() if name.startswith(_HEADS) and name != default]
        commands = "".join(f"delete {name}\n" for name in others)
        self.git.run("update-ref", "--stdin", stdin=os.fsencode(commands), failed=self._failed)

    def _fetch_refs(self, *patterns: str) -> None:
        flags = ("--quiet", "--no-tags", "--update-shallow", "--no-recurse-submodules")
        wanted = [f"+{each}:{each}" for each in patterns]
        done = self.git.attempt("fetch", *flags, "--", self._remote, *wanted)
        if done.code and "couldn't find remote ref" in done.stderr:
            raise DunnageError(
                f"{self._failed}: it has no {patterns[0]}",
                remedy="After the @, write a tag, refs/heads/BRANCH, or all 40 digits of a commit.",
            )
        if done.code:
            raise failure(self._failed, done, _CHECK_ACCESS)
        self._fetched = self.git.refs()

    def _default_branch(self) -> str:
        arguments = ("ls-remote", "--symref", "--", self._remote, "HEAD")
        listing = self.git.run(*arguments, failed=self._failed, remedy=_CHECK_ACCESS)
        found = re.search(r"(?m)^ref: (\S+)\tHEAD$", listing)
        return found[1] if found else ""

    def _repack(self) -> None:
        size = sum(file.stat().st_size for file in self.git.folder.glob("objects/pack/*.pack"))
        afresh = ("-F", "--threads=1") if size <= _LARGEST_REPRODUCIBLE else ()
        self.git.run("repack", "-a", "-d", "-q", *afresh, failed=self._failed)

    def _write(self, target: Path, head: str, refs: Refs) -> None:
        """Only what a push needs: no hooks, logs or settings of this machine."""
        for folder in ("objects/pack", "refs/heads", "refs/tags"):
            (target / folder).mkdir(parents=True)
        for file in self.git.folder.glob("objects/pack/*"):
            if file.suffix in (".pack", ".idx"):
                shutil.move(file, target / "objects/pack")
        tips = set(refs.values())
        refs = refs | {
            f"refs/remotes/online-upstream/{name.removeprefix(_HEADS)}": commit
            for name, commit in self._fetched.items()
            if name.startswith(_HEADS) and commit in tips
        }
        remote = self._remote.replace("\\", "\\\\").replace('"', '\\"')
        texts = {
            "HEAD": f"ref: {head}\n",
            "packed-refs": "".join(f"{refs[name]} {name}\n" for name in sorted(refs)),
            "config": "[core]\n\trepositoryformatversion = 0\n\tbare = false\n"
            f'[remote "online-upstream"]\n\turl = "{remote}"\n'
            "\tfetch = +refs/heads/*:refs/remotes/online-upstream/*\n",
        }
        for name, text in texts.items():
            (target / name).write_bytes(os.fsencode(text))
