"""Listing the objects that a deploy will wait for."""

from __future__ import annotations

from dunnage.cluster.client import Object, describe
from dunnage.cluster.wait import unready
from dunnage.kinds.shared.cluster import cluster_of, overridden_namespace
from dunnage.protocol.changes import Change
from dunnage.protocol.steps import Planned, Run
from dunnage.state.records import digest_of


def plan_checks(run: Run) -> Planned:
    step, previous = run.step, run.step.previous
    if step.verb == "plan-destroy":
        return Planned(plan=run.node_plan())
    objects = checked_objects(run)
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


def checked_objects(run: Run) -> list[Object]:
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
