"""Cloning a component's repositories and their submodules, into the directories Zarf expects."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

from dunnage import disk
from dunnage.archive.sbom_items import Ingredient, package_url
from dunnage.cluster.zarf.rewrites import GitUrl, parse_git_url
from dunnage.errors import DunnageError, Problem, raise_errors
from dunnage.events import Warned
from dunnage.kinds.repos.clone import Clone
from dunnage.kinds.repos.submodules import LISTING, Link, Listing, Submodule, as_url, links_in
from dunnage.oci.transfers import together
from dunnage.process.redaction import without_url_credentials
from dunnage.protocol.pack import Inventory, PackContext, public_address
from dunnage.sources.lock import Pin
from dunnage.sources.logins import moving_login
from dunnage.state.records import digest_of


def pack_repos(urls: Sequence[str], context: PackContext) -> None:
    def pack(written: str) -> list[Problem]:
        try:
            problems = _Packing(written, context).pack()
        except DunnageError as error:
            problems = list(error.problems)
        place = context.locate("repos", urls.index(written))
        return [replace(each, location=each.location or place) for each in problems]

    distinct = {parse_git_url(without_url_credentials(each)): each for each in urls}
    problems = [problem for found in together(pack, distinct.values()) for problem in found]
    raise_errors(problems)
    for warning in problems:
        context.fetcher.emit(Warned(problem=warning))


class _Packing:
    """One entry of `repos`. What its HEAD needs must be there, and other refs only get warnings."""

    def __init__(self, written: str, context: PackContext) -> None:
        # The built definition has no password in it, and the directory is named after that.
        self._url: GitUrl = parse_git_url(without_url_credentials(written))
        self._with_login, self._context = parse_git_url(written).remote, context
        self._target = context.folder / "repos" / self._url.folder / ".git"
        self._submodules: list[Submodule] = []
        self._problems: list[Problem] = []

    def pack(self) -> list[Problem]:
        url, lock = self._url, self._context.fetcher.lock
        clone = Clone(
            url.remote, str(url), moving_login(self._with_login, os.environ)[1], self._context
        )
        head = clone.fetch(url.ref)
        refs = clone.git.refs()
        if lock.warn_instead:  # Zarf's spelling, whose users read the code in an unpacked package
            clone.check_out(self._target.parent, head)
        self._add(clone, url.remote, self._target, head, needed=True)
        if self._submodules:
            listing = Listing(submodules=tuple(self._submodules))
            (self._target / LISTING).write_text(listing.model_dump_json())
        digest = f"git:{refs[head]}" if url.ref else f"sha256:{digest_of(refs)}"
        lock.enforce(Pin(role="repo", name=url.name_on_server, version=url.ref, digest=digest))
        return self._problems

    def _add(self, clone: Clone, remote: str, target: Path, head: str, *, needed: bool) -> None:
        refs = clone.git.refs()
        by_remote: dict[str, list[Link]] = defaultdict(list)
        for link in links_in(clone.git, dict.fromkeys((refs[head], *refs.values()))):
            by_remote[link.remote(remote)].append(link)
        self._note(clone.write(target, head), needed=needed)
        for address, links in by_remote.items():
            is_needed = needed and links[0].parent_commit == refs[head]
            try:
                self._add_submodule(address, links, remote, needed=is_needed)
            except DunnageError as error:
                self._note(error.problems, needed=is_needed)

    def _add_submodule(self, address: str, links: list[Link], parent: str, *, needed: bool) -> None:
        remote, env = moving_login(self._with_own_login(address), os.environ)
        url = parse_git_url(as_url(remote))
        label = f"{url.remote} (a submodule of {without_url_credentials(parent)})"
        # As in git, a repository on a server cannot pull in one of this machine's.
        if not parent.startswith(("file://", "/")):
            env["GIT_PROTOCOL_FROM_USER"] = "0"
        clone = Clone(remote, label, env, self._context)
        commits = list(dict.fromkeys(each.commit for each in links))
        refs = clone.fetch_pinned(commits)
        for commit in (each for each in commits if each not in refs.values()):
            summary = f"{label} has no commit {commit}"
            lost = Problem(summary, remedy="Push that commit, or pin another.")
            self._note([lost], needed=needed and commit == commits[0])
        if not refs:
            return
        others = {without_url_credentials(each.written) for each in links if not each.sibling}
        submodule = Submodule(
            url=url.remote,
            folder=str(len(self._submodules)),
            name=url.name_on_server,
            siblings=tuple(sorted({each.sibling for each in links} - {""})),
            redirected=tuple(sorted(others)),
            commits=tuple(refs.values()),
        )
        target = self._target / "modules" / submodule.folder / ".git"
        self._submodules.append(submodule)
        try:
            self._add(clone, remote, target, next(iter(refs)), needed=needed)
        except DunnageError:
            self._submodules.remove(submodule)
            disk.remove_tree(target.parent)
            raise
        for written in submodule.redirected:
            summary = f"{label} is bundled, but a recursive clone will still look at {written}"
            remedy = "Write its URL as ../NAME in .gitmodules, or redirect it as the plan will say."
            self._note([Problem(summary, remedy=remedy)], needed=False)

    def _with_own_login(self, address: str) -> str:
        """A submodule on the same server gets the login in the entry's URL. No other does."""
        own = urlsplit(self._with_login)
        server = f"{own.scheme}://{own.netloc.rpartition('@')[2]}/"
        if own.scheme in ("http", "https") and address.startswith(server):
            return f"{own.scheme}://{own.netloc}/{address.removeprefix(server)}"
        return address

    def _note(self, problems: Sequence[Problem], *, needed: bool) -> None:
        # Zarf bundles neither submodules nor LFS files, so its spelling goes on without them.
        is_fatal = needed and not self._context.fetcher.lock.warn_instead
        self._problems += (p if is_fatal else replace(p, severity="warning") for p in problems)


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
    listed = Listing.model_validate_json(text).submodules if (text := text_of(LISTING)) else ()
    parts = tuple(
        Ingredient(
            role="repo",
            name=parse_git_url(each.url).name,
            version=pinned,
            source=public_address(each.url),
            commit=pinned,
        )
        for each in listed
        for pinned in each.commits
    )
    return Ingredient(
        role="repo",
        name=url.name,
        version=version,
        purl=purl,
        source=source,
        commit=commit,
        parts=parts,
    )
