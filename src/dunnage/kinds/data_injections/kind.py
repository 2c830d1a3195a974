"""The kind `dataInjections`."""

from __future__ import annotations

from collections.abc import Sequence

from dunnage.archive.manifest import Packed
from dunnage.archive.sbom_items import Ingredient
from dunnage.kinds.data_injections.settings import DataInjection
from dunnage.kinds.shared.base import KeptOnRemoval
from dunnage.protocol.kind import ExpandContext, Part, Stage
from dunnage.protocol.pack import Inventory, LintContext, Linted, PackContext, public_address
from dunnage.protocol.steps import Applied, Planned, Run

Injections = tuple[DataInjection, ...]


class DataInjectionsKind(KeptOnRemoval):
    """Files to copy into running pods."""

    key = "dataInjections"
    settings = Injections

    def lint(self, settings: Injections, context: LintContext) -> Linted:
        from dunnage.kinds.data_injections.pack import lint_injections

        return Linted(tuple(lint_injections(settings, context)))

    def pack(self, settings: Injections, context: PackContext) -> Packed:
        from dunnage.kinds.data_injections.pack import pack_injections

        pack_injections(settings, context)
        return Packed()

    def ingredients(self, settings: Injections, inventory: Inventory) -> Sequence[Ingredient]:
        from dunnage.kinds.shared.payload_sbom import software_in

        return [
            Ingredient(
                role="file",
                name=each.packed_at(index).rpartition("/")[2],
                sha256=inventory.sha256_of(each.packed_at(index)),
                source=public_address(each.source),
                scanned=software_in(f"data/{index}", inventory),
            )
            for index, each in enumerate(settings)
        ]

    def expand(self, settings: Injections, context: ExpandContext) -> Sequence[Part]:
        return [
            Part(
                {"index": index, "injection": each.model_dump(mode="json")},
                Packed(),
                Stage.CHARTS - 1,
                name=f"data:{index}",
                needs_cluster=True,
                background=True,
                fleeting=True,
            )
            for index, each in enumerate(settings)
        ]

    def plan(self, run: Run) -> Planned:
        from dunnage.kinds.data_injections.plan import plan_injection

        return plan_injection(run)

    def apply(self, run: Run) -> Applied:
        from dunnage.kinds.data_injections.apply import DataInjector

        return DataInjector(run).inject()
