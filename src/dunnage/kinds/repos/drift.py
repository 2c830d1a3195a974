"""The refs that the cluster's git server lacks, or holds with another history."""

from __future__ import annotations

import json
from dataclasses import astuple

from dunnage.kinds.repos.mirror import LFS, MissingRef
from dunnage.kinds.repos.plan import open_server, repos_of
from dunnage.kinds.shared.drift_fix import change_undoing, unignored
from dunnage.oci.transfers import together
from dunnage.protocol.changes import Change
from dunnage.protocol.steps import Observed, Planned, Run
from dunnage.state.drift import Difference, Finding


def observe_repos(run: Run) -> Observed:
    return Observed(findings=tuple(finding for finding, _ in _find_drift(run)))


def plan_fix(run: Run) -> Planned:
    """The artifact names the refs to push, each with what it may overwrite."""
    changes: list[Change] = []
    pushes = {}
    for found, lacking in _find_drift(run):
        if (finding := unignored(run, found)) is None:
            continue
        refs = {each.path for each in finding.differences}
        due = [each for each in lacking if each.ref in refs]
        pushes[finding.address] = list(map(astuple, due))
        if any(each.clashes for each in due):
            changes.append(
                change_undoing(finding, "replace", "it overwrites history on the git server")
            )
        else:
            changes.append(change_undoing(finding, "push"))
    return Planned(plan=run.node_plan(changes), artifact=json.dumps(pushes).encode())


def _find_drift(run: Run) -> list[tuple[Finding, list[MissingRef]]]:
    repos = repos_of(run)
    with open_server(run) as server:
        mirrors = [server.mirror(repo) for repo in repos]
        found = together(lambda mirror: mirror.differences(), mirrors)
    return [
        (_finding(repo.url, lacking, len(mirror.refs)), lacking)
        for repo, mirror, lacking in zip(repos, mirrors, found, strict=True)
        if lacking
    ]


def _finding(url: str, lacking: list[MissingRef], refs: int) -> Finding:
    gone = sum(each.held is None and each.ref != LFS for each in lacking) == refs
    differences = tuple(
        Difference(path=each.ref, wanted=each.wanted[:12], found=each.held and each.held[:12])
        for each in lacking
    )
    return Finding(
        address=url, type="repo", state="missing" if gone else "changed", differences=differences
    )
