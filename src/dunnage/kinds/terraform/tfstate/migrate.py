"""Making sure that a run starts from the state that the last one left, wherever that was."""

from __future__ import annotations

from dataclasses import replace

from dunnage import disk
from dunnage.errors import DunnageError
from dunnage.events import Note
from dunnage.kinds.terraform.run.working_dir import WorkingDir, open_root
from dunnage.kinds.terraform.tfstate.file import TerraformState

MOVING_FILE = "moving.tfstate"


def check_same_workspace(opened: WorkingDir) -> None:
    previous = opened.run.step.previous
    if previous is None or not previous.resources:
        return
    was, now = opened.root.recorded(previous).workspace_name, opened.root.workspace_name
    if was != now:
        raise DunnageError(
            f"it was deployed in the engine workspace '{was}', and this is '{now}'",
            detail="Going on would leave what is deployed with no record.",
            remedy="Use --name for a second deployment, or remove this one first.",
            location=opened.root.locate("terraform.workspace"),
        )


def state_to_move(opened: WorkingDir, current: TerraformState | None) -> TerraformState | None:
    """The state that lies where an earlier version kept it, if this one has yet to get it."""
    root, previous = opened.root, opened.run.step.previous
    was = opened.root.recorded(previous) if previous else None
    old_home = was.state_home if was else None
    if old_home == root.state_home:
        return None
    if previous and current and current.digest == previous.facts.get("state"):
        return None  # the same place, reached with other settings
    earlier = _pull_earlier(opened) if old_home else opened.kept.stored
    if earlier is None or earlier.empty or (current and current.digest == earlier.digest):
        return None
    if current and not current.empty:
        raise DunnageError(
            f"its state is to move to {root.state_home_name}, which holds another one",
            detail=f"Until now: {earlier.describe()}\nAlready there: {current.describe()}",
            remedy="Nothing was overwritten. Choose an unused place, such as another key.",
            location=root.locate("terraform.backend"),
        )
    return earlier


def move_state(opened: WorkingDir, state: TerraformState) -> None:
    """Copy the state. The old location stays active until the new version is recorded."""
    if opened.root.kept_path:
        opened.kept.store(state)
        opened.kept.lay_out(opened.root.kept_path)
    else:
        push_state(opened, state)
    text = f"copied its state to {opened.root.state_home_name}"
    opened.run.emit(Note(text=text, node=opened.run.step.node))


def push_state(opened: WorkingDir, state: TerraformState, *flags: str) -> None:
    file = opened.workspace.private / MOVING_FILE
    disk.write_private(file, state.raw)
    # The place may have a lineage of its own, which only -force overrides.
    push = (*opened.command("state push"), "-force", *flags, str(file))
    try:
        opened.run_with_retry(lambda: opened.engine.stream(*push))
    finally:
        file.unlink()


def check_not_lost(opened: WorkingDir, state: TerraformState | None) -> None:
    step = opened.run.step
    if state is not None or not step.previous or not step.previous.resources:
        return
    target = f"{step.deployment} {step.node}"
    restore = "Check that the engine has the same credentials and backend as before."
    if opened.root.kept_path:
        restore = f"Restore it with `dunnage state import {target} FILE`."
    raise DunnageError(
        f"{opened.root.state_home_name} holds no state, "
        f"though {len(step.previous.resources)} resources were deployed",
        remedy=f"{restore} If they are really gone, start an empty state with "
        f"`dunnage exec {target} -- apply -refresh-only -auto-approve`.",
    )


def _pull_earlier(opened: WorkingDir) -> TerraformState | None:
    step = opened.run.step
    assert step.previous is not None
    scratch = opened.workspace.private / "earlier"
    ways = {
        "pass_env": step.desired.pass_env,
        "secret_place": step.desired.secret_place or step.previous.desired.secret_place,
    }
    earlier = step.model_copy(
        update={
            "desired": step.previous.desired.model_copy(update=ways),
            "places": step.places.model_copy(update={"workspace": scratch}),
        }
    )
    with open_root(replace(opened.run, step=earlier), type(opened)) as old:
        old.initialise()
        state = old.read_state()
    disk.remove_tree(scratch)
    return state
