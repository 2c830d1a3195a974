"""The submodules that a clone's commits pin, and the list of those that a package bundles."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from dunnage.frozen import Frozen
from dunnage.kinds.repos.git import Git, text_of

LISTING = "submodules.json"
"""In a packed repository's `.git`. Each submodule, at any depth, is in `modules/FOLDER/.git`."""

_Name = Annotated[str, Field(pattern=r"^[^/\\]+$")]
_SCP_LIKE = re.compile(r"([^/:]+):(?!//)/?(.*)")
_SIBLING = re.compile(r"(?:\./)*\.\./(\.?[\w-][\w.-]*?)(?:\.git)?/?")


class Submodule(Frozen):
    url: str
    folder: Annotated[str, Field(pattern=r"^\d+$")]
    name: _Name
    """On the server, as for any other repository with this URL."""
    siblings: tuple[_Name, ...]
    """The names to which relative URLs such as `../lib.git` lead on the server."""
    redirected: tuple[str, ...]
    """The other URLs by which `.gitmodules` names it. Those do not lead to the server."""
    commits: Annotated[tuple[str, ...], Field(min_length=1)]


class Listing(Frozen):
    submodules: tuple[Submodule, ...]


@dataclass(frozen=True)
class Link:
    """One commit's pin of a submodule."""

    written: str
    """The URL in `.gitmodules`."""
    commit: str
    parent_commit: str

    @property
    def sibling(self) -> str:
        return found[1] if (found := _SIBLING.fullmatch(self.written)) else ""

    def remote(self, parent: str) -> str:
        """Its address, given that of the repository that pins it."""
        if not self.written.startswith(("./", "../")):
            return self.written
        start = re.match(r"\w+://[^/]*/|[^/:]+:", parent)
        root = start[0] if start else ""
        return root + posixpath.normpath(f"{parent.removeprefix(root)}/{self.written}")


def as_url(remote: str) -> str:
    """Write `USER@HOST:PATH` or a path as a URL, which the name on the server is made from."""
    if found := _SCP_LIKE.fullmatch(remote):
        return f"ssh://{found[1]}/{found[2]}"
    return f"file://{remote}" if remote.startswith("/") else remote


def links_in(git: Git, commits: Iterable[str]) -> Iterator[Link]:
    """The submodules that `git clone --recurse-submodules` would check out at these commits."""
    commits = list(commits)
    asked = "".join(f"{each}:.gitmodules\n" for each in commits).encode()
    answers = text_of(git.attempt("cat-file", "--batch-check", stdin=asked)).splitlines()
    for commit, answer in zip(commits, answers, strict=True):
        if " blob " not in answer:
            continue
        settings = git.attempt(
            "config", "--no-includes", "-z", "--list", "--blob", answer.split()[0]
        )
        keys = dict(each.partition("\n")[::2] for each in text_of(settings).split("\0"))
        urls = {
            path: keys[f"{name}.url"]
            for key, path in keys.items()
            if key.endswith(".path") and f"{(name := key.removesuffix('.path'))}.url" in keys
            if keys.get(f"{name}.update") != "none"
        }
        tree = git.run("ls-tree", "-r", "-z", commit, failed="git cannot list the files")
        for pinned, path in re.findall(r"(?:^|\0)160000 commit (\w+)\t([^\0]*)", tree):
            if path in urls:
                yield Link(urls[path], pinned, commit)
