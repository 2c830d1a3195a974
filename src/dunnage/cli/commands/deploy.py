"""`plan`, `deploy`, `rollback` and `remove`."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import click

import dunnage
from dunnage.cli import flags, policy_flags
from dunnage.cli.commands import managed as managed_commands
from dunnage.cli.commands import ui as ui_commands
from dunnage.cli.decorators import on_terminal_for
from dunnage.cli.flag_types import switch, together
from dunnage.cli.help_sections import CommandWithSections

if TYPE_CHECKING:
    from dunnage.cli.terminal import Terminal
    from dunnage.packager.options import PackageOptions

_CHANGES_FOUND = 2

deploying = together(
    click.option(
        "--plan", "plan_file", metavar="FILE", help="Apply a plan that `plan --out` saved."
    ),
    switch(
        "--allow-destroy",
        help="Delete what holds data, and let Terraform destroy what the plan did not list.",
    ),
    flags.ignore_untracked,
    policy_flags.policies,
    flags.as_json,
)
removing = together(
    flags.confirm,
    flags.selection,
    flags.namespace,
    flags.trusting,
    flags.cluster,
    flags.transport,
    flags.pass_env,
    flags.retarget,
    switch("--cluster-gone", help="Forget what was in a cluster that no longer exists."),
    flags.ignore_untracked,
    switch("--ignore-users", help="Remove it though another deployment uses it."),
    policy_flags.policies,
    flags.store,
    flags.package,
    flags.runner,
    flags.parallel,
    flags.tmpdir,
    flags.as_json,
)


@click.command(cls=CommandWithSections)
@click.argument("source", metavar="PKG")
@click.option("--out", metavar="FILE", help="Save the plan, for `deploy --plan`.")
@switch("--destroy", help="Show what `remove` would do.")
@switch("--detailed-exitcode", help="Exit with 2 if there are changes.")
@switch(
    "--markdown",
    help="Print the plan as a comment for a pull request. It keeps within 60,000 bytes, "
    "and says what it leaves out.",
)
@switch("--show-sensitive", help="Unmask the native forms in --json and --out.")
@policy_flags.policies
@ui_commands.html
@flags.deploy_inputs
@flags.aiming
@flags.as_json
@on_terminal_for("deploy")
def plan(
    terminal: Terminal,
    source: str,
    detailed_exitcode: bool,
    markdown: bool,
    html: Path | None,
    **options: Any,
) -> int:
    """Show one plan over all components, and change nothing."""
    from dunnage.cli.views.plan import plan_lines
    from dunnage.cli.views.text import line
    from dunnage.deployment.results import Denied

    as_json, denied = click.get_current_context().params["as_json"], None
    if markdown and as_json:
        raise click.UsageError("Choose one of --markdown and --json.")
    if html:
        from dunnage.packager.locate import refuse_overwriting_inputs
        from dunnage.packager.settings import OpenSettings

        refuse_overwriting_inputs(html, source, OpenSettings.of(cast("PackageOptions", options)))
    ask = terminal.ask_variable if terminal.interactive else None
    options["ask_template"] = terminal.asker(confirm=False)
    options |= {"on_event": terminal.on_event, "ask_variable": ask, "native": as_json}
    try:
        made = dunnage.plan(source, **options)
    except Denied as error:
        made, denied = error.plan, error
    warnings = (replace(each, severity="warning") for each in terminal.warnings)
    notices = [*(denied.problems if denied else ()), *warnings]
    if html:
        from dunnage.web.pages import plan_page

        ui_commands.write_page(html, plan_page(made, notices, terminal.access))
    if markdown:
        from dunnage.cli.views.markdown import plan_markdown

        terminal.bare(plan_markdown(made, notices, terminal.access))
    elif not (denied and as_json):
        terminal.result(made, lambda: plan_lines(made, terminal.access))
    if denied:
        raise denied
    if out := options["out"]:
        terminal.say(line(f"Saved to {out}, which holds secrets. Apply it with `deploy --plan`."))
    return _CHANGES_FOUND if detailed_exitcode and made.has_changes else 0


@click.command(cls=CommandWithSections)
@click.argument("source", metavar="PKG")
@flags.confirm
@flags.deploy_inputs
@flags.aiming
@deploying
@managed_commands.handing_over
@on_terminal_for("deploy")
def deploy(terminal: Terminal, source: str, managed: bool, **options: Any) -> None:
    """Show the plan, ask, and apply it."""
    if managed:
        managed_commands.run_hand_over(terminal, source, **options)
    else:
        run_deploy(terminal, source, **managed_commands.without_managed_flags(options))


def run_deploy(terminal: Terminal, source: str, **options: Any) -> None:
    from dunnage.cli.views.result import result_lines

    options["ask_template"] = terminal.asker(options["confirm"])
    ask = terminal.ask_variable if terminal.interactive and not options["confirm"] else None
    result = dunnage.deploy(source, ask_variable=ask, **terminal.listeners(), **options)
    terminal.result(result, lambda: result_lines(result))


@click.command()
@click.argument("name", metavar="NAME|PKG")
@removing
@flags.ephemeral
@on_terminal_for("remove")
def remove(terminal: Terminal, name: str, **options: Any) -> None:
    """Destroy a deployment.

    It works from the records alone, and needs neither the archive nor the deploy's flags. The
    path of a package stands for its name.
    """
    run_remove(terminal, name, **options)


def run_remove(terminal: Terminal, name: str, *, namespace: str | None, **options: Any) -> None:
    from dunnage.cli.views.result import result_lines
    from dunnage.packager.open import deployment_name

    opening: Any = options | {"namespace": namespace}
    name = deployment_name(name, opening)
    del options["key"], options["verification"]
    result = dunnage.remove(name, **terminal.listeners(), **options)
    terminal.result(result, lambda: result_lines(result))


@click.command()
@click.argument("name")
@click.argument("revision", type=int, required=False)
@flags.confirm
@switch(
    "--allow-destroy",
    help="Delete what holds data, and let Terraform destroy what the plan did not list.",
)
@flags.ignore_untracked
@policy_flags.policies
@switch("--prune", help="Destroy deployed components that the revision does not have.")
@flags.ephemeral
@flags.pass_env
@flags.retarget
@flags.cluster
@flags.store
@flags.package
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


COMMANDS = (plan, deploy, rollback, remove)
