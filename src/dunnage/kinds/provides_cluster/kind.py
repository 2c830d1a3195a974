"""The kind `providesCluster`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from dunnage.archive.content_store import Blob, ContentStore
from dunnage.archive.manifest import Packed
from dunnage.archive.sbom_items import Ingredient
from dunnage.cluster_init.settings import problems_of
from dunnage.definition.document import KeyPath
from dunnage.definition.references import Reference, split_text, texts_with_references
from dunnage.kinds.provides_cluster.settings import ProvidedCluster
from dunnage.protocol.capabilities import SharesEntries
from dunnage.protocol.kind import ExpandContext, Kind, Part, Stage
from dunnage.protocol.pack import Inventory, LintContext, Linted, PackContext
from dunnage.protocol.steps import Applied, Observed, Planned, Run

_API = "api"


class ClusterKind(Kind, SharesEntries):
    """The cluster that the components after this one use. Its keys may hold references."""

    key = "providesCluster"
    settings = ProvidedCluster
    referring = own_outputs = ("*",)
    templated = True
    observes = True

    def references(self, part_settings: Any) -> Iterator[tuple[KeyPath, KeyPath]]:
        if "credentials" in part_settings:
            yield ("credentials",), (self.key,)
        else:
            yield (), (self.key, "init")

    def lint(self, settings: ProvidedCluster, context: LintContext) -> Linted:
        locate = partial(context.locate, self.key, "init")
        return Linted(tuple(problems_of(settings.init, locate)) if settings.init else ())

    def pack(self, settings: ProvidedCluster, context: PackContext) -> Packed:
        from dunnage.kinds.provides_cluster.pack import pack_images

        return pack_images(settings.init, context) if settings.init else Packed()

    def add_shared_entries(
        self, packed: Sequence[Packed], entries: dict[str, Blob], content: ContentStore
    ) -> None:
        from dunnage.kinds.provides_cluster.pack import add_images

        add_images(packed, entries, content)

    def ingredients(self, settings: ProvidedCluster, inventory: Inventory) -> Sequence[Ingredient]:
        from dunnage.kinds.provides_cluster.pack import listed_images

        return listed_images(inventory) if settings.init else ()

    def expand(self, settings: ProvidedCluster, context: ExpandContext) -> Sequence[Part]:
        credentials = settings.credentials()
        api = Part(
            {"credentials": credentials, "written": credentials},
            Packed(),
            Stage.CLUSTER,
            name=_API,
            variables=_variables_in(credentials),
            provides_cluster=True,
        )
        if not settings.init:
            return [api]
        from dunnage.kinds.provides_cluster.pack import part_with_images

        preparing = part_with_images(settings.init, context)
        variables = _variables_in(preparing.settings)
        return [api, replace(preparing, needs=(_API,), variables=variables)]

    def plan(self, run: Run) -> Planned:
        from dunnage.kinds.provides_cluster import api, init

        only_forgets = run.step.verb == "plan-destroy"
        return api.plan(run) if _is_api(run) or only_forgets else init.plan(run)

    def apply(self, run: Run) -> Applied:
        from dunnage.kinds.provides_cluster import api, init

        return api.apply(run) if _is_api(run) else init.apply(run)

    def observe(self, run: Run) -> Observed:
        """Each part in the cluster says for itself when that is away."""
        from dunnage.kinds.provides_cluster import init

        return Observed() if _is_api(run) else init.observe(run)

    def destroy(self, run: Run) -> Applied:
        """The cluster goes with what made it. Others may rely on what init put there."""
        return Applied(outputs={}, resources=())


def _is_api(run: Run) -> bool:
    return "credentials" in run.step.desired.settings


def _variables_in(data: Any) -> frozenset[str]:
    pieces = (piece for _, text in texts_with_references(data) for piece in split_text(text))
    return frozenset(
        str(each.path[0]) for each in pieces if isinstance(each, Reference) and each.root == "vars"
    )
