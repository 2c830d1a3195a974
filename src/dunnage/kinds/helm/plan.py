"""What deploying a chart or a manifest would change. Planning only reads, and makes dry runs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Literal

from dunnage import disk
from dunnage.cluster.api import Cause
from dunnage.cluster.documents import Object, load_documents
from dunnage.cluster.objects import dig, hook_events, without_source
from dunnage.cluster.zarf.state import load_state
from dunnage.definition.resolve import NotKnownYet
from dunnage.definition.values import merge_values
from dunnage.definition.variables import VariableValue
from dunnage.errors import DunnageError, Interrupted, Problem, raise_errors
from dunnage.kinds.helm.chart import ChartRecipe, entry_of, read_recipe, release_of
from dunnage.kinds.helm.deletions import hook_runs, masked, upgrade_deletions
from dunnage.kinds.helm.diff import Comparer, Comparison
from dunnage.kinds.helm.empty_manifests import check_has_objects, guard_deletions
from dunnage.kinds.helm.live import LiveObjects, owner_of
from dunnage.kinds.helm.planned_release import PlannedRelease
from dunnage.kinds.helm.post_render import choose_edits
from dunnage.kinds.helm.prerequisites import Prerequisites
from dunnage.kinds.helm.recorded_releases import (
    INSTALLED,
    OWNER_FACT,
    installed,
    owner_name,
    recorded,
)
from dunnage.kinds.helm.releases import History, read_history
from dunnage.kinds.helm.render import Rendered, Renderer
from dunnage.kinds.helm.uninstall import RELEASE, planned_uninstalls
from dunnage.kinds.shared.cluster import cluster_of
from dunnage.protocol.changes import Change
from dunnage.protocol.destroy_rule import data_losses
from dunnage.protocol.steps import Planned, Run
from dunnage.state.records import digest_of
from dunnage.templating.templater import Templater

_PLACEHOLDER = "not-known-yet"


def plan_release(run: Run) -> Planned:
    check_has_objects(run)
    try:
        planned = _plan_now(run)
    except NotKnownYet as reason:
        planned = Planned(plan=run.node_plan(deferred=str(reason)))
    if not (planned.plan.deferred or planned.obstacles):
        return planned
    changes = tuple(masked(run, each) for each in _foreseen_losses(run))
    return planned.model_copy(update={"plan": planned.plan.model_copy(update={"changes": changes})})


def _foreseen_losses(run: Run) -> list[Change]:
    """Find the data that a deferred release will delete, to ask before the first change."""
    old = [each for each in recorded(run) if each != release_of(run)]
    changes: list[Change] = []
    try:
        changes += (
            c for each in planned_uninstalls(run, cluster_of(run), old) for c in each.changes
        )
        changes += Planner(_with_stand_ins(run)).foreseen_deletions()
    except Interrupted:
        raise
    except (DunnageError, NotKnownYet):
        pass  # It is planned again at its turn, and asks then.
    return data_losses(changes)


def _with_stand_ins(run: Run) -> Run:
    """Give each unknown variable the value that the last deploy used, or else a placeholder.

    That render is never applied. It only shows which data a deferred release is going to delete.
    """
    step = run.step
    desired = step.desired
    last = step.previous.desired if step.previous else desired
    placeholder = VariableValue(value=_PLACEHOLDER)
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
    release, known = release_of(run), recorded(run)
    # Until the apply says otherwise: the old release is still there, and the new one has failed.
    old = (*intent.uninstall_first, *intent.uninstall_last)
    charts = [known[each] for each in old if each != release]
    charts.append(installed(release, intent.objects, ok=intent.operation is None))
    # An earlier part may apply the same prerequisites, and that must not spoil a saved plan.
    count = len(intent.groundwork_changes)
    # Values may be random, so the inputs stand for them. So may a hook's name.
    shape = [
        (c.type, c.reason)
        if c.action == "run"
        else (c.address, c.action, [a.path for a in c.attributes])
        for c in changes[count:]
    ]
    shown = tuple(masked(run, each) for each in changes)
    return Planned(
        plan=run.node_plan(shown, notes=tuple(planner.notes)),
        artifact=intent.model_dump_json().encode(),
        effect=digest_of([intent.memory.inputs, shape]),
        reads_world=True,
        shared=tuple(each.address for each in shown[:count]),
        holds=(f"{RELEASE}/{release}", *planner.addresses),
        facts={INSTALLED: charts, OWNER_FACT: owner_name(run)},
    )


class Planner:
    def __init__(self, run: Run) -> None:
        self._run, self._context, self._release = run, run.context, release_of(run)
        self._cluster, templater = cluster_of(run), Templater(run)
        self._recipe = read_recipe(entry_of(run), run, templater)
        target = self._cluster.target
        initialised = target.initialised or not self._context.connected
        self._state = load_state(self._cluster) if initialised else None
        run.redactor.add(self._state.secrets() if self._state else [])
        self._edits = choose_edits(self._context, self._cluster, self._state)
        self._renderer = Renderer(run, self._cluster, self._recipe, templater, self._edits)
        self.notes: list[str] = []
        self.addresses: list[str] = []

    def decide(self) -> tuple[PlannedRelease, list[Change]]:
        run, release = self._run, self._release
        history = read_history(self._cluster, release)
        pending = self._is_left_pending(history)
        gone = [each for each in recorded(run) if each != release]
        if history.last and history.last.status == "uninstalling":
            gone, history = [*gone, release], History(())
        old = list(planned_uninstalls(run, self._cluster, gone))
        self.notes += (f"The release {each.release} will be uninstalled." for each in old)

        rendered, live = self._with_known_kinds(self._renderer.wanted(history))
        prerequisites = Prerequisites(live, run.redactor)
        namespaces = self._renderer.namespaces(rendered.memory.namespaces)
        prerequisites.add_namespaces(namespaces, rendered, self._state, self._edits)
        prerequisites.add_definitions(rendered)
        live.absent_namespaces = prerequisites.absent_namespaces

        current, server_side = history.current, self._is_server_side(history)
        stored = current.objects if current else []
        compared = Comparer(live, run.redactor, server_side=server_side).compare(
            rendered.objects, stored
        )
        addresses = {each.address for each in compared}
        self.addresses = sorted(addresses)
        displaced = {c.address: c for each in old for c in each.changes if c.address in addresses}
        raise_errors(
            problem
            for each in compared
            if each.address not in displaced
            for problem in self._problems_with(each, live, server_side=server_side)
        )
        changes = [
            _change(each, displaced.get(each.address))
            for each in compared
            if each.differs or each.address in displaced
        ]
        wanted = [each.wanted for each in compared]
        deleted = upgrade_deletions(live, stored, wanted, rendered.memory.namespaces)
        changes += guard_deletions(self._recipe.entry, run, deleted)
        dropped = any(live.address(each) not in addresses for each in stored)
        restated = dropped or any(each.restated for each in compared)
        why = self._upgrade_reason(history, rendered, restated=restated, server_side=server_side)
        operation: Literal["install", "upgrade"] | None = None
        if changes or why:
            operation = "upgrade" if current else "install"
            action: Literal["update", "create"] = "update" if current else "create"
            whole = Change(address=f"{RELEASE}/{release}", type=RELEASE, action=action, reason=why)
            changes = (changes or [whole]) + hook_runs(live, rendered.hooks, operation)
        changes += (c for each in old for c in each.changes if c.address not in displaced)

        first = [e.release for e in old if displaced or e.release == release]
        conflicts = self._context.force_conflicts or any(each.conflicts for each in compared)
        intent = PlannedRelease(
            operation=operation,
            objects=wanted,
            hooks=rendered.hooks,
            memory=rendered.memory,
            groundwork=prerequisites.objects,
            groundwork_changes=prerequisites.changes,
            renders_again=isinstance(self._recipe, ChartRecipe)
            and (pending or prerequisites.defines),
            given_up=history.last.number if pending and history.last else None,
            server_side=server_side,
            force_conflicts=server_side and conflicts,
            # What the old release keeps still bears its name.
            take_ownership=self._context.take_ownership or bool(displaced),
            uninstall_first=first,
            uninstall_last=[each.release for each in old if each.release not in first],
            data_losses=data_losses(changes),
        )
        return intent, prerequisites.changes + changes

    def foreseen_deletions(self) -> list[Change]:
        """Return what an upgrade would delete, even if the cluster refuses it for now."""
        history = read_history(self._cluster, self._release)
        if history.current is None and not recorded(self._run):
            return []  # a first install is not worth a second render
        rendered = self._renderer.wanted(history)
        live = LiveObjects(self._cluster, self._release, rendered.objects)
        if history.current is None:
            return hook_runs(live, rendered.hooks, "install")
        comparer = Comparer(live, self._run.redactor, server_side=True)
        wanted = [
            comparer.with_controller_fields(each, live.get(each))
            if each["kind"] == "StatefulSet"
            else each
            for each in rendered.objects
        ]
        # An object whose name is not known yet may turn out to be one that the release has.
        unsure = {each["kind"] for each in wanted if _PLACEHOLDER in live.address(each)}
        stored = [each for each in history.current.objects if each["kind"] not in unsure]
        changes = upgrade_deletions(live, stored, wanted, rendered.memory.namespaces)
        changes = guard_deletions(self._recipe.entry, self._run, changes)
        differs = _by_address(live, history.current.objects) != _by_address(live, wanted)
        server_side = self._is_server_side(history)
        if self._upgrade_reason(history, rendered, restated=differs, server_side=server_side):
            changes += hook_runs(live, rendered.hooks, "upgrade")
        return changes

    def _is_left_pending(self, history: History) -> bool:
        last, previous = history.last, self._run.step.previous
        if last is None or not last.pending:
            return False
        ours = previous is not None and previous.status not in ("deployed", "pending")
        if not ours and last.age_seconds < self._context.timeout_seconds:
            raise DunnageError(
                f"the release {self._release} is {last.status}, so someone may be deploying it",
                remedy="Wait for them. Once it is older than --timeout, a deploy takes it over.",
            )
        self.notes.append(
            f"Revision {last.number} was left {last.status}, and will be marked as failed."
        )
        return True

    def _with_known_kinds(self, rendered: Rendered) -> tuple[Rendered, LiveObjects]:
        def unknown(rendered: Rendered) -> tuple[str, LiveObjects]:
            live = LiveObjects(self._cluster, self._release, [*rendered.crds, *rendered.objects])
            lacking = (
                o for o in rendered.objects if not (live.is_served(o) or live.definition_of(o))
            )
            return ", ".join(sorted({f"{o['kind']} ({o['apiVersion']})" for o in lacking})), live

        kinds, live = unknown(rendered)
        if kinds and not rendered.crds:
            rendered = replace(rendered, crds=self._renderer.crds())
            kinds, live = unknown(rendered)
        if kinds and self._run.step.follows_others and not self._run.step.its_turn:
            raise NotKnownYet(f"the cluster does not have the kind {kinds} yet")
        if kinds:
            raise DunnageError(
                f"the cluster does not have the kind {kinds}",
                remedy="Install its CustomResourceDefinition first, or correct the apiVersion.",
            )
        return rendered, live

    def _is_server_side(self, history: History) -> bool:
        method = self._recipe.entry.server_side_apply
        if method in ("true", "false"):
            return method == "true"
        return history.last.server_side if history.last else True

    def _upgrade_reason(
        self, history: History, rendered: Rendered, *, restated: bool, server_side: bool
    ) -> str:
        last, recipe = history.last, self._recipe
        if last is None:
            return "it is not installed"
        if last.status != "deployed":
            return f"revision {last.number} is {last.status}"
        if isinstance(recipe, ChartRecipe):
            text = next(v for k, v in recipe.files.items() if k.partition("/")[2] == "Chart.yaml")
            version = dig(load_documents(disk.decode(text), "Chart.yaml")[0], "version")
            if str(version) != last.chart_version:
                return f"the chart goes from {last.chart_version} to {version}"
        if _running(rendered.hooks) != _running(last.hooks):
            return "its hooks have changed"
        if server_side != last.server_side:
            return "serverSideApply has changed"
        return "its manifest has changed" if restated else ""

    def _problems_with(
        self, each: Comparison, live: LiveObjects, *, server_side: bool
    ) -> Iterator[Problem]:
        owner = each.live and owner_of(each.live)
        if (
            each.live
            and each.is_new
            and owner != self._release
            and not self._context.take_ownership
        ):
            whose = f"belongs to the release {owner}" if owner else "is not part of any release"
            remedy = "Add --take-ownership to adopt it, or delete it."
            yield Problem(f"{each.address} exists, and {whose}", remedy=remedy)
            return
        foreign = {k: v for k, v in each.conflicts.items() if k not in each.taken_back}
        if foreign and server_side and not self._context.force_conflicts:
            yield Problem(
                f"someone else manages fields of {each.address}",
                "\n".join(f"{path} is set by {manager}" for path, manager in foreign.items()),
                "Add --force-conflicts to overwrite them.",
            )
        if (refusal := each.refusal) is None:
            return
        detail = self._run.redactor.text(str(refusal))
        invalid = refusal.status in (400, 422) or Cause.CLIENT_SIDE_ONLY in refusal.causes
        # The release may itself bring the newer schema, the account or the webhook that it needs.
        if invalid and server_side and not live.definition_of(each.wanted):
            remedy = "Correct it. To change a field that is immutable, delete the object first."
            yield Problem(f"the cluster refuses {each.address}", detail, remedy)
        else:
            self.notes.append(f"The dry run of {each.address} failed: {detail}")


def _by_address(live: LiveObjects, objects: Sequence[Object]) -> dict[str, Object]:
    return {live.address(each): without_source(each) for each in objects}


def _running(hooks: Sequence[Object]) -> list[str]:
    tests = (["test"], ["test-success"])
    return sorted(digest_of(without_source(h)) for h in hooks if hook_events(h) not in tests)


def _change(each: Comparison, displaced: Change | None) -> Change:
    change = Change(
        address=each.address, type=each.wanted["kind"], action="update", attributes=each.attributes
    )
    if displaced and displaced.destroys:
        reason = "; ".join(filter(None, ("its release is renamed", displaced.reason)))
        update = {"action": "replace", "reason": reason, "attributes": each.attributes}
        return displaced.model_copy(update=update)
    if each.live is None:
        reason = "" if each.is_new else "it was deleted from the cluster"
        return change.model_copy(update={"action": "create", "reason": reason})
    if managers := sorted(set(each.conflicts.values())):
        return change.model_copy(update={"reason": f"it was changed by {', '.join(managers)}"})
    return change
