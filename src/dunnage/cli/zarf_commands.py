"""Zarf's spellings of the commands."""

from __future__ import annotations

import click


@click.group()
def package() -> None:
    """Zarf's spellings: create, deploy, inspect, list and remove."""


@click.group()
def dev() -> None:
    """Zarf's commands for a package's author."""


COMMANDS = (package, dev)
