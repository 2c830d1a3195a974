"""What a root's step takes along to a pod, and the steps that need none."""

from __future__ import annotations

from dunnage.kinds.steps import Luggage, Run, StepResult
from dunnage.kinds.terraform.run.applying import apply_root
from dunnage.kinds.terraform.run.creations import Creations
from dunnage.kinds.terraform.run.errored_state import hand_over_errored_state
from dunnage.kinds.terraform.run.journal import JOURNAL
from dunnage.kinds.terraform.run.kept_state import KeptState
from dunnage.kinds.terraform.run.opening import OpenRoot
from dunnage.kinds.terraform.run.planning import version_of_state


def for_pod(run: Run, opener: type[OpenRoot] = OpenRoot) -> Luggage | StepResult:
    step, root = run.step, opener.root_type(run.step.desired)
    if step.verb == "destroy" and step.planned and not step.planned.artifact:
        return StepResult(applied=apply_root(run, opener))
    kept = store_what_was_left(run, opener)
    if step.verb == "state-version" and root.kept_path:
        state = kept.stored
        if not (state and state.encrypted):
            return StepResult(state_version=version_of_state(state))
    return Luggage(tuple(root.settings.pass_env))


def store_what_was_left(run: Run, opener: type[OpenRoot] = OpenRoot) -> KeptState:
    """A pod has only the store, and an engine on this machine may have got further than that."""
    workspace = opener.workspace_type(run.step.places.workspace, run.content)
    kept = KeptState(run, workspace)
    kept.recover()
    hand_over_errored_state(run, workspace.folder, workspace.private)
    if (journal := workspace.folder / JOURNAL).exists():
        Creations(run, journal, workspace.private).catch_up()
    return kept
