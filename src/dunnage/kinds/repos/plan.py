"""Comparing a component's repositories with the cluster's git server."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from urllib.parse import quote, urlsplit

import httpx

from dunnage import disk
from dunnage.cluster.port_forward import git_address
from dunnage.cluster.zarf.state import GitServer, ZarfState
from dunnage.errors import DunnageError, Problem
from dunnage.events import Warned
from dunnage.kinds.repos.git import Git
from dunnage.kinds.repos.lfs_push import LfsServer
from dunnage.kinds.repos.mirror import Mirror, MissingRef
from dunnage.kinds.repos.submodules import LISTING, Listing
from dunnage.kinds.shared.cluster import initialised_cluster
from dunnage.kinds.shared.effect import effect_of
from dunnage.oci.transfers import together
from dunnage.protocol.changes import AttributeChange, Change
from dunnage.protocol.offline import Servers
from dunnage.protocol.steps import Planned, Run
from dunnage.sources import http

_MOST_REFS_SHOWN = 10


@dataclass(frozen=True)
class Repo:
    url: str
    """As in the definition. For a submodule, it says whose that is."""
    folder: str
    name: str
    suffix: str
    redirected: tuple[str, ...] = ()
    """The URLs by which a `.gitmodules` names it, if those do not lead to the server."""


@dataclass(frozen=True)
class _GitServer:
    run: Run
    state: ZarfState
    reachable: str
    scratch: Path

    @property
    def details(self) -> GitServer:
        return self.state.git

    def url_of(self, repo: Repo, address: str) -> str:
        return f"{address.rstrip('/')}/{self.details.push_username}/{repo.name}{repo.suffix}"

    def mirror(self, repo: Repo) -> Mirror:
        run, details = self.run, self.details
        # Old packages name the directory as the server names the repository.
        folders = (run.files() / "repos" / each / ".git" for each in (repo.folder, repo.name))
        if not (packed := next((each for each in folders if (each / "HEAD").is_file()), None)):
            raise DunnageError(
                f"the package lists {repo.url}, and does not hold it",
                remedy="Get a complete copy of the package, or deploy with --connected.",
            )
        folder = Path(tempfile.mkdtemp(dir=self.scratch))
        git = Git.at(
            folder, run.ambient, self.reachable, insecure=run.context.insecure_skip_tls_verify
        )
        login = (details.push_username, details.push_password)
        if self.state.pull_only:
            login = (details.pull_username, details.pull_password)
        git = git.logged_in(self.reachable, *login)
        direct = ("http.proxy=",) if urlsplit(self.reachable).hostname == "127.0.0.1" else ()
        git = replace(git, settings=git.settings + direct, stop=run.stop)
        url, insecure = self.url_of(repo, self.reachable), run.context.insecure_skip_tls_verify
        lfs = LfsServer(url, details.address, login, insecure, run.stop)
        return Mirror(git, packed, lfs, repo.url)

    def push(self, repo: Repo, mirror: Mirror, lacking: list[MissingRef]) -> None:
        """Push, and say what a clone of the server's copy still needs."""
        mirror.push(lacking)
        if mirror.lfs_refused:
            summary = (
                f"the git server does not serve Git LFS, so {repo.url} has only pointers there"
            )
            remedy = "Turn LFS on, in Gitea with LFS_START_SERVER, and deploy again."
            self.run.emit(Warned(problem=Problem(summary, remedy=remedy, severity="warning")))
        for problem in self.redirections(repo) if lacking else ():
            self.run.emit(Warned(problem=problem))

    def redirections(self, repo: Repo) -> Iterator[Problem]:
        """What a recursive clone has to do, to find a submodule's copy on the server."""
        copy = self.url_of(repo, self.details.address)
        for written in repo.redirected:
            summary = f".gitmodules names {written}, which does not lead to its copy at {copy}"
            remedy = f"Clone with `git -c url.{copy}.insteadOf={written} clone --recursive`."
            if written.startswith("."):  # git resolves it before it looks at insteadOf
                remedy = f"In a clone, run `git submodule set-url PATH {copy}`."
            yield Problem(summary, remedy=remedy, severity="warning")

    def grant_read(self, repo: Repo) -> None:
        """Give the pull user access, since Zarf's Gitea makes each pushed repository private."""
        owner, reader = self.details.push_username, self.details.pull_username
        if not self.details.internal or reader in ("", owner) or self.state.pull_only:
            return
        path = quote(f"/api/v1/repos/{owner}/{repo.name}/collaborators/{reader}")
        try:
            with http.client() as client:
                login = (owner, self.details.push_password)
                client.put(
                    self.reachable + path, json={"permission": "read"}, auth=login
                ).raise_for_status()
        except httpx.HTTPError as error:
            raise DunnageError(
                f"cannot let {reader} read {repo.name}",
                detail=str(error).partition("\n")[0],
                remedy="Check that the git server has that user, and deploy again.",
            ) from None


