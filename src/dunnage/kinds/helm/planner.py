"""Deciding what a release needs: its operation, its changes and its inventory."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal

from dunnage import disk
from dunnage.cluster.documents import Object, load_documents
from dunnage.cluster.objects import dig, name_of, without_source
from dunnage.cluster.zarf.state import load_state
from dunnage.definition.resolve import NotKnownYet
from dunnage.errors import DunnageError, raise_errors
from dunnage.kinds.helm import rerender
from dunnage.kinds.helm.api_versions import served
from dunnage.kinds.helm.chart import ChartRecipe, entry_of, read_recipe, release_of
from dunnage.kinds.helm.deletions import hook_runs, scaled_away_claims, upgrade_deletions
from dunnage.kinds.helm.diff import Comparer, Comparison
from dunnage.kinds.helm.empty_manifests import guard_deletions
from dunnage.kinds.helm.inventory import Entry, Inventory
from dunnage.kinds.helm.live import LiveObjects
from dunnage.kinds.helm.ownership import Ownership, ending, last_applied
from dunnage.kinds.helm.planned_release import PlannedRelease
from dunnage.kinds.helm.post_render import choose_edits
from dunnage.kinds.helm.prerequisites import PlannedPrerequisites
from dunnage.kinds.helm.recorded_releases import releases_in
from dunnage.kinds.helm.refusals import check_release
from dunnage.kinds.helm.releases import RELEASE, History, read_history
from dunnage.kinds.helm.render import Rendered, Renderer
from dunnage.kinds.helm.resume import later_hooks, still_due
from dunnage.kinds.helm.spellings import without_overridden_env
from dunnage.kinds.helm.uninstall import delete_hooks
from dunnage.kinds.helm.verdicts import change_of, check_applicable
from dunnage.kinds.shared.cluster import cluster_of
from dunnage.protocol.changes import Change
from dunnage.protocol.destroy_rule import data_losses
from dunnage.protocol.steps import Run
from dunnage.state.records import digest_of
from dunnage.templating.templater import Templater

PLACEHOLDER = "not-known-yet"
"""Stands for a variable that has no value yet."""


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
        # At the apply, a chart may be planned once more with what its plan was given.
        self._passes = run.step.planned.passes if run.step.planned else run.step.passes
        self.holds: tuple[str, ...] = ()
        self.takes: dict[str, str] = {}
        self.creates: tuple[str, ...] = ()
        self.missing: dict[str, Object] = {}
        """The wanted objects that the cluster lacks, by address."""
        self.inventory_fact: dict[str, Any] = {}
        """The inventory to record before the change."""

    def decide(self) -> tuple[PlannedRelease, list[Change]]:
        run, release = self._run, self._release
        found = read_history(self._cluster, release)
        pending = self._is_left_pending(found)
        # An uninstall that was begun is finished first, and then the release is installed anew.
        reinstalls = bool(found.last and found.last.status == "uninstalling")
        history = History(()) if reinstalls else found

        rendered = self._wanted(history)
        live = self._with_known_kinds(rendered)
        prerequisites = PlannedPrerequisites(run, live)
        namespaces = self._renderer.namespaces(rendered.memory.namespaces)
        prerequisites.add_namespaces(namespaces, rendered, self._state, self._edits)
        prerequisites.add_definitions(rendered)
        self.notes += (*rendered.notes, *prerequisites.notes)

        inventory, server_side = Inventory.read(run, live, found), self._is_server_side(history)
        old = [r for r, h in inventory.histories.items() if h.last and (r != release or reinstalls)]
        self.notes += (f"The release {each} will be uninstalled." for each in old)
        stored = served(self._cluster, history.current.objects if history.current else ())
        ownership = Ownership(run, inventory)
        compared = self._compare(live, ownership, rendered, history)
        wanted, addresses = [e.wanted for e in compared], {e.address for e in compared}
        departures = self._departures(inventory, rendered, [] if reinstalls else wanted)
        displaced = {c.address: c for c in departures if c.address in addresses and c.destroys}
        raise_errors(ownership.problems)
        changes = [
            _change(each, live, displaced.get(each.address), ownership)
            for each in compared
            if each.differs or each.address in displaced
        ]
        restated = any(live.address(each) not in addresses for each in stored)
        restated |= any(each.restated for each in compared)
        restated |= bool(history.current and stored != history.current.objects)  # a removed API
        why = self._upgrade_reason(history, rendered, restated=restated, server_side=server_side)
        operation: Literal["install", "upgrade"] | None = None
        if changes or why:
            operation = "upgrade" if history.installed else "install"
        changes += (each for each in departures if each.address not in addresses)
        hooks = _as_sent(rendered.hooks, server_side=server_side)
        if operation:
            in_place = [each for each in compared if each.address not in displaced]
            redefined = prerequisites.redefined
            self.notes += check_applicable(
                run, in_place, server_side=server_side, redefined=redefined
            )
            if operation == "install":
                hooks = still_due(inventory, history, hooks)
            check_release(
                run,
                live,
                self._recipe,
                wanted,
                hooks,
                operation=operation,
                server_side=server_side,
                redefined=redefined,
            )
            changes += scaled_away_claims(live, map(_as_scaled, compared))
            action: Literal["update", "create"] = "update" if history.last else "create"
            whole = Change(address=f"{RELEASE}/{release}", type=RELEASE, action=action, reason=why)
            changes = (changes or [whole]) + hook_runs(live, hooks, operation)
        changes += delete_hooks(inventory, ending(old, ownership.handovers))

        outside = _outside(inventory, rendered)
        self.inventory_fact = inventory.before_change(outside | ownership.entries)
        self._note_holdings(live, ownership, rendered)
        self.missing = {each.address: each.wanted for each in compared if each.live is None}
        recipe = self._recipe
        adapts = isinstance(recipe, ChartRecipe) and recipe.mentions("lookup", "Capabilities")
        if not (adapts or self._context.take_ownership):
            self.creates = tuple(address for address, obj in self.missing.items() if name_of(obj))
        givers = {release, *(each.release for each in ownership.handovers.values())}
        conflicts = self._context.force_conflicts or any(each.conflicts for each in compared)
        intent = PlannedRelease(
            operation=operation,
            objects=wanted,
            hooks=hooks,
            memory=rendered.memory,
            groundwork=prerequisites.objects,
            standing=prerequisites.standing,
            groundwork_changes=prerequisites.changes,
            renders_again=isinstance(self._recipe, ChartRecipe)
            and ((pending and history.installed) or prerequisites.defines),
            given_up=history.last.number if pending and history.last else None,
            server_side=server_side,
            force_conflicts=server_side and (conflicts or bool(ownership.handovers)),
            # Without it, a client-side install leaves existing custom resources as they are.
            take_ownership=self._context.take_ownership
            or bool(ownership.foreign or (operation == "install" and history.last)),
            uninstall_first=[each for each in old if each in givers],
            uninstall_last=[each for each in old if each not in givers],
            data_losses=data_losses(changes),
            departures=departures,
            handovers=ownership.handovers,
            outside=outside,
        )
        return intent, prerequisites.changes + changes

    def foresee(self) -> list[Change]:
        """Return what a deploy would delete, even if the cluster refuses it for now."""
        run, history = self._run, read_history(self._cluster, self._release)
        if history.current is None and not (releases_in(run.facts) or run.step.siblings):
            return []  # a first install is not worth a second render
        rendered = self._wanted(history)
        live = LiveObjects(self._cluster, self._release, [*rendered.crds, *rendered.objects])
        inventory = Inventory.read(run, live, history)
        ownership, wanted = Ownership(run, inventory), []
        comparer = Comparer(live, run.redactor, server_side=True)
        existing = live.for_each(live.get, rendered.objects)
        for each, found in zip(rendered.objects, existing, strict=True):
            ownership.claim(each, found)
            is_scaled = each["kind"] == "StatefulSet"
            wanted.append(comparer.with_controller_fields(each, found) if is_scaled else each)
        self._note_holdings(live, ownership, rendered)
        # An object whose name is not known yet may turn out to be one that the release has.
        unsure = {each["kind"] for each in wanted if PLACEHOLDER in live.address(each)}
        changes = [c for c in self._departures(inventory, rendered, wanted) if c.type not in unsure]
        changes += scaled_away_claims(live, wanted)
        old = inventory.histories.keys() - {self._release}
        changes += delete_hooks(inventory, ending(old, ownership.handovers))
        if not (history.installed and history.current):
            due = still_due(inventory, history, rendered.hooks)
            return changes + hook_runs(live, due, "install")
        differs = _by_address(live, history.current.objects) != _by_address(live, wanted)
        server_side = self._is_server_side(history)
        if self._upgrade_reason(history, rendered, restated=differs, server_side=server_side):
            changes += hook_runs(live, rendered.hooks, "upgrade")
        return changes

    def _wanted(self, history: History) -> Rendered:
        return rerender.wanted(self._run, self._cluster, self._recipe, self._renderer, history)

    def _compare(
        self, live: LiveObjects, ownership: Ownership, rendered: Rendered, history: History
    ) -> list[Comparison]:
        """Compare each object with the cluster, and settle whose it is."""
        comparer = Comparer(live, self._run.redactor, server_side=self._is_server_side(history))
        compared = comparer.compare(rendered.objects, *last_applied(self._cluster, history, {}))
        for each in compared:
            ownership.claim(each.wanted, each.live)
        if handovers := ownership.handovers:  # what was last applied to them is known only now
            return comparer.compare(
                rendered.objects, *last_applied(self._cluster, history, handovers)
            )
        return compared

    def _departures(
        self, inventory: Inventory, rendered: Rendered, wanted: Sequence[Object]
    ) -> list[Change]:
        standing = [*rendered.memory.namespaces, *rendered.crds]
        changes = upgrade_deletions(inventory, wanted, standing, self._passes)
        return guard_deletions(self._recipe.entry, self._run, changes)

    def _note_holdings(self, live: LiveObjects, ownership: Ownership, rendered: Rendered) -> None:
        if self._run.step.siblings:
            for each in rendered.crds:
                ownership.claim_standing(each, live.get(each))
        objects = (*rendered.objects, *rendered.hooks)
        self.holds = (f"{RELEASE}/{self._release}", *sorted(set(map(live.address, objects))))
        self.takes = ownership.takes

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

    def _with_known_kinds(self, rendered: Rendered) -> LiveObjects:
        live = LiveObjects(self._cluster, self._release, [*rendered.crds, *rendered.objects])
        lacking = (o for o in rendered.objects if not (live.is_served(o) or live.definition_of(o)))
        kinds = ", ".join(sorted({f"{o['kind']} ({o['apiVersion']})" for o in lacking}))
        if kinds and self._run.step.follows_others and not self._run.step.its_turn:
            raise NotKnownYet(f"the cluster does not have the kind {kinds} yet")
        if kinds:
            raise DunnageError(
                f"the cluster does not have the kind {kinds}",
                remedy="Install its CustomResourceDefinition first, or correct the apiVersion.",
            )
        return live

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


def _by_address(live: LiveObjects, objects: Sequence[Object]) -> dict[str, Object]:
    return {live.address(each): without_source(each) for each in objects}


def _running(hooks: Sequence[Object]) -> list[str]:
    return sorted(digest_of(without_overridden_env(each)) for each in later_hooks(hooks))


def _as_scaled(each: Comparison) -> Object:
    """The wanted object. One that is made anew does not inherit the live one's replicas."""
    spec = each.wanted.get("spec")
    if each.immutable and isinstance(spec, dict) and spec.get("replicas") is None:
        return each.wanted | {"spec": spec | {"replicas": 1}}
    return each.wanted


def _as_sent(hooks: list[Object], *, server_side: bool) -> list[Object]:
    return list(map(without_overridden_env, hooks)) if server_side else hooks


def _outside(inventory: Inventory, rendered: Rendered) -> dict[str, Entry]:
    """The inventory's entries for what the chart has besides its manifest."""
    address = inventory.live.address
    hooks = {address(e): inventory.entry_for(e, "hook") for e in rendered.hooks if name_of(e)}
    return hooks | {address(e): inventory.entry_for(e, "standing") for e in rendered.crds}


def _change(
    each: Comparison, live: LiveObjects, displaced: Change | None, ownership: Ownership
) -> Change:
    if displaced:
        reason = "; ".join(filter(None, ("its release is half uninstalled", displaced.reason)))
        update = {"action": "replace", "reason": reason, "attributes": each.attributes}
        return displaced.model_copy(update=update)
    entry = ownership.entries.get(each.address)
    change = change_of(each, live, adopted=bool(entry and entry.adopted))
    if handover := ownership.handovers.get(each.address):
        giver = ownership.takes.get(each.address) or f"the release {handover.release}"
        reason = "; ".join(filter(None, (f"it is handed over by {giver}", change.reason)))
        return change.model_copy(update={"reason": reason})
    return change
