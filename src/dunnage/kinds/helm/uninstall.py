"""Uninstalling releases, and removing a part. The inventory says what, so it needs no package."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from dunnage.cluster.documents import Object, dump_documents, load_objects
from dunnage.cluster.objects import name_of
from dunnage.errors import DunnageError
from dunnage.kinds.helm.api_versions import served
from dunnage.kinds.helm.cli import open_helm
from dunnage.kinds.helm.deletions import deletions, hook_runs
from dunnage.kinds.helm.inventory import Inventory, releases_of
from dunnage.kinds.helm.live import LiveObjects
from dunnage.kinds.helm.recorded_releases import INSTALLED, releases_in
from dunnage.kinds.helm.releases import RELEASE, HelmRevision, ReleaseId, read_history
from dunnage.kinds.helm.sweep import delete_objects, showing_helm
from dunnage.kinds.shared.cluster import cluster_of
from dunnage.kinds.shared.progress import reporting
from dunnage.protocol.changes import Change
from dunnage.protocol.destroy_rule import data_losses, describe
from dunnage.protocol.steps import Applied, Planned, Run
from dunnage.state.records import INVENTORY, digest_of


class Removal:
    """The removal of a part, as the cluster is now."""

    def __init__(self, run: Run) -> None:
        self._run = run
        home = next(iter(releases_of(run.facts)), ReleaseId("default", ""))
        self._inventory = inventory = Inventory.read(run, LiveObjects(cluster_of(run), home))
        self._releases = [each for each, history in inventory.histories.items() if history.last]
        hooks = delete_hooks(inventory, self._releases)
        running = {each.address for each in hooks}
        held = inventory.held(inventory.entries)
        leaving = [e for e in held if e.entry.role == "object" or e.address not in running]
        self.changes = hooks + deletions(inventory, leaving) or [
            release_deletion(each) for each in self._releases
        ]

    def plan(self) -> Planned:
        run = self._run
        notes = sorted(
            f"The release {each} is gone already, or now belongs to another part."
            for each in releases_in(run.facts).keys() - self._releases
        )
        return Planned(
            plan=run.node_plan(self.changes, notes=tuple(notes)),
            effect=digest_of([each.address for each in self.changes]),
            holds=tuple(f"{RELEASE}/{each}" for each in self._releases),
        )

    def remove(self) -> Applied:
        run, inventory = self._run, self._inventory
        planned = run.planned.plan
        # A hook's object does not say whose it is, so only the plan knows who else has that hook.
        hooks = {a for a, entry in inventory.entries.items() if entry.role == "hook"}
        unplanned = hooks - planned.by_address.keys()
        changes = [c for c in self.changes if c.action == "run" or c.address not in unplanned]
        changes = as_planned(changes, planned.changes)
        # The plan of a part that hands objects over has left its hooks out.
        runs = any(each.action == "run" for each in changes)
        with_hooks = not runs or any(each.action == "run" for each in planned.changes)
        changes = [each for each in changes if with_hooks or each.action != "run"]
        check_data_losses(run, changes, planned.changes)
        with reporting(run, changes):
            for release in self._releases:
                uninstall(run, inventory, release, changes, with_hooks=with_hooks)
            going = inventory.held(deleted_by(changes))
            delete_objects(run, inventory.live, [each.live for each in going], wait=True)
        return Applied(outputs={}, resources=(), facts={INSTALLED: [], INVENTORY: {}})


def release_deletion(release: ReleaseId) -> Change:
    return Change(address=f"{RELEASE}/{release}", type=RELEASE, action="delete", stateless=True)


def delete_hooks(inventory: Inventory, releases: Iterable[ReleaseId]) -> list[Change]:
    """Plan the hooks that uninstalling these releases runs."""
    changes = []
    for release in releases:
        history, live = (
            inventory.histories.get(release),
            LiveObjects(inventory.live.cluster, release),
        )
        if history and history.last:
            changes += hook_runs(live, _runnable(live, history.last.hooks), "delete")
    return changes


def as_planned(changes: Iterable[Change], planned: Iterable[Change]) -> list[Change]:
    """Return today's changes, but keep whatever the plan promised to keep."""
    kept = {each.address: each for each in planned if each.action == "forget"}
    return [kept.get(each.address, each) for each in changes]


def deleted_by(changes: Iterable[Change]) -> list[str]:
    return [each.address for each in changes if each.action == "delete"]


def kept_by(changes: Iterable[Change]) -> set[str]:
    return {each.address for each in changes if each.action == "forget"}


def check_data_losses(run: Run, changes: Iterable[Change], approved: Iterable[Change]) -> None:
    """Stop if the cluster has changed since the plan, so that more data would be lost."""
    if not run.step.allow_destroy and (losses := data_losses(changes, approved)):
        raise DunnageError(
            "continuing would destroy data that the plan did not list",
            detail=describe(losses),
            remedy="None of it was deleted. Run the command again, to see it in the plan.",
        )


def uninstall(
    run: Run,
    inventory: Inventory,
    release: ReleaseId,
    changes: Sequence[Change],
    *,
    with_hooks: bool,
) -> None:
    """Uninstall a release, with those of its objects that `changes` deletes and no others."""
    live = LiveObjects(inventory.live.cluster, release)
    if (last := read_history(live.cluster, release).last) is None:
        return
    if (hooks := _hooks_to_run(live, last, kept_by(changes))) != (last.data.get("hooks") or []):
        last.patch(live.cluster, last.holding(hooks=hooks))
        last = read_history(live.cluster, release).revisions[-1]
    going = [each for each in inventory.held(deleted_by(changes)) if each.release == release]
    listed = set(map(live.address, served(live.cluster, last.objects)))
    # Helm deletes these too, so that they go in its order and between its hooks.
    unlisted = served(live.cluster, (e.entry.stub() for e in going if e.address not in listed))
    flags = [f"--namespace={release.namespace}", "--ignore-not-found", "--wait=legacy"]
    with (
        open_helm(run, live.cluster) as helm,
        showing_helm(live, last, {each.address for each in going}, unlisted),
    ):
        # In the foreground, an object lasts until its pods are gone, so the wait covers them.
        command = ["uninstall", release.name, *flags, "--cascade=foreground", timeout_flag(run)]
        failure = helm.change(command + ["--no-hooks"] * (not with_hooks))
    if failure:
        run.stop.check()
        remedy = "Remove what blocks it, such as a finalizer or a hook, and try again."
        raise DunnageError(f"cannot uninstall the release {release}", detail=failure, remedy=remedy)


def timeout_flag(run: Run) -> str:
    return f"--timeout={run.context.timeout_seconds:f}s"


def _runnable(live: LiveObjects, hooks: Iterable[Object]) -> list[Object]:
    return list(filter(live.is_served, served(live.cluster, hooks)))


def _hooks_to_run(live: LiveObjects, revision: HelmRevision, kept: set[str]) -> list[Object]:
    """Helm's records of its hooks, in served versions, and without those that are to be kept."""
    records = []
    for record in revision.data.get("hooks") or ():
        stored = load_objects(record["manifest"], name_of(revision.secret))
        is_due = {"pre-delete", "post-delete"}.intersection(record.get("events") or ())
        hooks = [each for each in _runnable(live, stored) if live.address(each) not in kept]
        if hooks == stored or not is_due:
            records.append(record)
        elif hooks:
            records.append(record | {"manifest": dump_documents(hooks)})
    return records
