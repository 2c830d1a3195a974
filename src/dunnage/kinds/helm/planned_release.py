"""A release's saved plan, and checking its deletions against the cluster as it is now."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

from dunnage.cluster.documents import Object
from dunnage.frozen import Frozen
from dunnage.kinds.helm.chart import release_of
from dunnage.kinds.helm.deletions import deletions, hook_runs, scaled_away_claims
from dunnage.kinds.helm.inventory import Entry, Inventory
from dunnage.kinds.helm.live import LiveObjects
from dunnage.kinds.helm.ownership import Handover, ending
from dunnage.kinds.helm.releases import History, ReleaseId
from dunnage.kinds.helm.render import RenderedFrom
from dunnage.kinds.helm.uninstall import Removal, delete_hooks, deleted_by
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
    standing: list[Object] = []
    """The declared Namespaces and the chart's `crds`, to record for drift checks."""
    departures: list[Change] = []
    """What becomes of the inventory's objects that are not wanted, likewise unmasked."""
    handovers: dict[str, Handover] = {}
    outside: dict[str, Entry] = {}
    """The inventory's entries for its hooks, and for the CRDs that are no part of the release."""


def departures_now(inventory: Inventory, planned: Sequence[Change]) -> list[Change]:
    """Look again at what a plan deletes. An object may have gained `keep`, or data, since."""
    going = [each for each in inventory.held(deleted_by(planned)) if each.entry.role == "object"]
    return [*(c for c in planned if c.action == "forget"), *deletions(inventory, going)]


def side_effects(inventory: Inventory, intent: PlannedRelease) -> list[Change]:
    """Return what the hooks, and scaling down, would delete now."""
    old = [*intent.uninstall_first, *intent.uninstall_last]
    changes = delete_hooks(inventory, ending(old, intent.handovers))
    if intent.operation:
        changes += scaled_away_claims(inventory.live, intent.objects)
        changes += hook_runs(inventory.live, intent.hooks, intent.operation)
    return changes


def unplanned_losses(run: Run, history: History) -> list[Change]:
    """Return the data that a saved plan would destroy without saying so.

    A CRD that was empty when the plan was made may have objects by now.
    """
    planned = run.step.planned
    if planned is None or is_fix(run):
        return []
    if planned.plan.destroy:
        listed = {each.address for each in planned.plan.changes if each.destroys}
        changes = [each for each in Removal(run).changes if each.address in listed]
        return data_losses(changes, planned.plan.changes)
    intent = PlannedRelease.model_validate_json(planned.artifact)
    inventory = Inventory.read(run, LiveObjects(cluster_of(run), release_of(run)), history)
    changes = departures_now(inventory, intent.departures or planned.plan.changes)
    return data_losses(changes + side_effects(inventory, intent), intent.data_losses)
