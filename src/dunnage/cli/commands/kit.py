"""`dunnage kit`."""

from __future__ import annotations

import shlex
from typing import TYPE_CHECKING, Any

import click

import dunnage
from dunnage.cli import flags
from dunnage.cli.decorators import on_terminal
from dunnage.cli.flag_types import switch

if TYPE_CHECKING:
    from dunnage.cli.terminal import Terminal


@click.command()
@click.option(
    "-o",
    "--output",
    metavar="FILE",
    default=".",
    help="Write the kit to this file, or into this directory.",
)
@switch("--image", help="Write an OCI image archive, for pods.")
@click.option(
    "--plugin",
    "plugins",
    multiple=True,
    metavar="PATH_OR_NAME",
    help="Include this installed distribution or kind, wheel, or project directory. Its "
    "dependencies must be installed, or given as wheels.",
)
@click.option("--platform", metavar="OS/ARCH", help="Fail unless the kit will run there.")
@flags.tmpdir
@flags.as_json
@on_terminal
def kit(terminal: Terminal, **options: Any) -> None:
    """Pack dunnage with its own Python and tools.

    The kit runs on a machine with no network.
    """
    from dunnage.cli.views.text import line, size

    path = dunnage.build_kit(on_event=terminal.on_event, **options)
    length, name = path.stat().st_size, shlex.quote(path.name)
    terminal.say(line(("Created ", "green"), f"{path.name} ({size(length)}). On the other side:"))
    if options["image"]:
        step = f"skopeo copy oci-archive:{name} docker://REGISTRY/dunnage:{dunnage.__version__}"
    else:
        step = f"tar -xzf {name} && dunnage-kit/bin/dunnage --help"
    terminal.say(line((f"  {step}", "dim")))
    terminal.result({"path": str(path), "size": length}, lambda: [line(str(path))])


COMMANDS = (kit,)
