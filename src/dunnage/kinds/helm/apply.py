"""Installing or upgrading a release as planned, and rolling it back if that fails."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from time import monotonic

from dunnage.cluster.documents import Object, dump_documents, unshared
from dunnage.cluster.objects import (
    SOURCE,
    annotation,
    dig,
    is_definition,
    is_kept,
    mapping_at,
    name_of,
)
from dunnage.cluster.pod_failures import explain_pods
from dunnage.cluster.wait import wait_ready
from dunnage.errors import DunnageError, Problem
from dunnage.events import Note
from dunnage.kinds.helm.chart import entry_of, read_recipe, release_of
from dunnage.kinds.helm.cli import Helm, open_helm
from dunnage.kinds.helm.deletions import deletions
from dunnage.kinds.helm.field_manager import hand_back_to_zarf, managed_by_helm
from dunnage.kinds.helm.live import LiveObjects
from dunnage.kinds.helm.plan import Planner
from dunnage.kinds.helm.planned_release import PlannedRelease, release_deletions
from dunnage.kinds.helm.recorded_releases import (
    INSTALLED,
    installed,
    keep_released,
    owner_name,
    recorded,
    resources_of,
)
from dunnage.kinds.helm.releases import OWNER, HelmRevision, History, ReleaseId, read_history
from dunnage.kinds.helm.render import MEMORY, hide_secrets
from dunnage.kinds.helm.uninstall import (
    check_data_losses,
    detach_from_release,
    kept_by,
    planned_uninstalls,
    timeout_flag,
    uninstall,
)
from dunnage.kinds.shared.cluster import cluster_of
from dunnage.kinds.shared.progress import reporting
from dunnage.protocol.changes import Change
from dunnage.protocol.destroy_rule import data_losses
from dunnage.protocol.steps import Applied, Run
from dunnage.state.records import digest_of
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
        self._old = {k: v for k, v in recorded(run).items() if k != self._release}
        self._approved = self._planned.data_losses
        self._done: list[Change] = []
        self._hook_trouble, self._last_look = "", 0.0
        hide_secrets(run, [*self._planned.objects, *self._planned.hooks, *self._planned.groundwork])

    def deploy(self) -> Applied:
        planned = self._planned
        count = len(planned.groundwork_changes)
        try:
            with reporting(self._run, self._changes[:count]):
                self._apply_prerequisites()
            self._done += self._changes[:count]
            with reporting(self._run, self._changes[count:]):
                self._uninstall(planned.uninstall_first)
                self._fail_pending()
                if planned.renders_again:
                    self._planned = Planner(self._run).decide()[0]
                self._converge()
                self._uninstall(planned.uninstall_last)
        except DunnageError as error:
            place = self._run.locate(self._run.step.kind)
            return self._outcome(error.about(location=place).problems)
        return self._outcome(())

    def _apply_prerequisites(self) -> None:
        for each in self._planned.groundwork:
            self._run.stop.check()
            self._cluster.apply(each, force=True)
        if definitions := list(filter(is_definition, self._planned.groundwork)):
            timeout = self._run.context.timeout_seconds
            wait_ready(self._cluster, definitions, timeout=timeout, stop=self._run.stop)

    def _uninstall(self, releases: Sequence[ReleaseId]) -> None:
        for release in releases:
            for found in planned_uninstalls(self._run, self._cluster, [release]):
                uninstall(self._run, self._cluster, found, self._approved)
            self._old.pop(release, None)

    def _fail_pending(self) -> None:
        last = self._history().last
        if last and last.number == self._planned.given_up:
            last.patch(self._cluster, last.as_failed())

    def _converge(self) -> None:
        live, before = self._live(), self._history()
        if self._planned.operation is None:
            hand_back_to_zarf(live, self._planned.objects)
            if before.last:
                labels = {OWNER: owner_name(self._run)}
                before.last.patch(self._cluster, {"metadata": {"labels": labels}})
            if failure := self._wait(self._run.context.timeout_seconds):
                raise DunnageError.of([self._problem(f"{self._release} is not ready", failure)])
            return
        self._guard_data(live, before)
        touched = [*self._planned.objects, *(before.current.objects if before.current else ())]
        with open_helm(self._run, self._cluster) as helm, managed_by_helm(live, touched):
            deadline = monotonic() + self._run.context.timeout_seconds
            failure = helm.change(self._command(helm), self._watch_hooks)
            if not (failure := failure or self._wait(max(deadline - monotonic(), 5))):
                return
            self._run.stop.check()
            # First, because the rollback takes the failing pods away.
            summary = f"cannot {self._planned.operation} the release {self._release}"
            problem = self._problem(summary, failure)
            raise DunnageError.of([replace(problem, remedy=self._roll_back(helm, before))])

    def _guard_data(self, live: LiveObjects, before: History) -> None:
        """See that Helm deletes no more data than was approved, and nothing that is to be kept."""
        going = release_deletions(live, before, self._planned)
        check_data_losses(self._run, going, self._approved)
        kept = kept_by(going)
        # An upgrade heeds the resource policy only where the live object has it.
        unprotected = {
            live.address(each)
            for each in (before.current.objects if before.current else ())
            if live.address(each) in kept and not is_kept(live.get(each))
        }
        detach_from_release(live, before.current, unprotected, self._planned.objects)

    def _command(self, helm: Helm) -> list[str]:
        intent = self._planned
        objects = unshared([*intent.objects, *intent.hooks])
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
        policy = "helm.sh/hook-delete-policy"
        short_lived = [
            h for h in self._planned.hooks if "hook-failed" in str(annotation(h, policy))
        ]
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
        good, last = before.deployed, self._history().last
        if last is None or (before.last and last.number == before.last.number):
            return f"The release is as it was. {_TRY_AGAIN}"
        if good is None:
            return f"There is no earlier revision, so it is left for you to look at. {_TRY_AGAIN}"
        self._keep_data(last, good)
        text = f"Rolling {self._release} back to revision {good.number}"
        self._run.emit(Note(text=text, node=self._run.step.node))
        command = ["rollback", self._release.name, str(good.number), "--cleanup-on-fail", _HISTORY]
        command += [f"--server-side={str(good.server_side).lower()}", *self._flags()]
        if failure := helm.change(command + ["--force-conflicts"] * good.server_side):
            failure = self._run.redactor.text(failure)
            return f"Rolling back to revision {good.number} failed too: {failure}\n{_TRY_AGAIN}"
        return f"It was rolled back to revision {good.number}. {_TRY_AGAIN}"

    def _keep_data(self, failed: HelmRevision, good: HelmRevision) -> None:
        """Keep the data that a rollback would delete with the objects that the upgrade added."""
        live, mask = self._live(), self._run.redactor.text
        earlier = set(map(live.address, good.objects))
        created = {each.address for each in self._changes if each.action == "create"}

        def is_new_and_unused(obj: Object) -> bool:
            """Such a claim has to go, since a wrong storage class cannot be changed in place."""
            is_new = mask(live.address(obj)) in created
            return is_new and dig(live.get(obj), "status", "phase") in ("Pending", "Available")

        added = [o for o in failed.objects if live.address(o) not in earlier]
        changes = deletions(live, [each for each in added if not is_new_and_unused(each)])
        losses = data_losses(changes)
        detach_from_release(
            live, failed, kept_by(changes) | {each.address for each in losses}, good.objects
        )
        for each in losses:
            text = f"The rollback keeps {each.address}, which may hold data"
            self._run.emit(Note(text=text, node=self._run.step.node))

    def _outcome(self, problems: tuple[Problem, ...]) -> Applied:
        try:
            current, live = self._history().current, self._live()
            objects = current.objects if current else []
            resources = resources_of(self._run, live, objects)
        except DunnageError:
            if not problems:
                raise
            return Applied(problems=problems, done=tuple(self._done))
        old = self._old.values() if problems else ()
        facts: Object = {INSTALLED: [*old, installed(self._release, objects, ok=not problems)]}
        if current and not problems:
            keep_released(self._run, current)
            manifest = digest_of([current.objects, current.hooks])
            memory = self._planned.memory.model_copy(update={"manifest": manifest})
            facts[MEMORY] = memory.model_dump(mode="json")
        done = tuple(self._done) if problems else self._changes
        return Applied(outputs={}, resources=resources, facts=facts, done=done, problems=problems)

    def _history(self) -> History:
        return read_history(self._cluster, self._release)

    def _live(self) -> LiveObjects:
        return LiveObjects(self._cluster, self._release)
