"""`dunnage tools get-creds`, `update-creds` and `gen-pki`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from dunnage.cli import flag_parsers, flags
from dunnage.cli.commands.init import setting_flag
from dunnage.cli.decorators import on_terminal, on_terminal_for
from dunnage.cli.flag_types import accepted, together
from dunnage.definition.document import dump_yaml
from dunnage.errors import DunnageError, suggest

if TYPE_CHECKING:
    from dunnage.cli.terminal import Terminal

# The end of each flag's name, and its field in `zarf-state`.
_FIELDS = {
    "push-username": "pushUsername", "push-password": "pushPassword",
    "pull-username": "pullUsername", "pull-password": "pullPassword",
}  # fmt: skip
_ROLES = ("registry", "git")


@click.command("get-creds")
@click.argument(
    "key", metavar="[registry|registry-readonly|git|git-readonly|artifact]", required=False
)
@flags.output_format("How to print them all.")
@flags.cluster
@on_terminal
def get_creds(terminal: Terminal, key: str | None, form: str, **options: Any) -> None:
    """Print the cluster's logins in clear, or one password."""
    from dunnage.cli.views.text import columns, headed
    from dunnage.verbs.credentials import credentials

    found = {each.get_creds_key: each for each in credentials(**options)}
    data = [each.model_dump(mode="json") for each in found.values()]
    if key and key.lower() not in found:
        raise DunnageError(
            f"the cluster has no login '{key}'", remedy=suggest(key, found, noun="logins")
        )
    if key:
        terminal.bare(found[key.lower()].password)
    elif form != "table":
        terminal.bare(data if form == "json" else dump_yaml(data))
    else:
        titles = headed("APPLICATION", "USERNAME", "PASSWORD", "CONNECT", "GET-CREDS KEY")
        terminal.result(data, lambda: columns([titles, *(tuple(each.values()) for each in data)]))


@click.command("update-creds")
@click.argument("service", type=click.Choice([*_ROLES, "artifact", "agent"]), required=False)
@flags.confirm
@together(*(setting_flag(f"--{role}-{name}") for role in _ROLES for name in _FIELDS))
@click.option("--git-url", metavar="URL", help="The new address of an external git server.")
@click.option("--registry-url", hidden=True)
@accepted("--force-conflicts")
@flags.waiting_time
@flags.cluster
@flags.transport
@flags.as_json
@on_terminal_for("init")
def update_creds(terminal: Terminal, service: str | None, **options: Any) -> None:
    """Replace the cluster's logins, in every namespace.

    The registry and Gitea of `init` get random passwords unless others are given, and pulls work
    throughout. If it is interrupted, run it again. For an external server, it records the login
    that you give. `artifact` replaces the token for Gitea's package registry, and `agent` renews
    the webhook's certificate. The default is all four.
    """
    from dunnage.cli.views.text import line
    from dunnage.verbs.credentials import update_credentials

    given = {
        role: {
            field: text.rstrip("/") if field == "address" else text
            for name, field in (_FIELDS | {"url": "address"}).items()
            if (text := options.pop(f"{role}_{name}".replace("-", "_")))
        }
        for role in _ROLES
    }
    result = update_credentials(service, given, **terminal.listeners(), **options)
    said = "The credentials are updated." if result.total else "There is nothing to update."
    terminal.result(result, lambda: [line((said, "bold green"))])


@click.command("gen-pki")
@click.argument("host")
@click.option(
    "--sub-alt-name", "names", multiple=True, metavar="NAME", help="Add a name or an IP address."
)
@click.option(
    "--duration",
    default="9000h",
    type=flag_parsers.duration,
    metavar="TIME",
    help="How long it is valid, such as 8760h. The default is 375 days.",
)
@on_terminal
def gen_pki(terminal: Terminal, host: str, names: tuple[str, ...], duration: float) -> None:
    """Write a CA and a certificate: tls.ca, tls.crt, tls.key."""
    from dunnage.packager.generate_pki import generate_pki

    terminal.bare("\n".join(map(str, generate_pki([host, *names], duration, Path()))))
