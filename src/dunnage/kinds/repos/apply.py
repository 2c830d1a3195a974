"""Pushing the refs that the cluster's git server lacks."""

from __future__ import annotations

import json
from collections.abc import Callable
from functools import partial
from typing import Any

from dunnage.errors import DunnageError, Interrupted, Problem, raise_errors
from dunnage.kinds.repos.mirror import MissingRef
from dunnage.kinds.repos.plan import Repo, open_server, repos_of
from dunnage.kinds.shared.progress import reporting
from dunnage.oci.transfers import together
from dunnage.process.retry import retry
from dunnage.protocol.offline import Servers
from dunnage.protocol.steps import Applied, Run
from dunnage.state.records import Resource


def push_repos(run: Run) -> Applied:
    changes, repos = run.planned.plan.by_address, repos_of(run)
    fixes = json.loads(run.planned.artifact or "{}")
    there: dict[str, dict[str, Any]] = {}
    with open_server(run) as server, reporting(run, changes.values()) as end:
        if changes:
            server.state.require_whole(f"push {next(iter(changes))}")

        def push(repo: Repo) -> None:
            mirror = server.mirror(repo)
            if repo.url in fixes:
                server.push(repo, mirror, [MissingRef(*each) for each in fixes[repo.url]])
            elif repo.url in changes:
                server.push(repo, mirror, mirror.compare())
            server.grant_read(repo)  # even with nothing pushed: an earlier run may have ended here
            pushed = server.url_of(repo, server.details.address)
            there[repo.url] = {"pushed": pushed, "refs": mirror.refs}
            end(repo.url, "finished")

        def push_all(name: str) -> list[Problem]:
            """Several refs of one repository take turns, since the first push creates it."""
            alike = [repo for repo in repos if repo.name == name]
            return [
                problem for repo in alike for problem in _with_retries(run, partial(push, repo))
            ]

        problems = together(push_all, dict.fromkeys(repo.name for repo in repos))
        for url in (each for each in changes if each not in there):
            end(url, "failed")
    urls = [repo.url for repo in repos if repo.url in there]
    return Applied(
        outputs={},
        resources=tuple(Resource(address=u, type="repo", id=there[u]["pushed"]) for u in urls),
        facts={"server": server.details.address, "repos": {url: there[url] for url in urls}},
        done=tuple(change for url, change in changes.items() if url in there),
        problems=tuple(problem for found in problems for problem in found),
    )


def mirror_repos(run: Run, servers: Servers) -> list[str]:
    with open_server(run, servers) as server:

        def push(repo: Repo) -> None:
            mirror = server.mirror(repo)
            server.push(repo, mirror, mirror.compare())
            server.grant_read(repo)

        repos = repos_of(run)
        raise_errors(each for repo in repos for each in _with_retries(run, partial(push, repo)))
        return [server.url_of(repo, server.details.address) for repo in repos]


def _with_retries(run: Run, work: Callable[[], None]) -> tuple[Problem, ...]:
    """What was still wrong at the last of `--retries` attempts."""
    pauses = [attempt / 2 for attempt in range(1, run.context.retries)]
    try:
        retry(work, pauses, run.stop, when=lambda error: not isinstance(error, Interrupted))
    except Interrupted:
        raise
    except DunnageError as error:
        return error.problems
    return ()
