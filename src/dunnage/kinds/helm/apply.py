"""Installing or upgrading a release as planned, and rolling it back if that fails."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from time import monotonic
from typing import Any

from dunnage.cluster.documents import Object, dump_documents, unshared
from dunnage.cluster.objects import SOURCE, dig, hook_events, mapping_at, name_of
from dunnage.cluster.pod_failures import explain_pods
from dunnage.cluster.wait import wait_ready
from dunnage.errors import DunnageError, Problem
from dunnage.kinds.helm import rerender
from dunnage.kinds.helm.api_versions import served
from dunnage.kinds.helm.chart import ChartRecipe, entry_of, read_recipe, release_of
from dunnage.kinds.helm.cli import Helm, open_helm
from dunnage.kinds.helm.converge import Convergence
from dunnage.kinds.helm.deletions import delete_policies
from dunnage.kinds.helm.early_hooks import EarlyHooks
from dunnage.kinds.helm.field_manager import hand_back_to_zarf, managed_by_helm
from dunnage.kinds.helm.inventory import Inventory
from dunnage.kinds.helm.live import LiveObjects
from dunnage.kinds.helm.ownership import ending, last_applied
from dunnage.kinds.helm.planned_release import PlannedRelease, departures_now, side_effects
from dunnage.kinds.helm.planner import Planner
from dunnage.kinds.helm.prerequisites import apply_prerequisites
from dunnage.kinds.helm.recorded_releases import (
    INSTALLED,
    installed,
    keep_released,
    owner_name,
    releases_in,
    resources_of,
)
from dunnage.kinds.helm.releases import OWNER, History, ReleaseId, read_history
from dunnage.kinds.helm.render import MEMORY, hide_secrets
from dunnage.kinds.helm.roll_back import Rollback
from dunnage.kinds.helm.sweep import delete_objects, restore_manifest, showing_helm
from dunnage.kinds.helm.uninstall import (
    check_data_losses,
    delete_hooks,
    deleted_by,
    kept_by,
    timeout_flag,
    uninstall,
)
from dunnage.kinds.shared.cluster import cluster_of
from dunnage.kinds.shared.progress import reporting
from dunnage.protocol.changes import Change
from dunnage.protocol.destroy_rule import some_of
from dunnage.protocol.steps import Applied, Run
from dunnage.state.records import INVENTORY
from dunnage.state.revision_details import VERSIONS
from dunnage.templating.templater import Templater

_HISTORY = "--history-max=10"
_SECONDS_BETWEEN_LOOKS = 0.3
_TRY_AGAIN = "Correct the cause and deploy again, or allow more time with --timeout."


class Deployer:
    def __init__(self, run: Run) -> None:
        self._run, self._changes = run, run.planned.plan.changes
        self._planned = PlannedRelease.model_validate_json(run.planned.artifact)
        self._cluster, self._release = cluster_of(run), release_of(run)
        self._recipe = read_recipe(entry_of(run), run, Templater(run))
        self._old = {k: v for k, v in releases_in(run.facts).items() if k != self._release}
        self._approved = self._planned.data_losses
        self._kept = kept_by(self._planned.departures)
        self._done: list[Change] = []
        self._hook_trouble, self._last_look = "", 0.0
        hide_secrets(run, [*self._planned.objects, *self._planned.hooks, *self._planned.groundwork])

    def deploy(self) -> Applied:
        planned = self._planned
        count = len(planned.groundwork_changes)
        try:
            with reporting(self._run, self._changes[:count]):
                apply_prerequisites(self._run, self._live(), planned.groundwork, planned.standing)
            self._done += self._changes[:count]
            with reporting(self._run, self._changes[count:]):
                self._uninstall(planned.uninstall_first)
                self._fail_pending()
                if planned.renders_again:
                    self._render_again()
                self._converge()
                self._uninstall(planned.uninstall_last)
                self._delete_strays()
        except DunnageError as error:
            place = self._run.locate(self._run.step.kind)
            return self._outcome(error.about(location=place).problems)
        return self._outcome(())

    def _render_again(self) -> None:
        """Plan the release again, now that its prerequisites exist. It deletes nothing more."""
        run, fresh = self._run, Planner(self._run).decide()[0]
        artifact = fresh.model_dump_json().encode()
        run.check_replan(run.planned.model_copy(update={"artifact": artifact, "native": None}))
        self._planned = fresh.model_copy(update={"departures": self._planned.departures})

    def _departures(self, inventory: Inventory) -> list[Change]:
        """The plan's deletions as they stand now. It stops if they would lose more data."""
        changes = departures_now(inventory, self._planned.departures or self._changes)
        check_data_losses(self._run, changes, self._approved)
        self._kept |= kept_by(changes)
        return changes

    def _uninstall(self, releases: Sequence[ReleaseId]) -> None:
        for release in releases:
            inventory = self._inventory()
            if release in inventory.histories:  # or another part has deployed it since
                ends = ending([release], self._planned.handovers)
                check_data_losses(self._run, delete_hooks(inventory, ends), self._approved)
                changes = self._departures(inventory)
                uninstall(self._run, inventory, release, changes, with_hooks=bool(ends))
            self._old.pop(release, None)

    def _delete_strays(self) -> None:
        """Delete what the plan lists and Helm did not know of, such as a failed upgrade's."""
        if deleted_by(self._planned.departures):
            inventory = self._inventory()
            going = inventory.held(deleted_by(self._departures(inventory)))
            wanted = set(map(inventory.live.address, self._planned.objects))
            strays = [e.live for e in going if not e.terminating and e.address not in wanted]
            delete_objects(self._run, inventory.live, strays, wait=False)

    def _fail_pending(self) -> None:
        last = self._history().last
        if last and last.number == self._planned.given_up:
            last.patch(self._cluster, last.as_failed())

    def _converge(self) -> None:
        live, before, intent = self._live(), self._history(), self._planned
        if intent.operation is None:
            hand_back_to_zarf(live, intent.objects)
            if before.last:
                restore_manifest(live, before.last)
                labels = {OWNER: owner_name(self._run)}
                before.last.patch(self._cluster, {"metadata": {"labels": labels}})
            if failure := self._wait(self._run.context.timeout_seconds):
                raise DunnageError.of([self._problem(f"{self._release} is not ready", failure)])
            return
        inventory = Inventory.read(self._run, live, before)
        check_data_losses(self._run, side_effects(inventory, intent), self._approved)
        shown = {*map(live.address, intent.objects), *deleted_by(self._departures(inventory))}
        base = before.current if intent.operation == "upgrade" else None
        stored, unfinished = last_applied(self._cluster, before, intent.handovers)
        touched = [*(each for each in stored if live.address(each) in shown), *intent.objects]
        convergence = Convergence(self._run, live, server_side=intent.server_side)
        self._clear_stale_hooks(inventory)
        with open_helm(self._run, self._cluster) as helm, managed_by_helm(live, touched):
            deadline = monotonic() + self._run.context.timeout_seconds
            early = EarlyHooks(live, intent.hooks, intent.operation, self._changes)
            flags = [*self._flags(), f"--server-side={str(intent.server_side).lower()}"]
            if not (failure := early.run(helm, flags, self._watch_hooks)):
                convergence.prepare(intent.objects, stored, self._changes, unfinished)
                with showing_helm(live, base, shown):
                    failure = helm.change(self._command(helm, early.remaining), self._watch_hooks)
            if not failure:
                early.record()
                convergence.finish()
            if not (failure := failure or self._wait(max(deadline - monotonic(), 5))):
                return
            self._run.stop.check()
            # First, because the rollback takes the failing pods away.
            problem = self._problem(
                f"cannot {intent.operation} the release {self._release}", failure
            )
            raise DunnageError.of([replace(problem, remedy=self._roll_back(helm, before))])

    def _clear_stale_hooks(self, inventory: Inventory) -> None:
        """Delete the Jobs and Pods of hooks that did not finish, or Helm would not run them."""
        live, operation = inventory.live, self._planned.operation
        stale = (
            live.address(each)
            for each in self._planned.hooks
            if {f"pre-{operation}", f"post-{operation}"}.intersection(hook_events(each))
            if "before-hook-creation" not in (policies := delete_policies(each))
            if operation == "install" or "hook-succeeded" in policies
        )
        held = (each for each in inventory.held(stale) if each.entry.role == "hook")
        delete_objects(self._run, live, [e.live for e in held if not e.why_spared], wait=True)

    def _command(self, helm: Helm, hooks: Sequence[Object]) -> list[str]:
        intent = self._planned
        objects = unshared([*intent.objects, *hooks])
        for each in objects:  # Helm keeps the order of objects only within a file
            mapping_at(each, "metadata", "annotations").setdefault(SOURCE, "stored.yaml")
        return [
            str(intent.operation),
            self._release.name,
            *map(str, self._recipe.arguments(helm)),
            *self._flags(),
            helm.post_rendering(dump_documents(objects) if objects else ""),
            *(["--replace"] if intent.operation == "install" else ["--reset-values", _HISTORY]),
            *["--force-conflicts"] * intent.force_conflicts,
            *["--take-ownership"] * intent.take_ownership,
            f"--server-side={str(intent.server_side).lower()}",
            f"--labels={OWNER}={owner_name(self._run)}",
            "--skip-crds",
            "--hide-notes",
        ]

    def _flags(self) -> list[str]:
        wait = "hookOnly" if self._recipe.entry.no_wait else "legacy"
        return [f"--namespace={self._release.namespace}", f"--wait={wait}", timeout_flag(self._run)]

    def _wait(self, seconds: float) -> str | None:
        """Wait for Jobs and custom resources too, which Helm's wait skips. Return any failure."""
        if self._recipe.entry.no_wait:
            return None
        live = self._live()
        lasting = [
            live.placed(each)
            for each in self._planned.objects
            if name_of(each)
            if dig(each, "spec", "ttlSecondsAfterFinished") is None or live.get(each)
        ]
        try:
            wait_ready(self._cluster, lasting, timeout=seconds, stop=self._run.stop)
        except DunnageError as error:
            self._run.stop.check()
            return "\n".join(filter(None, (error.problems[0].summary, error.problems[0].detail)))
        return None

    def _watch_hooks(self) -> None:
        """Save the logs of the hooks that Helm deletes as soon as they fail."""
        short_lived = [h for h in self._planned.hooks if "hook-failed" in delete_policies(h)]
        if short_lived and monotonic() - self._last_look > _SECONDS_BETWEEN_LOOKS:
            self._hook_trouble = self._explain(short_lived) or self._hook_trouble
            self._last_look = monotonic()

    def _problem(self, summary: str, failure: str) -> Problem:
        pods = self._explain([*self._planned.objects, *self._planned.hooks]) or self._hook_trouble
        return Problem(summary, "\n".join(filter(None, (failure, pods))), _TRY_AGAIN)

    def _explain(self, objects: Sequence[Object]) -> str:
        with suppress(DunnageError):  # it must not hide the failure, or prevent the rollback
            live = self._live()
            placed = [live.placed(each) for each in objects if name_of(each)]
            return explain_pods(self._cluster, self._release.namespace, placed)
        return ""

    def _roll_back(self, helm: Helm, before: History) -> str:
        """Roll back to the last good revision. Return what to tell the user."""
        history = self._history()
        good, last = before.deployed, history.last
        if last is None or (before.last and last.number == before.last.number):
            if gone := self._deleted_for_replacement():
                return f"{some_of(gone)} was deleted to be replaced, and is missing. {_TRY_AGAIN}"
            return f"The release is as it was. {_TRY_AGAIN}"
        if good is None:
            return f"There is no earlier revision, so it is left for you to look at. {_TRY_AGAIN}"
        rollback = Rollback(self._run, self._live(), self._planned, history)
        try:
            failure = rollback.to(good.number, helm, [_HISTORY, *self._flags()])
        except DunnageError as error:  # it must not hide why the upgrade failed
            self._run.stop.check()
            failure = error.problems[0].summary
        if failure:
            failure = self._run.redactor.text(failure)
            return f"Rolling back to revision {good.number} failed too: {failure}\n{_TRY_AGAIN}"
        return f"It was rolled back to revision {good.number}. {_TRY_AGAIN}"

    def _deleted_for_replacement(self) -> list[str]:
        live = self._live()
        replaced = {each.address for each in self._changes if each.action == "replace"}
        shown = ((self._run.redactor.text(live.address(o)), o) for o in self._planned.objects)
        return [address for address, obj in shown if address in replaced and not live.get(obj)]

    def _outcome(self, problems: tuple[Problem, ...]) -> Applied:
        intent, facts = self._planned, dict[str, Any]()
        try:
            history, live = self._history(), self._live()
            current = history.current
            objects = served(self._cluster, current.objects if current else ())
            resources = resources_of(self._run, live, objects)
            if not problems:  # or the inventory stays as it was written before the change
                inventory = Inventory.read(self._run, live, history)
                facts[INVENTORY] = inventory.after_change(objects, intent.outside, self._kept)
        except DunnageError:
            if not problems:
                raise
            return Applied(problems=problems, done=tuple(self._done))
        old = self._old.values() if problems else ()
        facts[INSTALLED] = [*old, installed(self._release, objects, ok=not problems)]
        if current and not problems:
            keep_released(self._run, current)
            facts[MEMORY] = rerender.deployed(intent.memory, current)
            if isinstance(self._recipe, ChartRecipe):
                facts[VERSIONS] = {f"chart {entry_of(self._run).name}": current.chart_version}
        done = tuple(self._done) if problems else self._changes
        return Applied(outputs={}, resources=resources, facts=facts, done=done, problems=problems)

    def _inventory(self) -> Inventory:
        return Inventory.read(self._run, self._live(), self._history())

    def _history(self) -> History:
        return read_history(self._cluster, self._release)

    def _live(self) -> LiveObjects:
        return LiveObjects(self._cluster, self._release)
