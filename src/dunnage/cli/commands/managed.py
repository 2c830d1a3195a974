"""`deploy --managed`, `approve`, and `controller install`, `uninstall` and `prepare`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

import dunnage
from dunnage.cli import flags, policy_flags
from dunnage.cli.decorators import on_terminal
from dunnage.cli.flag_types import Decorator, listing, pairs, switch, together

if TYPE_CHECKING:
    from dunnage.cli.terminal import Terminal
    from dunnage.deployment.results import Result

_ONLY_MANAGED = (
    "package_namespace", "interval", "drift", "approval", "deletion_policy", "env_from",
    "service_account", "registry_secret", "no_wait", "windows",
)  # fmt: skip


def _choice(name: str, *choices: str, help: str) -> Decorator:
    return click.option(name, type=click.Choice(choices), help=f"With --managed: {help}")


def _text(name: str, metavar: str, help: str) -> Decorator:
    return click.option(name, metavar=metavar, help=f"With --managed: {help}")


handing_over = together(
    switch("--managed", help="Hand it over to the controller, with its state."),
    _text("--package-namespace", "NAME", "the namespace of its Package, state and pods."),
    _text("--interval", "TIME", "the time between checks. At first, 10m."),
    _choice(
        "--drift",
        "off",
        "detect",
        "correct",
        help="what the controller does about drift. At first, detect.",
    ),
    _choice(
        "--approval",
        "automatic",
        "manual",
        help="whether a plan waits for `dunnage approve`. At first, automatic.",
    ),
    _choice(
        "--deletion-policy",
        "orphan",
        "destroy",
        help="what deleting the Package does to its resources. At first, orphan.",
    ),
    click.option(
        "--window",
        "windows",
        multiple=True,
        metavar="WHEN",
        help="With --managed: change things only in this maintenance window, such as 'Sat,Sun "
        "22:00-04:00 Europe/Berlin'. The default zone is UTC, and 'always' removes the windows.",
    ),
    pairs(
        "--env-from",
        metavar="NAME=SECRET/KEY",
        help="With --managed: give its engines a variable from a Secret.",
    ),
    _text("--service-account", "NAME", "the account that its pods run as."),
    _text("--registry-secret", "NAME", "the Secret with the login for an oci:// PKG."),
    switch("--no-wait", help="With --managed: return once the Package is written."),
)


def without_managed_flags(options: dict[str, Any]) -> dict[str, Any]:
    for key in _ONLY_MANAGED:
        if options[key]:
            flag = key.replace("_", "-").removesuffix("s")
            raise click.UsageError(f"--{flag} needs --managed.")
    return {key: each for key, each in options.items() if key not in _ONLY_MANAGED}


def run_hand_over(terminal: Terminal, source: str, **options: Any) -> None:
    from dunnage.cli.views.status import outcome_lines

    if options.pop("plan_file"):
        raise click.UsageError("A Package makes its own plan. For --plan, use --approval manual.")
    options["ask_template"] = terminal.asker(options["confirm"])
    ask = terminal.ask_variable if terminal.interactive and not options["confirm"] else None
    options["wait"] = not options.pop("no_wait")
    package = dunnage.hand_over(source, ask_variable=ask, **terminal.listeners(), **options)
    terminal.result(package, lambda: outcome_lines(package, terminal.access))


@click.command()
@click.argument("name")
@click.option(
    "-n", "--namespace", metavar="NAME", help="The Package's namespace, if several have that name."
)
@switch("--show", "only_show", help="Print the plan and its digest, and approve nothing.")
@click.option("--digest", metavar="SHA256", help="Approve only the plan that has this digest.")
@switch("-c", "--confirm", help="Do not ask. It needs --digest.")
@switch("--wait", help="Follow the Package until the plan is applied.")
@flags.waiting_time
@flags.cluster
@flags.as_json
@on_terminal
def approve(terminal: Terminal, name: str, only_show: bool, **options: Any) -> None:
    """Show the plan that a Package waits with, ask, and approve it."""
    from dunnage.cli.views.plan import plan_lines
    from dunnage.cli.views.status import outcome_lines
    from dunnage.cli.views.text import line

    if only_show:
        where = {key: options[key] for key in ("namespace", "kubeconfig", "context")}
        found = dunnage.waiting_plan(name, **where)
        digest = line(("Digest: ", "dim"), found.digest)
        terminal.result(found, lambda: [*plan_lines(found.plan), line(), digest])
        return
    done = dunnage.approve_plan(name, **terminal.listeners(), **options)
    outcome = outcome_lines(done.package, terminal.access)
    terminal.result(done, lambda: [line(f"Approved {done.digest}"), *outcome])


@click.command()
@flags.confirm
@click.option(
    "--replicas",
    type=click.IntRange(min=0),
    metavar="N",
    help="How many replicas to run, of which one leads. At first, 1.",
)
@click.option(
    "--concurrency",
    type=click.IntRange(min=1),
    metavar="N",
    help="How many Packages' pods may run at once. At first, 4.",
)
@click.option(
    "--image", metavar="REFERENCE", help="Run this kit image, in place of the one from `init`."
)
@click.option(
    "--policy",
    "policies",
    multiple=True,
    metavar="DIR",
    help="Refuse, for every Package, a plan that these Rego files deny. They replace earlier ones.",
)
@policy_flags.policy_data
@switch("--forget-policies", help="Remove the controller's policies.")
@flags.waiting_time
@flags.cluster
@flags.as_json
@on_terminal
def install(terminal: Terminal, **options: Any) -> None:
    """Install or upgrade the controller.

    The cluster must have been prepared with `init`.
    """
    result = dunnage.install_controller(**terminal.listeners(), **options)
    _report(terminal, result, "The controller is installed.")


@click.command()
@flags.confirm
@flags.waiting_time
@flags.cluster
@flags.as_json
@on_terminal
def uninstall(terminal: Terminal, **options: Any) -> None:
    """Remove the controller and every Package. What they deployed stays, with its state."""
    result = dunnage.uninstall_controller(**terminal.listeners(), **options)
    _report(terminal, result, "The cluster has no controller now.")


@click.command()
@click.argument("namespace")
@switch(
    "--charts",
    help="Let its Packages deploy charts and manifests there, with the role admin. A "
    "repeat never takes a right away.",
)
@listing(
    "--charts-in",
    metavar="NAMESPACE",
    help="Let its Packages deploy charts and manifests in this namespace.",
)
@flags.confirm
@flags.cluster
@flags.as_json
@on_terminal
def prepare(terminal: Terminal, namespace: str, **options: Any) -> None:
    """Make a namespace for Packages, with an account for their pods."""
    result = dunnage.prepare_namespace(namespace, **terminal.listeners(), **options)
    _report(terminal, result, f"The namespace {namespace} is ready for Packages.")


def _report(terminal: Terminal, result: Result, text: str) -> None:
    from dunnage.cli.views.text import line

    terminal.result(result, lambda: [line((text, "bold green"))])


OF_THE_CONTROLLER = (install, uninstall, prepare)
