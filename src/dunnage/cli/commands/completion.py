"""`dunnage completion`."""

from __future__ import annotations

import click

VARIABLE = "_DUNNAGE_COMPLETE"
"""Set by the script, which calls dunnage again at each Tab."""


@click.command()
@click.argument("shell", metavar="bash|zsh|fish", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the script that makes Tab complete dunnage in a shell.

    Load it with `source <(dunnage completion bash)`, or the same for zsh, or with
    `dunnage completion fish | source`.
    """
    from dunnage.cli.completion import script

    click.echo(script(context.find_root().command, shell, VARIABLE))


COMMANDS = (completion,)
