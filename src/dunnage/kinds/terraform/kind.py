"""The `terraform` kind: one root module, on OpenTofu or Terraform."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path

from dunnage.archive.manifest import Packed
from dunnage.errors import Problem
from dunnage.kinds.drafts import Survey
from dunnage.kinds.explained import Explained
from dunnage.kinds.kind import ExpandContext, Kind, Part, Stage
from dunnage.kinds.packing import LintContext, Linted, PackContext
from dunnage.kinds.secret_env import set_apart
from dunnage.kinds.steps import Adoption, Applied, Luggage, Observed, Planned, Run, StepResult
from dunnage.kinds.terraform.bootstrap import verbs as bootstrap
from dunnage.kinds.terraform.bootstrap.own_outputs import set_aside
from dunnage.kinds.terraform.bootstrap.whereabouts import is_bootstrap
from dunnage.kinds.terraform.generating import for_resolving
from dunnage.kinds.terraform.packed import PackedRoot
from dunnage.kinds.terraform.run.adopting import adopt_state
from dunnage.kinds.terraform.run.applying import apply_root, execute_in_root
from dunnage.kinds.terraform.run.inputs import check_inputs, variables_read
from dunnage.kinds.terraform.run.observing import observe_root
from dunnage.kinds.terraform.run.planning import plan_root, state_version
from dunnage.kinds.terraform.run.root import Root
from dunnage.kinds.terraform.settings import TerraformSettings
from dunnage.state.records import Desired


class TerraformKind(Kind):
    key = "terraform"
    settings = TerraformSettings
    referring = ("env", "backend", "workspace", "generate")
    own_outputs = ("backend.config",)
    observes = True
    runs_in_pods = True
    keeps_journal = True

    def survey(self, folder: Path) -> Survey:
        from dunnage.kinds.terraform.survey.roots import survey_roots

        return survey_roots(folder)

    def lint(self, settings: TerraformSettings, context: LintContext) -> Linted:
        from dunnage.kinds.terraform.pack.lint import lint_root

        return lint_root(settings, context)

    def pack(self, settings: TerraformSettings, context: PackContext) -> Packed:
        from dunnage.kinds.terraform.pack.pack import pack_root

        return pack_root(settings, context)

    def expand(self, settings: TerraformSettings, context: ExpandContext) -> Sequence[Part]:
        root = PackedRoot.model_validate(context.packed.data)
        data = set_apart(settings.model_dump(mode="json", exclude_defaults=True))
        if settings.generate:
            data["generate"] = for_resolving(settings.generate)
        if settings.backend:
            data["backend"] = set_aside(data["backend"], context.component)
        stage, variables = Stage.INFRASTRUCTURE, variables_read(root)
        return [Part(data, context.packed, stage, variables=variables, outputs=root.outputs)]

    def check(self, desired: Desired, ambient: Mapping[str, str]) -> Sequence[Problem]:
        return check_inputs(Root(desired), ambient)

    def plan(self, run: Run) -> Planned:
        return bootstrap.plan_root(run) if is_bootstrap(run) else plan_root(run)

    def apply(self, run: Run) -> Applied:
        return bootstrap.apply_root(run) if is_bootstrap(run) else apply_root(run)

    def destroy(self, run: Run) -> Applied:
        return self.apply(run)

    def observe(self, run: Run) -> Observed:
        return bootstrap.observe_root(run) if is_bootstrap(run) else observe_root(run)

    def explain(self, run: Run) -> Explained:
        from dunnage.kinds.terraform.explaining import explain_root

        return explain_root(run)

    def for_pod(self, run: Run) -> Luggage | StepResult:
        from dunnage.kinds.terraform.bootstrap.safety import key_for_pod
        from dunnage.kinds.terraform.run import travelling

        if not is_bootstrap(run):
            return travelling.for_pod(run)
        travelling.store_what_was_left(run)
        return Luggage(tuple(Root(run.step.desired).settings.pass_env), key_for_pod(run))

    def state_version(self, run: Run) -> str:
        return bootstrap.state_version(run) if is_bootstrap(run) else state_version(run)

    def execute(self, run: Run, arguments: Sequence[str]) -> tuple[int, Applied]:
        execute = bootstrap.execute_in_root if is_bootstrap(run) else execute_in_root
        return execute(run, arguments)

    def state_replaced(self, workspace: Path) -> None:
        from dunnage.kinds.terraform.run.kept_state import forget_workspace_copy

        forget_workspace_copy(workspace)

    def adopt_state(self, adoption: Adoption) -> Applied | None:
        return bootstrap.adopt_state(adoption) or adopt_state(adoption)
