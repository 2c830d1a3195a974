"""What a plan hands to its apply. It holds secrets, and is never shown."""

from __future__ import annotations

from typing import Literal

from dunnage.cluster.documents import Object
from dunnage.frozen import Frozen
from dunnage.kinds.helm.releases import ReleaseId
from dunnage.kinds.helm.render import RenderedFrom
from dunnage.protocol.changes import Change


class PlannedRelease(Frozen):
    operation: Literal["install", "upgrade"] | None
    """None when the release is as it should be."""
    objects: list[Object]
    hooks: list[Object]
    memory: RenderedFrom
    groundwork: list[Object]
    """Namespaces, pull secrets and definitions, which are applied before Helm runs."""
    groundwork_changes: list[Change]
    renders_again: bool
    """What the chart renders may depend on the groundwork, or on mending a pending release."""
    given_up: int | None
    """The revision that was left pending."""
    server_side: bool
    force_conflicts: bool
    take_ownership: bool
    uninstall_first: list[ReleaseId]
    uninstall_last: list[ReleaseId]
    data_losses: list[Change] = []
    """The deletions of data that the plan shows, with no address masked."""
