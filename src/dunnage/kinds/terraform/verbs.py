"""The verbs of both kinds, loaded on demand. Each picks the ordinary or the bootstrap path."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from dunnage.errors import Problem
from dunnage.kinds.terraform import encryption
from dunnage.kinds.terraform.bootstrap import verbs as bootstrap
from dunnage.kinds.terraform.bootstrap.location import is_bootstrap
from dunnage.kinds.terraform.bootstrap.migrate import key_for_pod
from dunnage.kinds.terraform.run import pod
from dunnage.kinds.terraform.run.apply import apply_root, execute_in_root
from dunnage.kinds.terraform.run.drift import observe_root
from dunnage.kinds.terraform.run.inputs import check_inputs
from dunnage.kinds.terraform.run.native import show_plan
from dunnage.kinds.terraform.run.plan import plan_root, state_version
from dunnage.kinds.terraform.run.root import Root
from dunnage.kinds.terraform.run.working_dir import WorkingDir
from dunnage.kinds.terraform.tfstate.import_state import adopt_state
from dunnage.protocol.native import NativeForm
from dunnage.protocol.steps import (
    Applied,
    Observed,
    Planned,
    PodInputs,
    Run,
    StateImport,
    StepResult,
)
from dunnage.state.records import Desired

Opener = type[WorkingDir]


def check(desired: Desired, ambient: Mapping[str, str]) -> Sequence[Problem]:
    return check_inputs(Root(desired), ambient)


def plan(run: Run, opener: Opener) -> Planned:
    planned = bootstrap.plan_root(run) if _bootstraps(run, opener) else plan_root(run, opener)
    root = opener.root_type(run.step.desired)
    return encryption.marked_plan(run, root, planned, keeps_inputs=opener.plan_holds_inputs)


def apply(run: Run, opener: Opener) -> Applied:
    applied = bootstrap.apply_root(run) if _bootstraps(run, opener) else apply_root(run, opener)
    return encryption.marked_result(run, opener.root_type(run.step.desired), applied)


def observe(run: Run, opener: Opener) -> Observed:
    return bootstrap.observe_root(run) if _bootstraps(run, opener) else observe_root(run, opener)


def for_pod(run: Run, opener: Opener) -> PodInputs | StepResult:
    if not _bootstraps(run, opener):
        return pod.for_pod(run, opener)
    pod.store_workspace_state(run)
    return PodInputs(tuple(Root(run.step.desired).settings.pass_env), key_for_pod(run))


def version_of_state(run: Run, opener: Opener) -> str:
    return bootstrap.state_version(run) if _bootstraps(run, opener) else state_version(run, opener)


def native_form(run: Run, opener: Opener) -> NativeForm:
    return bootstrap.native_form(run) if _bootstraps(run, opener) else show_plan(run, opener)


def execute(run: Run, arguments: Sequence[str], opener: Opener) -> tuple[int, Applied]:
    if _bootstraps(run, opener):
        code, applied = bootstrap.execute_in_root(run, arguments)
    else:
        code, applied = execute_in_root(run, arguments, opener)
    return code, encryption.marked_result(run, opener.root_type(run.step.desired), applied)


def read_outputs(run: Run, opener: Opener) -> Applied:
    if _bootstraps(run, opener):
        return bootstrap.read_outputs(run)
    return encryption.read_outputs(run, opener)


def adopt(adoption: StateImport, opener: Opener) -> Applied | None:
    bootstrapped = bootstrap.adopt_state(adoption) if opener is WorkingDir else None
    return bootstrapped or adopt_state(adoption, opener.root_type)


def _bootstraps(run: Run, opener: Opener) -> bool:
    """A Terragrunt unit never does, since Terragrunt configures its backend."""
    return opener is WorkingDir and is_bootstrap(run)
