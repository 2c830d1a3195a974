"""The `init` node of `providesCluster`. Each function imports its work when it is called."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from dunnage.archive.manifest import Packed
from dunnage.archive.sbom_items import Ingredient
from dunnage.cluster_init.settings import InitSettings
from dunnage.errors import Problem
from dunnage.protocol.kind import ExpandContext, Part
from dunnage.protocol.pack import LintContext, PackContext
from dunnage.protocol.sbom import Inventory
from dunnage.protocol.steps import Applied, Observed, Planned, Run

if TYPE_CHECKING:
    from dunnage.archive.content_store import Blob, ContentStore


def lint_init(settings: InitSettings, context: LintContext) -> Sequence[Problem]:
    from dunnage.cluster_init.checks import problems_of

    return problems_of(settings, lambda *path: context.locate("providesCluster", "init", *path))


def pack_init(settings: InitSettings, context: PackContext) -> Packed:
    from dunnage.kinds.provides_cluster.init_images import pack_images

    return pack_images(settings, context)


def finish_init(packed: Sequence[Packed], entries: dict[str, Blob], content: ContentStore) -> None:
    """For `Kind.finish`."""
    from dunnage.kinds.provides_cluster.init_images import add_images

    add_images(packed, entries, content)


def init_ingredients(settings: InitSettings, inventory: Inventory) -> Sequence[Ingredient]:
    from dunnage.kinds.provides_cluster.init_images import listed_images

    return listed_images(inventory)


def init_part(settings: InitSettings, context: ExpandContext) -> Part:
    """Its settings are the block as it is written, so references keep their paths."""
    from dunnage.kinds.provides_cluster.init_images import part_with_images

    return part_with_images(settings, context)


def plan_init(run: Run) -> Planned:
    from dunnage.kinds.provides_cluster.init_steps import plan

    return plan(run)


def apply_init(run: Run) -> Applied:
    from dunnage.kinds.provides_cluster.init_steps import apply

    return apply(run)


def observe_init(run: Run) -> Observed:
    from dunnage.kinds.provides_cluster.init_steps import observe

    return observe(run)
