"""The `state` commands that encrypt a store, change its keys, and decrypt a file."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

import dunnage
from dunnage.cli import flags
from dunnage.cli.decorators import on_terminal
from dunnage.cli.flag_types import switch, together

if TYPE_CHECKING:
    from dunnage.cli.terminal import Terminal

_where = together(flags.cluster, flags.store, flags.as_json)


@click.command()
@click.option(
    "--recipient",
    "recipients",
    metavar="KEY",
    multiple=True,
    help="Who may read the store: an age or SSH public key, the ARN of an AWS KMS key, or a "
    "file with one on each line. You must be able to use one of them.",
)
@switch("--force", help="Take in values that were put there in clear, or with a replaced key.")
@_where
@on_terminal
def encrypt(terminal: Terminal, **options: Any) -> None:
    """Encrypt a store, and its later plans and backups.

    The store may be empty or in use. Run it again to finish an interrupted `encrypt` or `rekey`.
    """
    _show(terminal, dunnage.encrypt_state(on_event=terminal.on_event, **options))


@click.command()
@click.option("--add", metavar="KEY", multiple=True, help="Add a recipient, as for `encrypt`.")
@click.option("--remove", metavar="KEY", multiple=True, help="Remove a recipient.")
@_where
@on_terminal
def rekey(terminal: Terminal, **options: Any) -> None:
    """Encrypt a store with a new data key, and change its recipients.

    You must be able to use a recipient from before and one from after. Earlier plans and backups
    keep the recipients that they had.
    """
    _show(terminal, dunnage.rekey_state(on_event=terminal.on_event, **options))


@click.command()
@click.argument("file")
@click.option("-o", "--output", metavar="FILE", required=True, help="Write it to this new file.")
@_where
@on_terminal
def decrypt(terminal: Terminal, **options: Any) -> None:
    """Write a clear copy of an encrypted plan, backup or state file.

    A file from a store, such as an old version of an object, also needs that --store. To take a
    deployment out of encryption, use `state move --decrypt`.
    """
    from dunnage.cli.views.text import line

    path = dunnage.decrypt_state_file(**options)
    terminal.result({"path": str(path)}, lambda: [line(f"Wrote {path}, which holds secrets.")])


def _show(terminal: Terminal, done: dunnage.Encrypted) -> None:
    from dunnage.cli.views.text import count, line

    head = f"Encrypted {count(done.rewritten, 'value')}. {done.store} can be read by:"
    terminal.result(done, lambda: [line(head), *(line(f"  {each}") for each in done.recipients)])


COMMANDS = (encrypt, rekey, decrypt)
