"""The kinds `charts` and `manifests`. They differ only until their objects are rendered."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from dunnage.archive.component_tar import ComponentTar
from dunnage.archive.manifest import Packed
from dunnage.archive.sbom_items import Ingredient
from dunnage.cluster.documents import load_documents
from dunnage.errors import blaming
from dunnage.kinds.helm import tokens
from dunnage.kinds.helm.code_digest import digest_of_files
from dunnage.kinds.helm.overrides import ChartPart, overridden
from dunnage.kinds.helm.settings import Chart, Manifest
from dunnage.kinds.shared.drift_fix import is_fix
from dunnage.protocol.capabilities import (
    AdoptedPart,
    AdoptsFromZarf,
    ExtendsZarf,
    HasNativeForm,
    HasTemplates,
    NeedsTools,
    PlansFix,
    UsesTokens,
    UsesValues,
    VersionsState,
    ZarfComponent,
)
from dunnage.protocol.ignored_drift import check_ignored_drift
from dunnage.protocol.kind import ExpandContext, Kind, Part, Stage
from dunnage.protocol.native import NativeForm
from dunnage.protocol.offline import MappedValue, Rendering, Renders
from dunnage.protocol.pack import Inventory, LintContext, Linted, PackContext
from dunnage.protocol.steps import Applied, Observed, Planned, Run
from dunnage.protocol.tokens import TokenUse
from dunnage.protocol.value_uses import ValueUse


class _ReleaseKind(
    Kind, AdoptsFromZarf, ExtendsZarf, HasNativeForm, NeedsTools, PlansFix, Renders, VersionsState
):
    zarf_knows = True
    templated = True
    observes = True

    def tools(self, settings: Sequence[Chart | Manifest]) -> Collection[str]:
        return ["helm"] * bool(settings) + ["kubectl"] * self.uses_extensions(settings)

    def uses_extensions(self, settings: Sequence[Chart | Manifest]) -> bool:
        return any(each.patches for each in settings)

    def plan(self, run: Run) -> Planned:
        from dunnage.kinds.helm.plan import plan_release
        from dunnage.kinds.helm.uninstall import Removal

        with blaming(run.locate(self.key)):
            if run.step.verb == "plan-destroy":
                return Removal(run).plan()
            planned = plan_release(run)
            check_ignored_drift(run, planned, self.observe)
            return planned

    def apply(self, run: Run) -> Applied:
        from dunnage.kinds.helm.apply import Deployer
        from dunnage.kinds.helm.drift_fix import ReleaseFixer

        return ReleaseFixer(run).fix() if is_fix(run) else Deployer(run).deploy()

    def observe(self, run: Run) -> Observed:
        from dunnage.kinds.helm.drift import observe_release

        return observe_release(run)

    def plan_fix(self, run: Run) -> Planned:
        from dunnage.kinds.helm.drift_fix import ReleaseFixer

        with blaming(run.locate(self.key)):
            return ReleaseFixer(run).plan()

    def destroy(self, run: Run) -> Applied:
        from dunnage.kinds.helm.uninstall import Removal

        return Removal(run).remove()

    def native_form(self, run: Run) -> NativeForm:
        from dunnage.kinds.helm.native import native_form

        return native_form(run)

    def state_version(self, run: Run) -> str:
        from dunnage.kinds.helm.chart import release_of
        from dunnage.kinds.helm.planned_release import unplanned_losses
        from dunnage.kinds.helm.releases import read_history
        from dunnage.kinds.shared.cluster import cluster_of

        history = read_history(cluster_of(run), release_of(run))
        last = history.last
        version = f"{last.number}/{last.status}/{last.secret['metadata']['uid']}" if last else ""
        return " ".join([version, *(each.address for each in unplanned_losses(run, history))])

    def adopted_parts(
        self, settings: None, deployed: ZarfComponent, context: ExpandContext
    ) -> Iterable[AdoptedPart]:
        from dunnage.kinds.helm.zarf_releases import parts_of

        return (each for kind, each in parts_of(deployed, context.component) if kind == self.key)

    def render(
        self, settings: Sequence[Chart | Manifest], run: Run, kube_version: str | None
    ) -> Iterable[Rendering]:
        from dunnage.kinds.helm.offline import render_entry

        return [each for entry in settings for each in render_entry(entry, run, kube_version)]

    def mapped_values(
        self, settings: Sequence[Chart | Manifest], run: Run
    ) -> Iterable[MappedValue]:
        from dunnage.kinds.helm.offline import mapped_values

        charts = (entry for entry in settings if isinstance(entry, Chart))
        return [each for chart in charts for each in mapped_values(chart, run)]


class ChartsKind(_ReleaseKind, HasTemplates, UsesTokens, UsesValues):
    """Helm charts to install."""

    key = "charts"
    settings = tuple[Chart, ...]

    def lint(self, settings: Sequence[Chart], context: LintContext) -> Linted:
        from dunnage.kinds.helm.pack import lint_charts

        return Linted(tuple(lint_charts(settings, context)), ())

    def pack(self, settings: Sequence[Chart], context: PackContext) -> Packed:
        from dunnage.kinds.helm.pack import pack_charts

        pack_charts(settings, context)
        return Packed()

    def ingredients(self, settings: Sequence[Chart], inventory: Inventory) -> Sequence[Ingredient]:
        from dunnage.kinds.helm.pack import chart_ingredient

        return [chart_ingredient(chart, inventory) for chart in settings]

    def expand(self, settings: Sequence[Chart], context: ExpandContext) -> Sequence[Part]:
        if _injects_data(context):  # its pods may wait for the data, which waits for the pods
            settings = [each.model_copy(update={"no_wait": True}) for each in settings]
        charts = [overridden(each, context.overrides.get(each.name)) for each in settings]
        return _in_order("chart", charts, Stage.CHARTS)

    def code_digest(self, part: Part, tar: ComponentTar) -> str:
        return digest_of_files(ChartPart.model_validate(part.settings), tar)

    def tokens_in_sources(self, settings: Sequence[Chart], folder: Path) -> Iterable[TokenUse]:
        return tokens.in_entries(settings, folder)

    def tokens_in_part(self, part_settings: Any, tar: ComponentTar) -> Iterable[TokenUse]:
        return tokens.in_chart(ChartPart.model_validate(part_settings), tar.folder())

    def values_in_part(self, part_settings: Any, tar: ComponentTar) -> Iterable[ValueUse]:
        return tokens.values_in_chart(ChartPart.model_validate(part_settings), tar)

    def templates_in_part(self, part_settings: Any, tar: ComponentTar) -> Iterable[tuple[str, str]]:
        return tokens.templates_in_chart(ChartPart.model_validate(part_settings), tar)


class ManifestsKind(_ReleaseKind, HasTemplates, UsesTokens, UsesValues):
    """Kubernetes objects to install, each entry as one Helm release."""

    key = "manifests"
    settings = tuple[Manifest, ...]

    def lint(self, settings: Sequence[Manifest], context: LintContext) -> Linted:
        from dunnage.kinds.helm.pack import lint_manifests

        return Linted(tuple(lint_manifests(settings, context)), ())

    def pack(self, settings: Sequence[Manifest], context: PackContext) -> Packed:
        from dunnage.kinds.helm.pack import pack_manifests

        pack_manifests(settings, context)
        return Packed()

    def expand(self, settings: Sequence[Manifest], context: ExpandContext) -> Sequence[Part]:
        return _in_order("manifest", settings, Stage.MANIFESTS)

    def code_digest(self, part: Part, tar: ComponentTar) -> str:
        return digest_of_files(Manifest.model_validate(part.settings), tar)

    def tokens_in_sources(self, settings: Sequence[Manifest], folder: Path) -> Iterable[TokenUse]:
        return tokens.in_entries(settings, folder)

    def tokens_in_part(self, part_settings: Any, tar: ComponentTar) -> Iterable[TokenUse]:
        return tokens.in_manifest(Manifest.model_validate(part_settings), tar.folder())

    def values_in_part(self, part_settings: Any, tar: ComponentTar) -> Iterable[ValueUse]:
        return tokens.values_in_manifest(Manifest.model_validate(part_settings), tar)

    def templates_in_part(self, part_settings: Any, tar: ComponentTar) -> Iterable[tuple[str, str]]:
        return tokens.templates_in_manifest(Manifest.model_validate(part_settings), tar)


def _in_order(noun: str, entries: Sequence[Chart | Manifest], stage: Stage) -> list[Part]:
    parts: list[Part] = []
    for entry in entries:
        data = entry.model_dump(mode="json", exclude_defaults=True)
        needs = (parts[-1].name,) if parts else ()
        part = Part(data, Packed(), stage, f"{noun}:{entry.name}", needs, needs_cluster=True)
        parts.append(replace(part, namespace=entry.namespace or "default"))
    return parts


def _injects_data(context: ExpandContext) -> bool:

    text = context.contents.definition.decode(errors="replace")
    documents = load_documents(text, "zarf.yaml") if "dataInjections" in text else ()
    components = (each for document in documents for each in document.get("components") or ())
    return any(str(c["name"]) == context.component and c.get("dataInjections") for c in components)
