"""The commands that watch a deployment over time."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import click

import dunnage
from dunnage.cli import flags
from dunnage.cli.commands import ui as ui_commands
from dunnage.cli.decorators import on_terminal, on_terminal_for
from dunnage.cli.flag_types import (
    switch,
)

if TYPE_CHECKING:
    from dunnage.cli.terminal import Terminal
    from dunnage.packager.options import Options

_EXIT_CODES = {"in-sync": 0, "unknown": 1, "drifted": 2, "stale": 2}


@click.command()
@click.argument("name", required=False)
@flags.selection
@switch("--troubled", help="Show only what has failed, has drifted or is unhealthy.")
@switch("--no-cluster", help="Do not ask the cluster for the packages that Zarf deployed.")
@flags.cluster
@flags.store
@ui_commands.html
@flags.as_json
@on_terminal
def status(
    terminal: Terminal, name: str | None, no_cluster: bool, html: Path | None, **options: Any
) -> None:
    """List the deployments, or show one as a tree."""
    from dunnage.cli.views.status import deployment_lines, overview_lines
    from dunnage.events import Warned
    from dunnage.verbs.overview import overview

    found = overview(name, with_zarf=not no_cluster, on_event=terminal.on_event, **options)
    for problem in (problem for each in found for problem in each.problems):
        terminal.on_event(Warned(problem=replace(problem, severity="warning")))
    if html:
        from dunnage.web.pages import status_page

        page = status_page(found, cast("Options", options), filters=ui_commands.filters_in(options))
        ui_commands.write_page(html, page)
    if name is None:
        data = {"deployments": [each.model_dump(mode="json") for each in found]}
        terminal.result(data, lambda: overview_lines(found))
    else:
        terminal.result(found[0], lambda: deployment_lines(found[0]))


@click.command()
@click.argument("name", required=False)
@switch("--fix", help="Show a correction plan, ask, and apply it.")
@flags.confirm
@switch(
    "--allow-destroy",
    help="Let a fix delete what holds data, replace an object, or destroy a Terraform resource.",
)
@flags.ignore_untracked
@flags.selection
@flags.ephemeral
@flags.pass_env
@flags.retarget
@flags.cluster
@flags.store
@flags.package
@flags.runner
@flags.parallel
@flags.tmpdir
@ui_commands.html
@flags.as_json
@on_terminal_for()
def drift(
    terminal: Terminal,
    name: str | None,
    fix: bool,
    confirm: bool,
    allow_destroy: bool,
    html: Path | None,
    **options: Any,
) -> int:
    """Find what differs from the records, and correct it.

    It exits with 0 if all is in sync, 2 if there is drift, and 1 if anything could not be checked.
    With --fix, the exit code is that of what remains afterwards.
    """
    from dunnage.cli.views.drift import drift_lines, fix_lines

    if fix:
        if name is None:
            raise click.UsageError("--fix needs the name of a deployment.")
        if html:
            raise click.UsageError("--html reports a check. Run it before or after --fix.")
        approval: dict[str, Any] = {"confirm": confirm, "allow_destroy": allow_destroy}
        fixed = dunnage.fix(name, **approval, **terminal.listeners(), **options)
        terminal.result(fixed, lambda: fix_lines(fixed))
        return _EXIT_CODES[fixed.remaining.status]
    checks = dunnage.drift(name, on_event=terminal.on_event, **options)
    if html:
        from dunnage.web.pages import drift_page

        page = drift_page(checks, cast("Options", options), filters=ui_commands.filters_in(options))
        ui_commands.write_page(html, page)
    found = {each.status for each in checks}
    worst = next((each for each in ("unknown", "drifted", "stale") if each in found), "in-sync")
    data = {"status": worst, "deployments": [each.model_dump(mode="json") for each in checks]}
    terminal.result(data, lambda: drift_lines(checks))
    return _EXIT_CODES[worst]


@click.command()
@click.argument("name")
@flags.cluster
@flags.store
@flags.as_json
@on_terminal
def history(terminal: Terminal, name: str, **options: Any) -> None:
    """Show who deployed what and when, with the result."""
    from dunnage.cli.views.status import history_lines

    revisions = dunnage.history(name, on_event=terminal.on_event, **options)
    data = {"revisions": [each.model_dump(mode="json") for each in revisions]}
    terminal.result(data, lambda: history_lines(revisions))


@click.command()
@click.argument("name")
@click.argument("revision", type=int, required=False)
@flags.confirm
@switch(
    "--allow-destroy",
    help="Delete what holds data, and let Terraform destroy what the plan did not list.",
)
@flags.ignore_untracked
@switch("--prune", help="Destroy deployed components that the revision does not have.")
@flags.ephemeral
@flags.pass_env
@flags.retarget
@flags.cluster
@flags.store
@flags.runner
@flags.parallel
@flags.tmpdir
@flags.as_json
@on_terminal_for()
def rollback(terminal: Terminal, **options: Any) -> None:
    """Deploy an earlier revision again, through a normal plan. It needs no archive.

    Without REVISION, it resumes a rollback that did not finish. Otherwise it goes to the last
    successful deploy that differs from the latest, and that no rollback has undone.
    """
    from dunnage.cli.views.result import result_lines

    result = dunnage.rollback(**terminal.listeners(), **options)
    terminal.result(result, lambda: result_lines(result))


@click.command()
@click.option(
    "--keep",
    type=click.IntRange(min=0),
    metavar="N",
    help="Keep the content of the last N revisions. The default is 5.",
)
@flags.store
@flags.as_json
@on_terminal
def clean(terminal: Terminal, keep: int | None, store: str | None) -> None:
    """Free what only older revisions and abandoned plans use."""
    from dunnage.cli.views.text import line, size

    given: dict[str, Any] = {} if keep is None else {"keep": keep}
    freed = dunnage.clean(store=store, on_event=terminal.on_event, **given)
    terminal.result({"freed": freed}, lambda: [line(f"Freed {size(freed)}.")])


COMMANDS = (status, drift, history, rollback, clean)
