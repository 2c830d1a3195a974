"""The commands that install the controller, and those that its pods run."""

from __future__ import annotations

import click

from dunnage.cli.controller_run import run_controller
from dunnage.cli.groups import Group
from dunnage.cli.job_commands import job
from dunnage.cli.managed_commands import OF_THE_CONTROLLER, approve


@click.group(cls=Group, commands=OF_THE_CONTROLLER)
def controller() -> None:
    """Keep packages reconciled from inside a cluster."""


controller.add_command(job)
controller.add_command(run_controller)

COMMANDS = [controller, approve]
