"""The interface of whatever runs a step: this process, or a pod."""

from __future__ import annotations

from typing import Protocol

from dunnage.events import Emit
from dunnage.process.stop import Stop
from dunnage.protocol.steps import Step, StepResult


class Runner(Protocol):
    def run(self, step: Step, emit: Emit, stop: Stop) -> StepResult:
        """Run the step. A failure is a result with problems, not an exception."""
