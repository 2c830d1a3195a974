"""`dunnage drift`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import click

import dunnage
from dunnage.cli import flags, policy_flags
from dunnage.cli.commands import ui as ui_commands
from dunnage.cli.decorators import on_terminal_for
from dunnage.cli.flag_types import switch

if TYPE_CHECKING:
    from dunnage.cli.terminal import Terminal
    from dunnage.packager.options import Options

_EXIT_CODES = {"in-sync": 0, "unknown": 1, "drifted": 2, "stale": 2}


@click.command()
@click.argument("name", required=False)
@switch("--fix", help="Show a correction plan, ask, and apply it.")
@flags.confirm
@switch(
    "--allow-destroy",
    help="Let a fix delete what holds data, replace an object, or destroy a Terraform resource.",
)
@flags.ignore_untracked
@policy_flags.policies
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
    from dunnage.verbs.report.notices import with_given_files

    if fix:
        if name is None:
            raise click.UsageError("--fix needs the name of a deployment.")
        if html:
            raise click.UsageError("--html reports a check. Run it before or after --fix.")
        approval: dict[str, Any] = {"confirm": confirm, "allow_destroy": allow_destroy}
        fixed = dunnage.fix(name, **approval, **terminal.listeners(), **options)
        terminal.result(fixed, lambda: fix_lines(fixed))
        return _EXIT_CODES[fixed.remaining.status]
    with ui_commands.page_of_error(terminal, html, "Drift"):
        checks = dunnage.drift(name, on_event=terminal.on_event, **options)
    checks = [with_given_files(each, terminal.access) for each in checks]
    if html:
        from dunnage.web.pages import drift_page

        filters = ui_commands.filters_in(options)
        page = drift_page(checks, cast("Options", options), terminal.warnings, filters=filters)
        ui_commands.write_page(html, page)
    found = {each.status for each in checks}
    worst = next((each for each in ("unknown", "drifted", "stale") if each in found), "in-sync")
    data = {"status": worst, "deployments": [each.model_dump(mode="json") for each in checks]}
    terminal.result(data, lambda: drift_lines(checks))
    return _EXIT_CODES[worst]


COMMANDS = (drift,)
