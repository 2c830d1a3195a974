"""What deploying a chart or a manifest would change. Planning only reads, and makes dry runs."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from dunnage.cluster.documents import Object
from dunnage.definition.resolve import NotKnownYet
from dunnage.definition.values import merge_values
from dunnage.definition.variables import VariableValue
from dunnage.errors import DunnageError, Interrupted
from dunnage.kinds.helm import rerender
from dunnage.kinds.helm.chart import release_of
from dunnage.kinds.helm.deletions import masked
from dunnage.kinds.helm.diff import differences
from dunnage.kinds.helm.empty_manifests import check_has_objects
from dunnage.kinds.helm.planner import PLACEHOLDER, Planner
from dunnage.kinds.helm.recorded_releases import (
    INSTALLED,
    OWNER_FACT,
    installed,
    owner_name,
    releases_in,
)
from dunnage.protocol.changes import Change
from dunnage.protocol.destroy_rule import data_losses
from dunnage.protocol.steps import Planned, Run
from dunnage.state.records import INVENTORY, digest_of


def plan_release(run: Run) -> Planned:
    check_has_objects(run)
    try:
        planned = _plan_now(run)
    except NotKnownYet as reason:
        planned = Planned(plan=run.node_plan(deferred=str(reason)))
    if planned.plan.deferred or planned.obstacles:
        planned = _with_foresight(run, planned)
    return planned.model_copy(update={"passes": run.step.passes})


def _with_foresight(run: Run, deferred: Planned) -> Planned:
    """Add what a deferred release will take over, and which data it will delete.

    So other parts leave those objects in place, and the question comes before the first change.
    """
    try:
        planner = Planner(_with_stand_ins(run))
        losses = data_losses(planner.foresee())
    except Interrupted:
        raise
    except (DunnageError, NotKnownYet):
        return deferred  # It is planned again at its turn, and asks then.
    plan = deferred.plan.model_copy(update={"changes": tuple(masked(run, c) for c in losses)})
    return deferred.model_copy(
        update={"plan": plan, "holds": planner.holds, "takes": planner.takes}
    )


def _with_stand_ins(run: Run) -> Run:
    """Give each unknown variable the value that the last deploy used, or else a placeholder.

    That render is never applied. It only shows which data a deferred release is going to delete.
    """
    step = run.step
    desired = step.desired
    last = step.previous.desired if step.previous else desired
    placeholder = VariableValue(value=PLACEHOLDER)
    stand_ins = {name: last.variables.get(name, placeholder) for name in step.unknown}
    run.redactor.add([each.value for each in stand_ins.values() if each.sensitive])
    values = merge_values(last.values, desired.values) if step.unknown_values else desired.values
    known = {"variables": desired.variables | stand_ins, "values": values}
    update = {"desired": desired.model_copy(update=known), "unknown": {}, "unknown_values": None}
    return replace(run, step=step.model_copy(update=update))


def _plan_now(run: Run) -> Planned:
    step = run.step
    planner = Planner(run)
    try:
        intent, changes = planner.decide()
    except DunnageError as error:
        if isinstance(error, Interrupted) or step.its_turn or not step.follows_others:
            raise
        # An earlier part may yet make what it looks up, or delete what stands in its way.
        located = error.about(location=run.locate(step.kind))
        obstacles = tuple(map(run.redactor.problem, located.problems))
        return Planned(plan=run.node_plan(), obstacles=obstacles)
    release, known = release_of(run), releases_in(run.facts)
    # Until the apply says otherwise: the old release is still there, and the new one has failed.
    old = (*intent.uninstall_first, *intent.uninstall_last)
    charts = [known[each] for each in old if each != release and each in known]
    charts.append(installed(release, intent.objects, ok=intent.operation is None))
    # An earlier part may apply the same prerequisites, and that must not spoil a saved plan.
    count = len(intent.groundwork_changes)
    shape = [_shape(run, each, planner.missing.get(each.address)) for each in changes[count:]]
    facts: dict[str, Any] = {
        INSTALLED: charts,
        OWNER_FACT: owner_name(run),
        INVENTORY: planner.inventory_fact,
    }
    if intent.operation:
        facts[rerender.ATTEMPTED] = rerender.attempted(intent.memory, intent.objects, intent.hooks)
    shown = tuple(masked(run, each) for each in changes)
    return Planned(
        plan=run.node_plan(shown, notes=tuple(planner.notes)),
        artifact=intent.model_dump_json().encode(),
        effect=digest_of([intent.memory.inputs, shape]),
        reads_world=True,
        shared=tuple(each.address for each in shown[:count]),
        holds=planner.holds,
        takes=planner.takes,
        creates=planner.creates,
        facts=facts,
    )


def _shape(run: Run, change: Change, missing: Object | None) -> tuple[object, ...]:
    """What two plans of the same change share. Values and hooks' names may be random."""
    if change.action == "run":
        return change.type, change.reason
    attributes = change.attributes
    if missing:  # the server's defaults show only once an earlier part has made its namespace
        attributes = differences(None, missing, run.redactor)
    return change.address, change.action, [each.path for each in attributes]
