"""What a pod needs to run a root module's step, and which steps need no pod."""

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
    kept = store_workspace_state(run, opener)
    if step.verb == "state-version" and root.kept_path:
        state = kept.stored
        if not (state and state.encrypted):
            return StepResult(state_version=version_of_state(state))
    return PodInputs(tuple(root.settings.pass_env))


def store_workspace_state(run: Run, opener: type[WorkingDir] = WorkingDir) -> KeptState:
    """Store any newer state from this machine's workspace, since a pod sees only the store."""
    workspace = opener.workspace_type(run.step.places.workspace, run.content)
    kept = KeptState(run, workspace)
    kept.recover()
    hand_over_errored_state(run, workspace.folder, workspace.private)
    if (journal := workspace.folder / JOURNAL).exists():
        Creations(run, journal, workspace.private).catch_up()
    return kept
