"""The `terraform` kind's verbs, loaded on demand. Each picks the ordinary or bootstrap path."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from dunnage.errors import Problem
from dunnage.kinds.terraform import encryption
from dunnage.kinds.terraform.bootstrap import verbs as bootstrap
from dunnage.kinds.terraform.bootstrap.location import is_bootstrap
from dunnage.kinds.terraform.run.apply import apply_root, execute_in_root
from dunnage.kinds.terraform.run.drift import observe_root
from dunnage.kinds.terraform.run.inputs import check_inputs
from dunnage.kinds.terraform.run.plan import plan_root, state_version
from dunnage.kinds.terraform.run.root import Root
from dunnage.kinds.terraform.tfstate.import_state import adopt_state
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


def check(desired: Desired, ambient: Mapping[str, str]) -> Sequence[Problem]:
    return check_inputs(Root(desired), ambient)


def plan(run: Run) -> Planned:
    planned = bootstrap.plan_root(run) if is_bootstrap(run) else plan_root(run)
    return encryption.marked_plan(run, Root(run.step.desired), planned)


def apply(run: Run) -> Applied:
    applied = bootstrap.apply_root(run) if is_bootstrap(run) else apply_root(run)
    return encryption.marked_result(run, Root(run.step.desired), applied)


def observe(run: Run) -> Observed:
    return bootstrap.observe_root(run) if is_bootstrap(run) else observe_root(run)


def for_pod(run: Run) -> PodInputs | StepResult:
    from dunnage.kinds.terraform.bootstrap.safety_copy import key_for_pod
    from dunnage.kinds.terraform.run import pod

    if not is_bootstrap(run):
        return pod.for_pod(run)
    pod.store_workspace_state(run)
    return PodInputs(tuple(Root(run.step.desired).settings.pass_env), key_for_pod(run))


def version_of_state(run: Run) -> str:
    return bootstrap.state_version(run) if is_bootstrap(run) else state_version(run)


def execute(run: Run, arguments: Sequence[str]) -> tuple[int, Applied]:
    execute = bootstrap.execute_in_root if is_bootstrap(run) else execute_in_root
    code, applied = execute(run, arguments)
    return code, encryption.marked_result(run, Root(run.step.desired), applied)


def read_outputs(run: Run) -> Applied:
    return bootstrap.read_outputs(run) if is_bootstrap(run) else encryption.read_outputs(run)


def adopt(adoption: StateImport) -> Applied | None:
    return bootstrap.adopt_state(adoption) or adopt_state(adoption)
