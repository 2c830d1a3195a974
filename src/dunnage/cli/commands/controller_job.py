"""The command that a Package's pod runs."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING

import click

from dunnage.cli.decorators import on_terminal
from dunnage.crd.names import REPORT_PATH, REQUEST_VARIABLE

if TYPE_CHECKING:
    from dunnage.cli.terminal import Terminal
    from dunnage.crd.protocol import JobReport, JobRequest
    from dunnage.process.stop import Stop


@click.command(hidden=True)
@click.option("--report", "path", type=click.Path(path_type=Path), default=REPORT_PATH, hidden=True)
@on_terminal
def job(terminal: Terminal, path: Path) -> int:
    """Do what the controller asks of one Package, and report in the termination message."""
    from dunnage.errors import DunnageError, from_os_error
    from dunnage.process.stop import Stop

    path, stop = path.absolute(), Stop()
    with stop.on_signals():
        report = _report(terminal, stop)
        _tell(terminal, report)
        try:
            path.write_text(report.encoded(), encoding="utf-8")
        except OSError as error:
            raise DunnageError.of(from_os_error(error).problems) from error
    return int(report.outcome in ("failed", "interrupted", "locked"))


def _report(terminal: Terminal, stop: Stop) -> JobReport:
    import traceback

    from dunnage.cli.views.text import line
    from dunnage.controller.job.main import reconcile
    from dunnage.crd.protocol import JobReport
    from dunnage.errors import DunnageError, Problem
    from dunnage.process.redaction import Redactor

    redactor = Redactor()
    try:
        show = terminal.listeners()["show"]
        return reconcile(_request(), stop, redactor, terminal.on_event, show)
    except DunnageError as error:
        return JobReport(outcome="failed", problems=error.problems)
    except Exception as error:
        # Its text may quote a secret that only a step knew of, so only its place is told.
        for frame in traceback.extract_tb(error.__traceback__):
            terminal.say(line(f"{frame.filename}:{frame.lineno} in {frame.name}"))
        problem = Problem(
            f"dunnage itself failed with {type(error).__name__}",
            remedy="Report it, with the pod's log.",
        )
        return JobReport(outcome="failed", problems=(problem,))


def _request() -> JobRequest:
    from dunnage.crd.protocol import JobRequest
    from dunnage.errors import DunnageError

    try:
        return JobRequest.model_validate_json(os.environ.pop(REQUEST_VARIABLE, ""))
    except ValueError as error:
        raise DunnageError(
            f"{REQUEST_VARIABLE} holds no request that this dunnage can read",
            detail=str(error),
            remedy="The controller starts this command, in a pod of its own image.",
        ) from None


def _tell(terminal: Terminal, report: JobReport) -> None:
    from dunnage.cli.views.text import line, tally
    from dunnage.errors import DunnageError

    if report.drift:
        terminal.say(line(f"Drift: {report.drift}"))
    if report.problems:
        terminal.fail(DunnageError.of(report.problems))
    waits = report.outcome == "awaiting-approval"
    about = report.plan_digest if waits else tally(report.counts, done=True)
    terminal.say(line(": ".join(filter(None, (f"The outcome is {report.outcome}", about)))))
