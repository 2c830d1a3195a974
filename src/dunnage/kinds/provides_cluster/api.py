"""The part that waits for a new cluster's API, and learns which cluster it is."""

from __future__ import annotations

import time

from dunnage.cluster.connect import ClusterUnreachable
from dunnage.cluster.provided import Kubeconfig, KubeconfigFile, from_credentials, secrets_of
from dunnage.cluster.target import ClusterTarget
from dunnage.errors import DunnageError
from dunnage.kinds.shared.progress import reporting
from dunnage.protocol.changes import Change
from dunnage.protocol.steps import Applied, Planned, Run
from dunnage.state.records import Resource

# A new cluster may take a little while to honour its author's credentials.
_SECONDS_TO_ACCEPT = 60
_WAIT = Change(
    address="the wait for its API",
    type="cluster",
    action="run",
    reason="the components after this one use that cluster",
)


def plan(run: Run) -> Planned:
    if run.step.verb == "plan-destroy":
        return Planned(plan=run.node_plan())
    found = run.context.cluster or _try_now(run)
    settled = found and _recorded_identity(run) == found.identity
    return Planned(
        plan=run.node_plan(() if settled else (_WAIT,)),
        provides=found,
        reads_world=True,  # the same address may lead to a new cluster by its turn
    )


def apply(run: Run) -> Applied:
    changes = run.planned.plan.changes
    with reporting(run, changes):
        found = run.context.cluster or _wait(run)
    resource = Resource(address=found.server, type="cluster", id=found.identity)
    return Applied(outputs={}, resources=(resource,), done=changes, provides=found)


def _try_now(run: Run) -> ClusterTarget | None:
    """Credentials that are only planned replace those in use once they prove to be right."""
    workspace, slot = run.step.places.workspace, run.step.slot
    in_use, candidate = KubeconfigFile(workspace), KubeconfigFile(workspace, "planned")
    try:
        config = _kubeconfig(run)
    except DunnageError:
        if run.step.follows_others:
            return None  # a path may be known before its file is written
        raise
    try:
        if not in_use.descends_from(config):
            candidate.renew(config)
            _check_same(run, candidate.locate(slot))
            in_use.write(config)
        return _check_same(run, in_use.locate(slot))
    except ClusterUnreachable:
        return None
    finally:
        candidate.path.unlink(missing_ok=True)


def _wait(run: Run) -> ClusterTarget:
    file = KubeconfigFile(run.step.places.workspace)
    file.write(_kubeconfig(run))
    deadline = time.monotonic() + run.context.timeout_seconds
    while True:
        try:
            return _check_same(run, file.locate(run.step.slot))
        except ClusterUnreachable as error:
            if error.status in (401, 403):
                deadline = min(deadline, time.monotonic() + _SECONDS_TO_ACCEPT)
            if error.status is None or time.monotonic() > deadline:
                raise DunnageError(
                    error.problems[0].summary,
                    detail=error.problems[0].detail.partition("\n")[2],
                    remedy="Check the values given here, and that this machine can reach the "
                    "cluster. If it is only slow, raise --timeout. The same command resumes.",
                    location=run.locate("providesCluster"),
                ) from error
        run.stop.sleep(1)
        run.stop.check()


def _kubeconfig(run: Run) -> Kubeconfig:
    given = run.step.desired.settings["credentials"]
    try:
        config = from_credentials(given, run.step.deployment, run.tools())
    except DunnageError as error:
        problem = error.problems[0]
        raise DunnageError(
            f"providesCluster: {problem.summary}",
            remedy=problem.remedy,
            location=run.locate("providesCluster"),
        ) from error
    run.redactor.add(*secrets_of(config))
    return config


def _recorded_identity(run: Run) -> str | None:
    previous = run.step.previous
    return previous.provides.identity if previous and previous.provides else None


def _check_same(run: Run, found: ClusterTarget) -> ClusterTarget:
    recorded = _recorded_identity(run)
    if recorded not in (None, found.identity) and not run.step.retarget:
        raise DunnageError(
            "it now provides another cluster than the one that was deployed to",
            detail=f"Deployed to: identity {recorded}\n"
            f"Reached now: {found.server}, identity {found.identity}",
            remedy="If the cluster was replaced, add --retarget to deploy everything into the "
            "new one. For a second cluster, deploy under another --name.",
            location=run.locate("providesCluster"),
        )
    return found
