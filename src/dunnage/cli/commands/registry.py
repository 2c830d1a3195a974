"""`dunnage tools registry`: crane, with the cluster's login and tunnel, and `prune`."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

import click

from dunnage.cli import flags
from dunnage.cli.decorators import on_terminal, on_terminal_for
from dunnage.cli.flag_types import accepted, switch
from dunnage.cli.groups import Group, PassThrough
from dunnage.cli.identity_flag import identity

if TYPE_CHECKING:
    from dunnage.cli.terminal import Terminal

_CRANE_FLAGS = "dunnage.crane_flags"
_CRANE_COMMANDS = {
    "catalog": "List a registry's repositories, by default the cluster's.",
    "ls": "List a repository's tags.",
    "digest": "Print an image's digest.",
    "manifest": "Print an image's manifest.",
    "pull": "Save an image in a file.",
    "push": "Push an image from a file.",
    "copy": "Copy an image from one name to another.",
    "export": "Save an image's file system as a tar file.",
    "delete": "Delete an image.",
    "logout": "Forget the login of a registry.",
    "version": "Print crane's version.",
}


@click.group(cls=Group, aliases={"cp": "copy", "p": "prune"})
@switch("-v", "--verbose", help="Log each request.")
@switch("--insecure", help="Allow HTTP, and certificates that are not trusted.")
@switch("--allow-nondistributable-artifacts", help="Push foreign layers too.")
@click.option("--platform", metavar="OS/ARCH", help="Take this platform from an index.")
@click.pass_context
def registry(context: click.Context, /, **given: Any) -> None:
    """Work on images, with crane.

    An image whose name starts with the address of the cluster's registry is reached through a
    port-forward, with the cluster's push login. Other arguments and flags go to crane as they are.
    """
    context.meta[_CRANE_FLAGS] = [
        f"--{name.replace('_', '-')}={value}" for name, value in given.items() if value
    ]


def _add_crane_command(name: str, help: str) -> None:
    @registry.command(name, cls=PassThrough, help=help)
    @on_terminal
    def run(terminal: Terminal, arguments: list[str]) -> int:
        from dunnage.verbs.crane import run_crane

        shared = click.get_current_context().meta[_CRANE_FLAGS]
        return run_crane(name, [*shared, *arguments], terminal.on_event)


for _name, _help in _CRANE_COMMANDS.items():
    _add_crane_command(_name, _help)


@registry.command()
@click.argument("server", required=False)
@click.option("-u", "--username", metavar="NAME", help="The user's name.")
@click.option(
    "-p", "--password", metavar="PASSWORD", help="Others can see a flag, so prefer the next one."
)
@switch("--password-stdin", help="Read the password from standard input.")
@switch("--interactive", help="Ask for what is missing.")
@accepted("--insecure", "--verbose", "-v")
@on_terminal
def login(
    terminal: Terminal,
    server: str | None,
    username: str | None,
    password: str | None,
    password_stdin: bool,
    interactive: bool,
) -> int:
    """Store the login of a registry, where Docker does."""
    from dunnage.verbs.crane import log_in

    if password_stdin:
        password = sys.stdin.read()
    if interactive:
        server = server or click.prompt("Registry", err=True)
        username = username or click.prompt("User", err=True)
        password = password or terminal.ask_password("Password: ")
    if not (server and username and password):
        raise click.UsageError("Give SERVER, --username and --password-stdin, or --interactive.")
    return log_in(server, username, password)


@registry.command()
@flags.confirm
@click.option(
    "--store",
    "stores",
    multiple=True,
    metavar="ADDRESS",
    help="Keep what the deployments of this store need too. The default store and those in the "
    "cluster are always read.",
)
@switch("--ignore-other-stores", help="Go on though a rollback from another store may need more.")
@switch("--unshared", help="Prune an external registry: no other cluster pulls from it.")
@switch("--insecure", help="Allow HTTP, and certificates that are not trusted.")
@accepted("--ignore-missing")
@identity
@flags.cluster
@flags.transport
@flags.as_json
@on_terminal_for()
def prune(terminal: Terminal, insecure: bool, **options: Any) -> None:
    """Delete the images that nothing needs.

    It keeps those of Zarf's packages, deployments and their rollback revisions, pods, workloads
    and their `rollout undo`, the controller's Packages, and `init`. It refuses if it cannot read
    one of these.
    """
    from dunnage.cli.views.text import count, line
    from dunnage.verbs.prune import prune_registry

    if insecure or "--insecure=True" in click.get_current_context().meta[_CRANE_FLAGS]:
        options |= {"plain_http": True, "insecure_skip_tls_verify": True}
    result = prune_registry(**terminal.listeners(), **options)
    deleted = count(result.total.get("delete", 0), "image")
    terminal.result(result, lambda: [line(f"Deleted {deleted}.")])
