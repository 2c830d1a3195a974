"""`diff`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

import dunnage
from dunnage.cli import flags
from dunnage.cli.decorators import on_terminal_for
from dunnage.cli.flag_types import pairs, switch

if TYPE_CHECKING:
    from dunnage.cli.terminal import Terminal


@click.command()
@click.argument("old", metavar="OLD")
@click.argument("new", metavar="NEW")
@switch("--summary", help="List what differs, without the lines of each file.")
@switch("--detailed-exitcode", help="Exit with 2 if they differ in more than their build times.")
@flags.public_key
@pairs("--set-template", "templates", help="Fill a package template, if both are directories.")
@flags.building
@flags.base
@flags.tmpdir
@flags.as_json
@on_terminal_for()
def diff(
    terminal: Terminal,
    old: str,
    new: str,
    *,
    summary: bool,
    detailed_exitcode: bool,
    **options: Any,
) -> int:
    """Compare two packages, with no target.

    It lists all that differs: the definition, inputs, policies, engines, providers, tools, modules,
    charts, images, downloads and code, also in nested packages. Text is compared line by line, with
    secrets masked. OLD and NEW are each a PKG. With --key, both must be signed by it.
    """
    from dunnage.cli.views.diff import diff_lines

    found = dunnage.diff(old, new, on_event=terminal.on_event, **options)
    terminal.result(found, lambda: diff_lines(found, summary=summary))
    return 2 if detailed_exitcode and not found.same else 0


COMMANDS = (diff,)
