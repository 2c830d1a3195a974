"""The `terragrunt` kind. Each unit is a node, which is run as a `terraform` root is."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, cast

from dunnage.archive.manifest import Packed
from dunnage.errors import Problem
from dunnage.events import Note
from dunnage.kinds.terraform.base_kind import RootModuleKind
from dunnage.kinds.terraform.ephemeral import EphemeralInputs
from dunnage.kinds.terraform.packed import images_run, secret_variables
from dunnage.kinds.terraform.recorded import with_ephemeral
from dunnage.kinds.terragrunt.packed import PackedTree, PackedUnit
from dunnage.kinds.terragrunt.run.unit import NotRun, Unit, check_unit
from dunnage.kinds.terragrunt.settings import TerragruntSettings
from dunnage.protocol.capabilities import Surveys
from dunnage.protocol.discover import Discovered
from dunnage.protocol.explain import Explained
from dunnage.protocol.kind import ExpandContext, Part, Stage
from dunnage.protocol.pack import LintContext, Linted, PackContext
from dunnage.protocol.secret_env import set_apart
from dunnage.protocol.steps import Applied, Observed, Planned, PodInputs, Run, StepResult
from dunnage.protocol.survey import Survey, SurveyRequest
from dunnage.state.records import Desired

if TYPE_CHECKING:
    from dunnage.archive.component_tar import ComponentTar
    from dunnage.hcl.ast import Block
    from dunnage.kinds.terragrunt.run.working_dir import UnitWorkingDir

_SKIPPED = "Terragrunt skips it"


class TerragruntKind(RootModuleKind, Surveys):
    """A Terragrunt unit, or a stack or tree of them."""

    key = "terragrunt"
    settings = TerragruntSettings
    referring = ("env",)

    def discover(self, folder: Path) -> Discovered:
        from dunnage.kinds.terragrunt.discover import discover_trees

        return discover_trees(folder)

    def lint(self, settings: TerragruntSettings, context: LintContext) -> Linted:
        from dunnage.kinds.terragrunt.pack.lint import lint_tree

        return lint_tree(settings, context)

    def pack(self, settings: TerragruntSettings, context: PackContext) -> Packed:
        from dunnage.kinds.terragrunt.pack.pack import pack_tree

        return pack_tree(settings, context)

    def images_in_code(
        self, settings: TerragruntSettings, context: PackContext, kube_version: str | None
    ) -> set[str]:
        from dunnage.kinds.terragrunt.pack.pack import find_tree_images

        return find_tree_images(settings, context, kube_version)

    def expand(self, settings: TerragruntSettings, context: ExpandContext) -> Sequence[Part]:
        data = set_apart(settings.as_root().model_dump(mode="json", exclude_defaults=True))
        units = PackedTree.model_validate(context.packed.data).units
        code = _code_if_unlisted(units, context)
        return [
            Part(
                data,
                _packed_for_unit(unit, context.packed, ephemeral),
                Stage.INFRASTRUCTURE,
                name=unit.name,
                needs=unit.needs,
                variables=frozenset(),
                secret_variables=secret_variables(unit),
                ephemeral=ephemeral.input_names(),
                ephemeral_settings=tuple(ephemeral.setting_paths()),
                outputs=unit.outputs,
                input_types={name: each.type for name, each in unit.variables.items()},
                tokens=unit.tokens,
                images=images_run(unit),
            )
            for unit in units
            for ephemeral in [unit.ephemeral or _scanned(unit, code)]
        ]

    def code_digest(self, part: Part, tar: ComponentTar) -> str:
        return PackedUnit.model_validate(part.packed.data).code_digest

    def check(self, desired: Desired, ambient: Mapping[str, str]) -> Sequence[Problem]:
        return check_unit(Unit(desired), ambient)

    def survey(self, run: Run, request: SurveyRequest) -> Survey:
        from dunnage.kinds.terragrunt.run.survey import survey_tree

        return survey_tree(run, request)

    def plan(self, run: Run) -> Planned:
        from dunnage.kinds.terragrunt.run.engine import PlannedWith

        try:
            planned = super().plan(run)
        except NotRun:
            return Planned(plan=run.node_plan(), left_out=_SKIPPED)
        awaits_hooks = bool(planned.artifact) and PlannedWith.read(planned.artifact).awaits_hooks
        return planned.model_copy(update={"provisional": awaits_hooks})

    def destroy(self, run: Run) -> Applied:
        from dunnage.kinds.terraform.run.working_dir import open_root

        if _runs_only_hooks(run):
            with open_root(run, self.working_dir()) as opened:
                cast("UnitWorkingDir", opened).run_destroy_hooks()
        return super().destroy(run)

    def for_pod(self, run: Run) -> PodInputs | StepResult:
        if _runs_only_hooks(run):
            return PodInputs(tuple(Unit(run.step.desired).settings.pass_env))
        return super().for_pod(run)

    def observe(self, run: Run) -> Observed:
        try:
            return super().observe(run)
        except NotRun:
            run.emit(Note(text=f"not checked: {_SKIPPED}", node=run.step.node))
            return Observed()

    def explain(self, run: Run) -> Explained:
        from dunnage.kinds.terragrunt.explain import explain_unit

        return explain_unit(run)

    def working_dir(self) -> type[UnitWorkingDir]:
        from dunnage.kinds.terragrunt.run.working_dir import UnitWorkingDir

        return UnitWorkingDir


def _runs_only_hooks(run: Run) -> bool:
    """Whether this destroys a unit that has hooks, and no resources."""
    is_empty = run.step.verb == "destroy" and not run.planned.artifact
    return is_empty and bool(Unit(run.step.desired).packed.hooks)


def _code_if_unlisted(units: Sequence[PackedUnit], context: ExpandContext) -> dict[str, Block]:
    """The tree's code, for a package that does not list its units' ephemeral inputs."""
    if all(unit.ephemeral for unit in units):
        return {}
    from dunnage.kinds.terraform.pack.ephemeral import packed_code

    return packed_code(context, lambda _: True)


def _scanned(unit: PackedUnit, code: Mapping[str, Block]) -> EphemeralInputs:
    """Find the ephemeral inputs in all files, since only Terragrunt knows which are the unit's."""
    if not code:
        return EphemeralInputs()
    from dunnage.kinds.terraform.pack.ephemeral import find_ephemeral

    configs = {name: body for name, body in code.items() if name.endswith((".hcl", ".hcl.json"))}
    modules = [body for name, body in code.items() if name not in configs]
    found = find_ephemeral(modules, list(configs.values()))
    own = {
        "variables": tuple(name for name in found.variables if name in unit.variables),
        "encryption": tuple(name for name in found.encryption if name in unit.variables),
    }
    return found.model_copy(update=own)


def _packed_for_unit(unit: PackedUnit, packed: Packed, ephemeral: EphemeralInputs) -> Packed:
    carried = (
        each
        for each in packed.carried
        if each.role != "provider" or f"{each.name} {each.version}" in unit.providers
    )
    data = with_ephemeral(unit.model_dump(mode="json"), unit, ephemeral)
    return Packed(
        data=data, carried=tuple(carried), blobs=unit.served.blobs() if unit.served else ()
    )