def plan_repos(run: Run) -> Planned:
    if run.step.verb == "plan-destroy":
        return Planned(plan=run.node_plan(notes=["Its repositories stay on the git server."]))
    with open_server(run) as server:
        repos = repos_of(run)
        changes = list(together(partial(_compare, server), repos))
        pushed = (repo for repo, change in zip(repos, changes, strict=True) if change)
        notes = [f"{p.summary}. {p.remedy}" for repo in pushed for p in server.redirections(repo)]
        plan = run.node_plan(filter(None, changes), notes=notes)
    if plan.changes and run.step.verb == "plan":  # a check for drift only looks
        server.state.require_whole(f"push {plan.changes[0].address}")
    effect = effect_of(plan)
    return Planned(plan=plan, effect=effect, facts={"server": server.details.address})


def repos_of(run: Run) -> list[Repo]:
    """The listed repositories, and then their submodules, so that those set no default branch."""
    listed = [Repo(url, **names) for url, names in run.step.desired.settings["repos"].items()]
    return listed + [each for repo in listed for each in _submodules_of(repo, run)]


def _submodules_of(repo: Repo, run: Run) -> Iterator[Repo]:
    if not (file := run.files() / "repos" / repo.folder / ".git" / LISTING).is_file():
        return
    try:
        listing = Listing.model_validate_json(file.read_bytes())
    except ValueError:
        raise DunnageError(
            f"the package's list of the submodules of {repo.url} is damaged",
            remedy="Get a fresh copy of the package from its author.",
        ) from None
    for each in listing.submodules:
        folder = f"{repo.folder}/.git/modules/{each.folder}"
        label = f"{repo.url} > {each.url}@{each.commits[0][:12]}"
        if each.redirected:
            yield Repo(label, folder, each.name, ".git", each.redirected)
        for name in each.siblings:
            yield Repo(f"{label} as {name}", folder, name, ".git")


@contextmanager
def open_server(run: Run, servers: Servers | None = None) -> Iterator[_GitServer]:
    """Reach the git server of `servers`, or else that of the step's cluster."""
    cluster, state = (servers.cluster, servers.state) if servers else initialised_cluster(run)
    if not state.git.address:
        raise DunnageError(
            "the cluster's zarf-state names no git server",
            remedy="Run `dunnage init` with --components git-server, or with --git-url.",
        )
    with (
        git_address(cluster, state) as reachable,
        tempfile.TemporaryDirectory(dir=disk.private_folder(run.step.places.tmpdir)) as scratch,
    ):
        yield _GitServer(run, state, reachable, Path(scratch))


def _compare(server: _GitServer, repo: Repo) -> Change | None:
    if not (lacking := server.mirror(repo).compare()):
        return None
    shown = [
        AttributeChange(path=each.ref, before=each.held and each.held[:12], after=each.wanted[:12])
        for each in lacking[:_MOST_REFS_SHOWN]
    ]
    reason = f"{len(lacking)} refs in all" if len(lacking) > len(shown) else ""
    return Change(
        address=repo.url, type="repo", action="push", attributes=tuple(shown), reason=reason
    )
