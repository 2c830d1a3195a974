"""Cloning a component's repositories into the directories that Zarf expects."""

from __future__ import annotations

import os
import re
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from dunnage.archive.sbom_items import Ingredient, package_url
from dunnage.cluster.zarf.rewrites import GitUrl, parse_git_url
from dunnage.errors import DunnageError, Problem, raise_errors
from dunnage.events import Note
from dunnage.kinds.repos.git import Git, Refs, failure
from dunnage.oci.transfers import together
from dunnage.process.redaction import without_url_credentials
from dunnage.protocol.pack import Inventory, PackContext, public_address
from dunnage.sources.lock import Pin
from dunnage.sources.logins import moving_login
from dunnage.state.records import digest_of

_COMMIT = re.compile(r"[0-9a-fA-F]{40}")
_HEADS = "refs/heads/"
_CHECK_ACCESS = "Check the URL, and that `git ls-remote` can read it without asking for a login."
# Compressing afresh makes the same bytes from any server, and takes too long above this size.
_LARGEST_REPRODUCIBLE = 256 << 20


def pack_repos(urls: Sequence[str], context: PackContext) -> None:
    def pack(written: str) -> tuple[Problem, ...]:
        try:
            _Clone(written, context).pack()
        except DunnageError as error:
            return error.about(location=context.locate("repos", urls.index(written))).problems
        return ()

    distinct = {parse_git_url(without_url_credentials(each)): each for each in urls}
    raise_errors(problem for found in together(pack, distinct.values()) for problem in found)


class _Clone:
    def __init__(self, written: str, context: PackContext) -> None:
        # The built definition has no password in it, and the directory is named after that.
        self._url: GitUrl = parse_git_url(without_url_credentials(written))
        self._context = context
        self._failed = f"cannot clone {self._url}"
        folder = Path(tempfile.mkdtemp(dir=context.scratch))
        _, env = moving_login(parse_git_url(written).remote, os.environ)
        self._git = Git.at(
            folder, env, self._url.remote, insecure=context.fetching.insecure_skip_tls_verify
        )

    def pack(self) -> None:
        fetcher, url = self._context.fetcher, self._url
        fetcher.emit(Note(text=f"cloning {url}", node=self._context.component.name))
        self._git.initialise()
        head = self._fetch()
        if (self._git.folder / "shallow").exists():
            raise DunnageError(
                f"{self._failed}: it is a shallow clone, which no server would accept",
                remedy="Run `git fetch --unshallow` in it, or name the original.",
            )
        refs = self._git.refs()
        self._repack()
        self._write(self._context.folder / "repos" / url.folder / ".git", head, refs)
        digest = f"git:{refs[head]}" if url.ref else f"sha256:{digest_of(refs)}"
        pin = Pin(role="repo", name=url.name_on_server, version=url.ref, digest=digest)
        fetcher.lock.enforce(pin)

    def _fetch(self) -> str:
        """Returns the branch that is to be HEAD."""
        ref = self._url.ref
        if not ref:
            self._fetch_refs("refs/heads/*", "refs/tags/*")
            branches = [name for name in self._git.refs() if name.startswith(_HEADS)]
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
        if not (commit := self._git.commit_of(revision)):
            raise DunnageError(f"{self._failed}: it has no such commit", remedy="Check the ref.")
        # A server needs a branch to show, and Zarf's users point their tools at this one.
        branch = f"{_HEADS}zarf-ref-{ref.removeprefix('refs/tags/')}"
        self._git.run("update-ref", branch, commit, failed=self._failed)
        return branch

    def _fetch_commit(self, commit: str) -> None:
        """As from Zarf, the default branch and the tags come with it."""
        self._fetch_refs("refs/heads/*", "refs/tags/*")
        if not self._git.commit_of(commit):
            self._git.attempt("fetch", "--quiet", "--no-tags", "--", self._url.remote, commit)
        default = self._default_branch()
        others = [name for name in self._git.refs() if name.startswith(_HEADS) and name != default]
        commands = "".join(f"delete {name}\n" for name in others)
        self._git.run("update-ref", "--stdin", stdin=os.fsencode(commands), failed=self._failed)

    def _fetch_refs(self, *patterns: str) -> None:
        flags = ("--quiet", "--no-tags", "--update-shallow", "--no-recurse-submodules")
        wanted = [f"+{each}:{each}" for each in patterns]
        done = self._git.attempt("fetch", *flags, "--", self._url.remote, *wanted)
        if done.code and "couldn't find remote ref" in done.stderr:
            raise DunnageError(
                f"{self._failed}: it has no {patterns[0]}",
                remedy="After the @, write a tag, refs/heads/BRANCH, or all 40 digits of a commit.",
            )
        if done.code:
            raise failure(self._failed, done, _CHECK_ACCESS)

    def _default_branch(self) -> str:
        arguments = ("ls-remote", "--symref", "--", self._url.remote, "HEAD")
        listing = self._git.run(*arguments, failed=self._failed, remedy=_CHECK_ACCESS)
        found = re.search(r"(?m)^ref: (\S+)\tHEAD$", listing)
        return found[1] if found else ""

    def _repack(self) -> None:
        size = sum(file.stat().st_size for file in self._git.folder.glob("objects/pack/*.pack"))
        afresh = ("-F", "--threads=1") if size <= _LARGEST_REPRODUCIBLE else ()
        self._git.run("repack", "-a", "-d", "-q", *afresh, failed=self._failed)

    def _write(self, target: Path, head: str, refs: Refs) -> None:
        """Only what a push needs: no working tree, hooks, logs or settings of this machine."""
        for folder in ("objects/pack", "refs/heads", "refs/tags"):
            (target / folder).mkdir(parents=True)
        for file in self._git.folder.glob("objects/pack/*"):
            if file.suffix in (".pack", ".idx"):
                shutil.move(file, target / "objects/pack")
        remote = self._url.remote.replace("\\", "\\\\").replace('"', '\\"')
        texts = {
            "HEAD": f"ref: {head}\n",
            "packed-refs": "".join(f"{refs[name]} {name}\n" for name in sorted(refs)),
            "config": "[core]\n\trepositoryformatversion = 0\n\tbare = false\n"
            f'[remote "online-upstream"]\n\turl = "{remote}"\n'
            "\tfetch = +refs/heads/*:refs/remotes/online-upstream/*\n",
        }
        for name, text in texts.items():
            (target / name).write_bytes(os.fsencode(text))


def repo_ingredient(url: GitUrl, inventory: Inventory) -> Ingredient:
    def text_of(name: str) -> str:
        with inventory.packed_file(f"repos/{url.folder}/.git/{name}") as file:
            return file.read().decode(errors="replace").strip() if file else ""

    head = text_of("HEAD").removeprefix("ref: ")
    packed = dict(line.partition(" ")[::-2] for line in text_of("packed-refs").splitlines())
    commit = (head and text_of(head)) or packed.get(head, "")
    source, version = public_address(url.remote), url.ref or commit
    vcs_url = f"git+{source}@{commit}" if source and commit else ""
    purl = package_url("generic", [url.name], version, vcs_url=vcs_url)
    return Ingredient(
        role="repo", name=url.name, version=version, purl=purl, source=source, commit=commit
    )
