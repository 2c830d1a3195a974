"""The `check` blocks that fail. To the engine they are warnings, which stop nothing."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from dunnage.errors import Problem
from dunnage.events import Warned
from dunnage.process.redaction import Redactor
from dunnage.state.drift import FAILED_CHECKS, FailedCheck

if TYPE_CHECKING:
    from dunnage.protocol.steps import Run


def failed_among(
    results: Iterable[tuple[str, str, Sequence[str]]], redactor: Redactor
) -> tuple[FailedCheck, ...]:
    """`results` has each check's address, status and messages, from a plan or a state."""
    return tuple(
        FailedCheck(
            address=redactor.text(address),
            message=redactor.text("\n".join(messages) or "It could not be evaluated."),
        )
        for address, status, messages in sorted(results)
        if status in ("fail", "error")
    )


def checks_fact(run: Run, failed: Sequence[FailedCheck]) -> dict[str, Any]:
    """The fact that `status` reads. A root module whose checks never failed has none."""
    if not failed and FAILED_CHECKS not in run.facts:
        return {}
    return {FAILED_CHECKS: [each.model_dump(mode="json") for each in failed]}


def warn_of_failed_checks(run: Run, failed: Sequence[FailedCheck]) -> None:
    """Report those that only the apply could evaluate, or that it broke."""
    for each in failed:
        if each not in run.planned.plan.failed_checks:
            problem = Problem(f"{each.address} failed", each.message, severity="warning")
            run.emit(Warned(problem=problem))
