"""The typed events that progress is drawn from. They may come from any thread."""

from __future__ import annotations

from collections.abc import Callable
from typing import Annotated, Literal

from pydantic import Field

from dunnage.errors import Problem
from dunnage.frozen import Frozen


class Note(Frozen):
    """One line about what is happening."""

    type: Literal["note"] = "note"
    text: str
    node: str | None = None


class Warned(Frozen):
    type: Literal["warned"] = "warned"
    problem: Problem


class Transfer(Frozen):
    """Bytes moved so far. The last event for a label has `finished` set."""

    type: Literal["transfer"] = "transfer"
    label: str
    done: int
    total: int | None = None
    finished: bool = False


class StepStarted(Frozen):
    type: Literal["step-started"] = "step-started"
    node: str
    verb: str
    total: int = 0
    """How many resources the step is expected to change."""
    empty: bool = False
    """The step has nothing to do but keep its record, so progress leaves it out."""


class StepFinished(Frozen):
    type: Literal["step-finished"] = "step-finished"
    node: str
    verb: str
    ok: bool
    seconds: float


class ResourceProgress(Frozen):
    type: Literal["resource"] = "resource"
    node: str
    address: str
    action: str
    stage: Literal["started", "finished", "failed"]
    seconds: float = 0


class ChildOutput(Frozen):
    """A line that the user's own script printed."""

    type: Literal["output"] = "output"
    node: str
    text: str
    stream: Literal["stdout", "stderr"] | None = Field(None, exclude_if=lambda name: not name)
    """For an action, the one that it printed to."""


Event = Annotated[
    Note | Warned | Transfer | StepStarted | StepFinished | ResourceProgress | ChildOutput,
    Field(discriminator="type"),
]
Emit = Callable[[Event], None]


def ignore(event: Event) -> None:
    """The listener of a caller that wants no progress."""
