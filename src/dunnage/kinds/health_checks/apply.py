"""Waiting until the objects of a component's health checks are ready."""

from __future__ import annotations

from dataclasses import replace

from dunnage.cluster.client import describe
from dunnage.cluster.pod_failures import explain_pods
from dunnage.cluster.wait import NotReady, wait_ready
from dunnage.kinds.health_checks.plan import checked_objects
from dunnage.kinds.shared.cluster import cluster_of
from dunnage.kinds.shared.progress import reporting
from dunnage.protocol.steps import Applied, Run


def run_checks(run: Run) -> Applied:
    cluster, objects, changes = cluster_of(run), checked_objects(run), run.planned.plan.changes
    with reporting(run, changes) as end:
        try:
            wait_ready(cluster, objects, timeout=run.context.timeout_seconds, stop=run.stop)
        except NotReady as error:
            problem, failed = error.problems[0], set(map(describe, error.objects))
            pods = explain_pods(cluster, cluster.default_namespace, error.objects)
            problem = replace(
                problem,
                summary=f"a health check failed: {problem.summary}",
                detail=f"{problem.detail}\n{pods}".strip(),
                remedy="Fix the cause and deploy again. If it is only slow, raise --timeout.",
                location=run.locate("healthChecks", objects.index(error.objects[0])),
            )
            for address in sorted(failed):
                end(address, "failed")
            done = tuple(change for change in changes if change.address not in failed)
            return Applied(outputs={}, resources=(), done=done, problems=(problem,))
    return Applied(outputs={}, resources=(), done=changes)
