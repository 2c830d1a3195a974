"""The commands that install the controller, and those that its pods run."""

from __future__ import annotations

import os
import signal
import threading
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

import click

from dunnage.cli.commands.managed import OF_THE_CONTROLLER, approve
from dunnage.cli.decorators import on_terminal
from dunnage.cli.groups import Group
from dunnage.crd.names import NAMESPACE, REPORT_PATH, REQUEST_VARIABLE
from dunnage.errors import DunnageError, Problem, from_os_error
from dunnage.process.redaction import Redactor

if TYPE_CHECKING:
    from dunnage.cli.terminal import Terminal
    from dunnage.crd.protocol import JobReport, JobRequest
    from dunnage.process.stop import Stop


_policies = click.option(
    "--policies", default="", hidden=True
)  # as `controller install` packs them


@click.group(cls=Group, commands=OF_THE_CONTROLLER)
def controller() -> None:
    """Keep packages reconciled from inside a cluster."""


@click.command(hidden=True)
@click.option("--report", "path", type=click.Path(path_type=Path), default=REPORT_PATH, hidden=True)
@_policies
@on_terminal
def job(terminal: Terminal, path: Path, policies: str) -> int:
    """Do what the controller asks of one Package, and report in the termination message."""
    from dunnage.process.stop import Stop

    path, stop = path.absolute(), Stop()
    with stop.on_signals():
        report = _report(terminal, stop, policies)
        _tell(terminal, report)
        try:
            path.write_text(report.encoded(), encoding="utf-8")
        except OSError as error:
            raise DunnageError.of(from_os_error(error).problems) from error
    return int(report.outcome in ("failed", "interrupted", "locked"))


def _report(terminal: Terminal, stop: Stop, policies: str) -> JobReport:
    import traceback

    from dunnage.cli.views.text import line
    from dunnage.controller.job.main import reconcile
    from dunnage.crd.policies import from_argument
    from dunnage.crd.protocol import JobReport

    redactor = Redactor()
    try:
        show = terminal.listeners()["show"]
        return reconcile(
            _request(), stop, redactor, terminal.on_event, show, from_argument(policies)
        )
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

    if report.drift:
        terminal.say(line(f"Drift: {report.drift}"))
    if report.problems:
        terminal.fail(DunnageError.of(report.problems))
    waits = report.outcome == "awaiting-approval"
    done = report.outcome != "awaiting-window"
    about = report.plan_digest if waits else tally(report.counts, done=done)
    terminal.say(line(": ".join(filter(None, (f"The outcome is {report.outcome}", about)))))


@click.command("run")
@click.option(
    "--image",
    metavar="REFERENCE",
    help="The image of the Packages' pods. By default, the one from `init`.",
)
@click.option(
    "--concurrency",
    metavar="N",
    type=click.IntRange(min=1),
    default=4,
    show_default=True,
    help="The most pods that run at once.",
)
@click.option(
    "--namespace",
    metavar="NAME",
    help="The Lease's namespace. By default, the pod's own, or `dunnage-system`.",
)
@click.option(
    "--watch-namespace", metavar="NAME", default="", help="See only the Packages of this namespace."
)
@click.option(
    "--address",
    metavar="ADDRESS",
    default="",
    help="Where to serve probes and metrics. By default, all.",
)
@click.option(
    "--port",
    metavar="PORT",
    type=click.IntRange(0, 65535),
    default=8080,
    show_default=True,
    help="The port of the probes and metrics.",
)
@_policies
def run_controller(
    image: str | None,
    concurrency: int,
    namespace: str | None,
    watch_namespace: str,
    address: str,
    port: int,
    policies: str,
) -> None:
    """Run the controller here, until it is stopped.

    The Deployment that `controller install` makes runs this command.
    """
    from dunnage.cluster.connect import connect, locate
    from dunnage.cluster.pods import kit_image
    from dunnage.controller.manager.main import Controller
    from dunnage.controller.manager.metrics import serving
    from dunnage.display import one_line

    def log(text: str) -> None:
        click.echo(f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ} {one_line(text)}", err=True)

    cluster, ending = connect(locate((), None)), threading.Event()
    home = NAMESPACE if cluster.target.kubeconfig else cluster.default_namespace
    controller = Controller(
        cluster,
        image=image or kit_image(cluster),
        namespace=namespace or home,
        concurrency=concurrency,
        only=watch_namespace,
        log=log,
        policies=policies,
    )
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: ending.set())
    with serving(address, port, controller.pages) as chosen:
        log(f"Serving on port {chosen}")
        controller.run(ending)
    log("Stopped")


controller.add_command(job)
controller.add_command(run_controller)
COMMANDS = [controller, approve]
