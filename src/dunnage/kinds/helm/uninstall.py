"""Uninstalling releases. The record's facts say which, so it needs no package."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import compress

from dunnage.cluster.client import Cluster
from dunnage.cluster.documents import Object
from dunnage.cluster.objects import label
from dunnage.errors import DunnageError
from dunnage.kinds.helm.cli import open_helm
from dunnage.kinds.helm.deletions import deletions, hook_runs
from dunnage.kinds.helm.live import LiveObjects, owner_of
from dunnage.kinds.helm.recorded_releases import INSTALLED, OWNER_FACT, recorded
from dunnage.kinds.helm.releases import OWNER, HelmRevision, ReleaseId, read_history
from dunnage.kinds.shared.cluster import cluster_of
from dunnage.kinds.shared.progress import reporting
from dunnage.protocol.changes import Change
from dunnage.protocol.destroy_rule import data_losses, describe
from dunnage.protocol.steps import Applied, Planned, Run
from dunnage.state.records import digest_of

RELEASE = "HelmRelease"


@dataclass(frozen=True)
class PlannedUninstall:
    release: ReleaseId
    revision: HelmRevision
    changes: list[Change]


def planned_uninstalls(
    run: Run, cluster: Cluster, releases: Iterable[ReleaseId]
) -> Iterator[PlannedUninstall]:
    """Plan to uninstall the releases that exist, and that no other part has deployed since."""
    ours = run.facts.get(OWNER_FACT)
    for release in releases:
        last = read_history(cluster, release).last
        if last is None or (ours and label(last.secret, OWNER) not in (None, ours)):
            continue
        live = LiveObjects(cluster, release)
        changes = hook_runs(live, last.hooks, "delete") + deletions(live, last.objects)
        address = f"{RELEASE}/{release}"
        whole = Change(address=address, type=RELEASE, action="delete", stateless=True)
        yield PlannedUninstall(release, last, changes or [whole])


def plan_removal(run: Run) -> Planned:
    found = list(planned_uninstalls(run, cluster_of(run), recorded(run)))
    changes = tuple(change for each in found for change in each.changes)
    spared = recorded(run).keys() - {each.release for each in found}
    notes = [
        f"The release {each} is gone already, or now belongs to another part." for each in spared
    ]
    plan = run.node_plan(changes, notes=tuple(sorted(notes)))
    holds = tuple(f"{RELEASE}/{each.release}" for each in found)
    return Planned(plan=plan, effect=digest_of([each.address for each in changes]), holds=holds)


def remove(run: Run) -> Applied:
    cluster, planned = cluster_of(run), run.planned.plan.changes
    for each in planned_uninstalls(run, cluster, recorded(run)):
        with reporting(run, as_planned(each.changes, planned)):
            uninstall(run, cluster, each, planned)
    return Applied(outputs={}, resources=(), facts={INSTALLED: []})


def as_planned(changes: Iterable[Change], planned: Iterable[Change]) -> list[Change]:
    """Return today's changes, but keep whatever the plan promised to keep."""
    kept = {each.address: each for each in planned if each.action == "forget"}
    return [kept.get(each.address, each) for each in changes]


def check_data_losses(run: Run, changes: Iterable[Change], approved: Iterable[Change]) -> None:
    """Stop if the cluster has changed since the plan, so that more data would be lost."""
    if not run.step.allow_destroy and (losses := data_losses(changes, approved)):
        raise DunnageError(
            "continuing would destroy data that the plan did not list",
            detail=describe(losses),
            remedy="None of it was deleted. Run the command again, to see it in the plan.",
        )


def detach_from_release(
    live: LiveObjects,
    revision: HelmRevision | None,
    kept: Collection[str],
    staying: Sequence[Object] = (),
) -> None:
    """Take objects out of Helm's record, since Helm deletes all that it lists.

    Those are the addresses in `kept`, and what another release has adopted since.
    """
    if revision is None:
        return
    wanted = set(map(live.address, staying))
    going = [each for each in revision.objects if live.address(each) not in wanted]

    def is_adopted(obj: Object) -> bool:
        found = live.get(obj)
        return found is not None and owner_of(found) not in (None, live.release)

    adopted = map(live.address, compress(going, live.for_each(is_adopted, going)))
    if spared := {*kept, *adopted}:
        revision.patch(live.cluster, revision.without(lambda obj: live.address(obj) in spared))


def kept_by(changes: Iterable[Change]) -> set[str]:
    return {each.address for each in changes if each.action == "forget"}


def uninstall(
    run: Run, cluster: Cluster, found: PlannedUninstall, approved: Sequence[Change]
) -> None:
    release, changes = found.release, as_planned(found.changes, approved)
    check_data_losses(run, changes, approved)
    detach_from_release(LiveObjects(cluster, release), found.revision, kept_by(changes))
    flags = [f"--namespace={release.namespace}", "--ignore-not-found", "--wait=legacy"]
    with open_helm(run, cluster) as helm:
        # In the foreground, an object lasts until its pods are gone, so the wait covers them.
        command = ["uninstall", release.name, *flags, "--cascade=foreground", timeout_flag(run)]
        failure = helm.change(command)
    if failure:
        run.stop.check()
        remedy = "Remove what blocks it, such as a finalizer or a hook, and try again."
        raise DunnageError(f"cannot uninstall the release {release}", detail=failure, remedy=remedy)


def timeout_flag(run: Run) -> str:
    return f"--timeout={run.context.timeout_seconds:f}s"
