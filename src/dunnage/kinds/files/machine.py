"""The machine that `files` are written on: its name in the record, and where paths lead."""

from __future__ import annotations

from pathlib import Path

from dunnage.errors import DunnageError
from dunnage.protocol.steps import Run
from dunnage.state.stores.lock_holders import this_machine, this_pod

TEMP = "###ZARF_TEMP###"
MACHINE = "machine"


def temp_folder(run: Run) -> Path:
    """`###ZARF_TEMP###` to files and `$ZARF_TEMP` to actions. A deployment's parts share it."""
    return run.step.places.workspace.parent / ".temp"


def expanded(run: Run, written: str) -> Path:
    """Expand `~` and the temporary directory in a path. A relative path stays relative."""
    text = written.replace(TEMP, str(temp_folder(run)), 1)
    if text == "~" or text.startswith("~/"):
        return Path(run.ambient.get("HOME") or Path.home(), text[2:])
    return Path(text)


def machine_name() -> str:
    """Name this machine. All pods share one name, since each run has a new pod."""
    return "a pod" if this_pod() else this_machine().name


def placed_elsewhere(run: Run) -> str | None:
    """Return the machine that the record names, unless it is this one."""
    name = run.facts.get(MACHINE)
    return name if name != machine_name() else None


def check_same_machine(run: Run) -> None:
    if other := placed_elsewhere(run):
        raise DunnageError(
            f"its files were placed on {other}, and this is {machine_name()}",
            remedy="Run the command there, or deploy the package here to place them here.",
        )
