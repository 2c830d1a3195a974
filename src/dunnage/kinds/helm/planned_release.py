"""A release's saved plan, and checking its deletions against the cluster as it is now."""

from __future__ import annotations

from typing import Literal

from dunnage.cluster.documents import Object
from dunnage.frozen import Frozen
from dunnage.kinds.helm.chart import release_of
from dunnage.kinds.helm.deletions import hook_runs, upgrade_deletions
from dunnage.kinds.helm.live import LiveObjects
from dunnage.kinds.helm.recorded_releases import recorded
from dunnage.kinds.helm.releases import History, ReleaseId
from dunnage.kinds.helm.render import RenderedFrom
from dunnage.kinds.helm.uninstall import planned_uninstalls
from dunnage.kinds.shared.cluster import cluster_of
from dunnage.kinds.shared.drift_fix import is_fix
from dunnage.protocol.changes import Change
from dunnage.protocol.destroy_rule import data_losses
from dunnage.protocol.steps import Run


class PlannedRelease(Frozen):
    """What a plan hands to its apply. It holds secrets, and is never shown."""

    operation: Literal["install", "upgrade"] | None
    """None when the release is as it should be."""
    objects: list[Object]
    hooks: list[Object]
    memory: RenderedFrom
    groundwork: list[Object]
    """The prerequisites: namespaces, pull secrets and CRDs, which are applied before Helm runs."""
    groundwork_changes: list[Change]
    renders_again: bool
    """What the chart renders may depend on the prerequisites, or on fixing a pending release."""
    given_up: int | None
    """The revision that was left pending."""
    server_side: bool
    force_conflicts: bool
    take_ownership: bool
    uninstall_first: list[ReleaseId]
    uninstall_last: list[ReleaseId]
    data_losses: list[Change] = []
    """The deletions of data that the plan shows, with no address masked."""


def release_deletions(live: LiveObjects, history: History, intent: PlannedRelease) -> list[Change]:
    """Return what installing or upgrading the release would delete now, hooks included."""
    if intent.operation is None:
        return []
    stored = history.current.objects if history.current else []
    changes = upgrade_deletions(live, stored, intent.objects, intent.memory.namespaces)
    return changes + hook_runs(live, intent.hooks, intent.operation)


def unplanned_losses(run: Run, history: History) -> list[Change]:
    """Return the data that a saved plan would destroy without saying so.

    A CRD that was empty when the plan was made may have objects by now.
    """
    planned, cluster = run.step.planned, cluster_of(run)
    if planned is None or is_fix(run):
        return []
    if planned.plan.destroy:
        listed = {each.address for each in planned.plan.changes if each.destroys}
        old = (c for each in planned_uninstalls(run, cluster, recorded(run)) for c in each.changes)
        return data_losses((c for c in old if c.address in listed), planned.plan.changes)
    intent = PlannedRelease.model_validate_json(planned.artifact)
    releases = [*intent.uninstall_first, *intent.uninstall_last]
    changes = [c for each in planned_uninstalls(run, cluster, releases) for c in each.changes]
    changes += release_deletions(LiveObjects(cluster, release_of(run)), history, intent)
    return data_losses(changes, intent.data_losses)
