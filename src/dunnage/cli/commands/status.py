"""`status`, `output` and `history`."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import dunnage
from dunnage.cli import flags
from dunnage.cli.commands import ui as ui_commands
from dunnage.cli.decorators import on_terminal, on_terminal_for
from dunnage.cli.flag_types import switch

if TYPE_CHECKING:
    from dunnage.cli.terminal import Terminal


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
    from dunnage.deployment.suggested_commands import problem_with_access
    from dunnage.events import Warned
    from dunnage.verbs.overview import overview
    from dunnage.verbs.report.notices import with_given_files

    with ui_commands.page_of_error(terminal, html, "Status"):
        found = overview(name, with_zarf=not no_cluster, on_event=terminal.on_event, **options)
    found = [with_given_files(each, terminal.access) for each in found]
    if html:
        from dunnage.web.pages import status_page

        page = status_page(found, terminal.warnings, filters=ui_commands.filters_in(options))
        ui_commands.write_page(html, page)
    for each in found:
        for problem in each.problems:
            warning = problem_with_access(replace(problem, severity="warning"), each.access)
            terminal.on_event(Warned(problem=warning))
    if name is None:
        data = {"deployments": [each.model_dump(mode="json") for each in found]}
        terminal.result(data, lambda: overview_lines(found))
    else:
        terminal.result(found[0], lambda: deployment_lines(found[0]))


@click.command()
@click.argument("name")
@click.argument("revision", type=int, required=False)
@flags.cluster
@flags.store
@flags.as_json
@on_terminal
def history(terminal: Terminal, name: str, revision: int | None, **options: Any) -> None:
    """Show who changed what and when, and why a run failed.

    With REVISION, it lists every resource that the revision changed.
    """
    from dunnage.cli.views.history import history_lines

    revisions = dunnage.history(name, revision, on_event=terminal.on_event, **options)
    data = {"revisions": [each.model_dump(mode="json") for each in revisions]}
    whole = revision is not None
    terminal.result(data, lambda: history_lines(revisions, terminal.access, whole=whole))


@click.command()
@click.argument("name")
@click.argument("component")
@click.argument("key", metavar="[OUTPUT]", required=False)
@switch("--show-sensitive", help="Show sensitive values in clear.")
@flags.ephemeral
@flags.package
@flags.cluster
@flags.store
@flags.as_json
@on_terminal_for()
def output(terminal: Terminal, name: str, component: str, key: str | None, **options: Any) -> None:
    """Show a component's outputs. One OUTPUT is printed bare, for scripts."""
    from dunnage.cli.views.status import one_output, output_lines

    outputs = dunnage.output(name, component, on_event=terminal.on_event, **options)
    if key is None:
        terminal.result(outputs, lambda: output_lines(outputs))
    else:
        terminal.bare(one_output(outputs, key, shown=options["show_sensitive"]))


COMMANDS = (status, output, history)
