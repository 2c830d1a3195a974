"""Planning and running a component's health checks."""

from __future__ import annotations

import time
from dataclasses import replace
from functools import partial

from dunnage.cluster.client import Cluster, Object, describe
from dunnage.cluster.connect import connect
from dunnage.cluster.pod_failures import explain_pods
from dunnage.cluster.readiness import NotReady, unready, wait_ready
from dunnage.events import ResourceProgress
from dunnage.kinds.shared.namespace_override import overridden
from dunnage.protocol.changes import Change, NodePlan
from dunnage.protocol.steps import Applied, Planned, Run
from dunnage.state.records import digest_of


def plan_checks(run: Run) -> Planned:
    step, previous = run.step, run.step.previous
    if step.verb == "plan-destroy":
        return Planned(plan=NodePlan(node=step.node, kind=step.kind))
    objects = _objects(run)
    passed = previous and previous.status == "deployed" and previous.facts.get("objects") == objects
    # It is planned again at its turn only when something before it has changed.
    if passed and not step.its_turn:
        due = [(obj, health.reason) for obj, health in unready(_cluster(run), objects)]
    else:
        due = [(obj, "wait until it is ready") for obj in objects]
    changes = tuple(
        Change(address=describe(obj), type="healthCheck", action="run", reason=reason)
        for obj, reason in due
    )
    return Planned(
        plan=NodePlan(node=step.node, kind=step.kind, changes=changes),
        effect=digest_of(objects),
        reads_world=True,
        facts={"objects": objects},
    )


def run_checks(run: Run) -> Applied:
    assert run.step.planned is not None
    cluster, objects, started = _cluster(run), _objects(run), time.monotonic()
    changes, problems, failed = run.step.planned.plan.changes, [], set[str]()
    progress = partial(ResourceProgress, node=run.step.node, action="run")
    for change in changes:
        run.emit(progress(address=change.address, stage="started"))
    try:
        wait_ready(cluster, objects, timeout=run.context.timeout_seconds, stop=run.stop)
    except NotReady as error:
        problem, failed = error.problems[0], set(map(describe, error.objects))
        pods = explain_pods(cluster, cluster.default_namespace, error.objects)
        problems.append(
            replace(
                problem,
                summary=f"a health check failed: {problem.summary}",
                detail=f"{problem.detail}\n{pods}".strip(),
                remedy="Fix the cause and deploy again. If it is only slow, raise --timeout.",
                location=run.locate("healthChecks", objects.index(error.objects[0])),
            )
        )
    seconds = time.monotonic() - started
    for address in (change.address for change in changes):
        ended = progress(address=address, stage="finished", seconds=seconds)
        run.emit(ended.model_copy(update={"stage": "failed"}) if address in failed else ended)
    done = tuple(change for change in changes if change.address not in failed)
    return Applied(outputs={}, resources=(), done=done, problems=tuple(problems))


def _objects(run: Run) -> list[Object]:
    return [
        {
            "apiVersion": each["apiVersion"],
            "kind": each["kind"],
            "metadata": {"name": each["name"], "namespace": overridden(run, each["namespace"])},
        }
        for each in run.step.desired.settings
    ]


def _cluster(run: Run) -> Cluster:
    assert run.context.cluster is not None
    return connect(run.context.cluster)
