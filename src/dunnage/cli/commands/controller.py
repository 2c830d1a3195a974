"""The commands that install the controller, and those that its pods run."""

from __future__ import annotations

import click

from dunnage.cli.commands.controller_job import job
from dunnage.cli.commands.controller_run import run_controller
from dunnage.cli.commands.managed import OF_THE_CONTROLLER, approve
from dunnage.cli.groups import Group


@click.group(cls=Group, commands=OF_THE_CONTROLLER)
def controller() -> None:
    """Keep packages reconciled from inside a cluster."""


controller.add_command(job)
controller.add_command(run_controller)

COMMANDS = [controller, approve]
