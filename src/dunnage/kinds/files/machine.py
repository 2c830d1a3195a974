"""Which machine a node's files were placed on. No other can tell whether they have drifted."""

from __future__ import annotations

from dunnage.errors import DunnageError
from dunnage.protocol.steps import Run
from dunnage.state.stores.lock_holders import this_machine, this_pod

MACHINE = "machine"


def machine_name() -> str:
    """Name this machine. All pods share one name, since each run has a new pod."""
    return "a pod" if this_pod() else this_machine().name


def placed_elsewhere(run: Run) -> str | None:
    """Return the machine that the record names, unless it is this one."""
    name = run.step.previous.facts.get(MACHINE) if run.step.previous else None
    return name if name != machine_name() else None


def check_same_machine(run: Run) -> None:
    if other := placed_elsewhere(run):
        raise DunnageError(
            f"its files were placed on {other}, and this is {machine_name()}",
            remedy="Run the command there, or deploy the package here to place them here.",
        )
