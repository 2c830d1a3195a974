"""`dunnage package mirror-resources`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from dunnage.cli import flags
from dunnage.cli.commands.init import setting_flag
from dunnage.cli.decorators import on_terminal_for
from dunnage.cli.flag_types import accepted, switch, together, zarf_listing

if TYPE_CHECKING:
    from dunnage.cli.terminal import Terminal

_ROLES = ("registry", "git")
_FIELDS = {"url": "address", "push_username": "pushUsername", "push_password": "pushPassword"}


@click.command("mirror-resources")
@click.argument("source", metavar="PKG")
@click.option("--registry-url", metavar="HOST", help="Push images here, not to the cluster.")
@click.option("--git-url", metavar="URL", help="Push repositories here, not to the cluster.")
@together(*(setting_flag(f"--{r}-push-{key}") for r in _ROLES for key in ("username", "password")))
@switch("--images", "only_registry", help="Push only the images.")
@switch("--repos", "only_git", help="Push only the repositories.")
@switch("--no-img-checksum", help="Do not add the -zarf- tag, which the webhook gives to pods.")
@zarf_listing("--components", metavar="A,B,-C", help="Take only these components.")
@accepted("-c", "--confirm")
@flags.retries
@flags.cluster
@flags.of_an_index
@flags.shasum
@flags.base
@flags.trusting
@flags.transport
@flags.tmpdir
@flags.as_json
@on_terminal_for("mirror")
def mirror_resources(terminal: Terminal, source: str, **options: Any) -> None:
    """Push the images and repositories, and deploy nothing."""
    from dunnage.cli.views.text import line
    from dunnage.packager.mirror import mirror

    only = [role for role in _ROLES if options.pop(f"only_{role}")]
    if len(only) > 1:
        raise click.UsageError("Give --images or --repos, and not both.")
    given = {
        role: {
            field: text for key, field in _FIELDS.items() if (text := options.pop(f"{role}_{key}"))
        }
        for role in _ROLES
    }
    options |= {"checksum_tags": not options.pop("no_img_checksum"), "zarf_spelling": True}
    servers = {role: given[role] for role in only or _ROLES}
    pushed = mirror(source, servers, on_event=terminal.on_event, **options)
    terminal.result({"pushed": pushed}, lambda: map(line, pushed))
