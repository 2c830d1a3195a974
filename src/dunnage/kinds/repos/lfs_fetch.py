"""Bundling the Git LFS files of a clone, with the real git-lfs."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from dunnage.errors import Problem
from dunnage.events import Emit
from dunnage.kinds.repos.git import Git, text_of
from dunnage.sources.builtin_tools import helper_for_building
from dunnage.sources.http import without_credentials

_MOST_SHOWN = 10


def uses_lfs(git: Git) -> bool:
    """Whether a `.gitattributes` anywhere in the history turns LFS on."""
    listing = git.run("rev-list", "--objects", "--all", failed="git cannot list the files")
    found = re.findall(r"(?m)^([0-9a-f]+) (?:.*/)?\.gitattributes$", listing)
    texts = git.attempt("cat-file", "--batch", stdin="\n".join(found).encode())
    return re.search(rb"(?m)^[^#\n]*\bfilter=lfs\b", texts.stdout) is not None


def fetch_lfs(git: Git, remote: str, label: str, target: Path, emit: Emit) -> Iterator[Problem]:
    """Put the files of all history in `target/lfs`. It is an error if one of HEAD's is missing."""
    program = helper_for_building("git-lfs", emit)
    path = os.pathsep.join((str(program.parent), git.env.get("PATH", os.defpath)))
    # The user's settings may leave files out, or keep them in a directory that others share.
    settings = ("lfs.fetchinclude=", "lfs.fetchexclude=", "lfs.storage=lfs")
    git = replace(git, env={**git.env, "PATH": path}, settings=git.settings + settings)
    git.run("config", "remote.origin.url", remote, failed=f"cannot clone {label}")
    fetched = git.attempt("lfs", "fetch", "--all", "origin")

    def missing(*scope: str) -> list[str]:
        listing = git.run(
            "lfs", "ls-files", "--long", *scope, failed=f"git-lfs cannot read {label}"
        )
        files = re.findall(r"(?m)^([0-9a-f]{64}) . (.*)$", listing)
        stored = git.folder / "lfs/objects"
        return sorted(
            {name for oid, name in files if not (stored / oid[:2] / oid[2:4] / oid).exists()}
        )

    if fetched.code:
        current = missing("HEAD")
        names = ", ".join((current or missing("--all"))[:_MOST_SHOWN])
        yield Problem(
            f"cannot fetch the Git LFS files of {label}"
            + ("" if current else " that only other refs or older commits have"),
            f"{names}\n{without_credentials(fetched.stderr.strip()[-1000:])}".strip(),
            "Check that `git lfs fetch --all` works in a clone of it.",
            severity="error" if current else "warning",
        )
    if (git.folder / "lfs/objects").is_dir():
        (target / "lfs").mkdir()
        shutil.move(git.folder / "lfs/objects", target / "lfs")
    if text_of(git.attempt("config", "--blob", "HEAD:.lfsconfig", "lfs.url")):
        yield Problem(
            f"the .lfsconfig of {label} names a server, which a clone in the air gap would ask",
            remedy="Clone it there with `-c lfs.url=CLONE_URL.git/info/lfs`.",
            severity="warning",
        )
