"""The `files` kind. Removing a component leaves its files where they are, as Zarf does."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import Any

from dunnage.archive.component_tar import ComponentTar
from dunnage.archive.manifest import Packed
from dunnage.archive.sbom_items import Ingredient
from dunnage.kinds.files.apply import write_files
from dunnage.kinds.files.drift import fix_files, observe_files, plan_fix
from dunnage.kinds.files.pack import lint_files, pack_files
from dunnage.kinds.files.plan import plan_files, unplanned_losses
from dunnage.kinds.files.settings import File
from dunnage.kinds.files.tokens import in_packed, in_sources, templates_in_packed
from dunnage.kinds.shared.base import KeptOnRemoval
from dunnage.kinds.shared.drift_fix import is_fix
from dunnage.protocol.capabilities import (
    HasTemplates,
    NeedsTools,
    PlansFix,
    UsesTokens,
    UsesValues,
    VersionsState,
)
from dunnage.protocol.ignored_drift import check_ignored_drift
from dunnage.protocol.kind import ExpandContext, Part, Stage
from dunnage.protocol.pack import Inventory, LintContext, Linted, PackContext, public_address
from dunnage.protocol.steps import Applied, Observed, Planned, Run
from dunnage.protocol.tokens import TokenUse
from dunnage.protocol.value_uses import ValueUse
from dunnage.templating.uses import values_in_templates


class FilesKind(
    KeptOnRemoval, HasTemplates, NeedsTools, PlansFix, UsesTokens, UsesValues, VersionsState
):
    """Files to place on the deploying machine."""

    key = "files"
    settings = tuple[File, ...]
    observes = True

    def tools(self, settings: tuple[File, ...]) -> Collection[str]:
        return ("helm",) if any(file.template for file in settings) else ()

    def lint(self, settings: tuple[File, ...], context: LintContext) -> Linted:
        return Linted(tuple(lint_files(settings, context)), outputs=())

    def pack(self, settings: tuple[File, ...], context: PackContext) -> Packed:
        pack_files(settings, context)
        return Packed()

    def ingredients(self, settings: tuple[File, ...], inventory: Inventory) -> Sequence[Ingredient]:
        from dunnage.kinds.shared.payload_sbom import software_in

        return [
            Ingredient(
                role="file",
                name=file.packed_at(index).rpartition("/")[2],
                sha256=inventory.sha256_of(file.packed_at(index)),
                source=public_address(file.source),
                scanned=software_in(f"files/{index}", inventory),
            )
            for index, file in enumerate(settings)
        ]

    def tokens_in_sources(self, settings: tuple[File, ...], folder: Path) -> Iterable[TokenUse]:
        return in_sources(settings, folder)

    def tokens_in_part(self, part_settings: Any, tar: ComponentTar) -> Iterable[TokenUse]:
        return in_packed([File.model_validate(each) for each in part_settings], tar)

    def values_in_part(self, part_settings: Any, tar: ComponentTar) -> Iterable[ValueUse]:
        return values_in_templates(self.templates_in_part(part_settings, tar))

    def templates_in_part(self, part_settings: Any, tar: ComponentTar) -> Iterable[tuple[str, str]]:
        return templates_in_packed([File.model_validate(each) for each in part_settings], tar)

    def expand(self, settings: tuple[File, ...], context: ExpandContext) -> Sequence[Part]:
        data = [file.model_dump(mode="json", exclude_defaults=True) for file in settings]
        return [Part(data, Packed(), Stage.FILES, name="files", fleeting=True)] if data else []

    def plan(self, run: Run) -> Planned:
        if run.step.verb == "plan":
            planned = plan_files(run)
            check_ignored_drift(run, planned, self.observe)
            return planned
        notes = ("Its files stay where they are.",)
        return Planned(plan=run.node_plan(notes=notes))

    def apply(self, run: Run) -> Applied:
        return fix_files(run) if is_fix(run) else write_files(run)

    def observe(self, run: Run) -> Observed:
        return observe_files(run)

    def plan_fix(self, run: Run) -> Planned:
        return plan_fix(run)

    def state_version(self, run: Run) -> str:
        return " ".join(each.address for each in unplanned_losses(run))
