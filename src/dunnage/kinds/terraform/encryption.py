"""Steps on a root module whose state is encrypted, or which has ephemeral variables."""

from __future__ import annotations

from dunnage.kinds.terraform.ephemeral import ENCRYPTION_VARIABLE, EphemeralInputs
from dunnage.kinds.terraform.run.root import Root
from dunnage.kinds.terraform.run.working_dir import WorkingDir, open_root
from dunnage.protocol.steps import Applied, Planned, Run


def read_outputs(run: Run, opener: type[WorkingDir] = WorkingDir) -> Applied:
    with open_root(run, opener) as opened:
        opened.guard_targets()
        opened.initialise()
        state = opened.read_state()
        return Applied(outputs=opened.outputs(state.outputs()) if state else {})


def marked_plan(run: Run, root: Root, planned: Planned, *, keeps_inputs: bool = False) -> Planned:
    """Mark what of the plan may be stored. With `keeps_inputs`, its artifact holds every input."""
    found = root.packed.ephemeral or EphemeralInputs()
    update = {
        "encrypted": _encrypts(run, root),
        "ephemeral": found.variables,
        # The engine copies the code into its plan file, with the tokens filled in.
        "holds_ephemeral": bool(found.tokens or (keeps_inputs and found.variables)),
    }
    return planned.model_copy(update=update)


def marked_result(run: Run, root: Root, applied: Applied) -> Applied:
    return applied.model_copy(update={"encrypted": _encrypts(run, root)})


def _encrypts(run: Run, root: Root) -> bool:
    declared = bool(root.packed.ephemeral and root.packed.ephemeral.encrypts)
    return declared or bool(root.environment(run.ambient).get(ENCRYPTION_VARIABLE))
