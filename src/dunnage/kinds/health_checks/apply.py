"""Planning and running a component's health checks."""

from __future__ import annotations

from dataclasses import replace

from dunnage.cluster.client import Object, describe
from dunnage.cluster.pod_failures import explain_pods
from dunnage.cluster.readiness import NotReady, unready, wait_ready
from dunnage.kinds.shared.cluster import cluster_of, overridden_namespace
from dunnage.kinds.shared.progress import reporting
from dunnage.protocol.changes import Change
from dunnage.protocol.steps import Applied, Planned, Run
from dunnage.state.records import digest_of


def plan_checks(run: Run) -> Planned:
    step, previous = run.step, run.step.previous
    if step.verb == "plan-destroy":
        return Planned(plan=run.node_plan())
    objects = _objects(run)
    passed = previous and previous.status == "deployed" and previous.facts.get("objects") == objects
    # It is planned again at its turn only when something before it has changed.
    if passed and not step.its_turn:
        due = [(obj, health.reason) for obj, health in unready(cluster_of(run), objects)]
    else:
        due = [(obj, "wait until it is ready") for obj in objects]
    changes = tuple(
        Change(address=describe(obj), type="healthCheck", action="run", reason=reason)
        for obj, reason in due
    )
    return Planned(
        plan=run.node_plan(changes),
        effect=digest_of(objects),
        reads_world=True,
        facts={"objects": objects},
    )


def run_checks(run: Run) -> Applied:
    cluster, objects, changes = cluster_of(run), _objects(run), run.planned.plan.changes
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


def _objects(run: Run) -> list[Object]:
    return [
        {
            "apiVersion": each["apiVersion"],
            "kind": each["kind"],
            "metadata": {
                "name": each["name"],
                "namespace": overridden_namespace(run, each["namespace"]),
            },
        }
        for each in run.step.desired.settings
    ]
