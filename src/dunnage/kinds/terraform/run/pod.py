"""What a root's step takes along to a pod, and the steps that need none."""

from __future__ import annotations

from dunnage.kinds.terraform.run.apply import apply_root
from dunnage.kinds.terraform.run.plan import version_of_state
from dunnage.kinds.terraform.run.working_dir import WorkingDir
from dunnage.kinds.terraform.tfstate.errored import hand_over_errored_state
from dunnage.kinds.terraform.tfstate.in_flight import Creations
from dunnage.kinds.terraform.tfstate.journal import JOURNAL
from dunnage.kinds.terraform.tfstate.managed import KeptState
from dunnage.protocol.steps import PodInputs, Run, StepResult


def for_pod(run: Run, opener: type[WorkingDir] = WorkingDir) -> PodInputs | StepResult:
    step, root = run.step, opener.root_type(run.step.desired)
    if step.verb == "destroy" and step.planned and not step.planned.artifact:
        return StepResult(applied=apply_root(run, opener))
    kept = store_what_was_left(run, opener)
    if step.verb == "state-version" and root.kept_path:
        state = kept.stored
        if not (state and state.encrypted):
            return StepResult(state_version=version_of_state(state))
    return PodInputs(tuple(root.settings.pass_env))


def store_what_was_left(run: Run, opener: type[WorkingDir] = WorkingDir) -> KeptState:
    """A pod has only the store, and an engine on this machine may have got further than that."""
    workspace = opener.workspace_type(run.step.places.workspace, run.content)
    kept = KeptState(run, workspace)
    kept.recover()
    hand_over_errored_state(run, workspace.folder, workspace.private)
    if (journal := workspace.folder / JOURNAL).exists():
        Creations(run, journal, workspace.private).catch_up()
    return kept
