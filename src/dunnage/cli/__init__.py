"""The command line: parse, call, render. Nothing else in dunnage prints, prompts or exits."""

from __future__ import annotations

import os
import signal
import sys
from collections.abc import Sequence
from io import StringIO

import click

from dunnage.cli.commands.completion import VARIABLE
from dunnage.cli.groups import CommandsOf, Group
from dunnage.cli.startup import delay_garbage_collection, use_utf8
from dunnage.definition.unsupported import UNSUPPORTED, refusal
from dunnage.errors import DunnageError
from dunnage.process.redaction import without_url_secrets
from dunnage.system import native
from dunnage.version import __version__


@click.group(
    cls=Group,
    aliases={
        "c": "connect",
        "d": "destroy",
        "i": "init",
        "p": "package",
        "prep": "dev",
        "prepare": "dev",
        "t": "tools",
        "v": "version",
    },
    commands=CommandsOf(
        "new",
        "package",
        "diff",
        "sign",
        "publish",
        "deploy",
        "status",
        "drift",
        "state",
        "ui",
        "init",
        "controller",
        "connect",
        "kit",
        "tools",
        "step",
        "webhook",
        "zarf",
        "completion",
        "internal",
    ),
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    invoke_without_command=True,
)
@click.version_option(__version__, message="dunnage %(version)s")
@click.pass_context
def cli(context: click.Context) -> None:
    """Ship infrastructure code as one file, and deploy it with or without a network.

    PKG is an archive, its .part000, an oci:// reference, a URL, or a directory with a dunnage.yaml,
    which is built on the fly. NAME is a deployment: the package's name, unless --name gave another.
    """
    if context.invoked_subcommand is None:
        click.echo(context.get_help())


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command. Without `arguments`, also set up this process for it."""
    if arguments is None:
        use_utf8()
        delay_garbage_collection()
    if os.environ.get(VARIABLE):
        from dunnage.cli.completion import answer

        click.echo(answer(cli, VARIABLE))
        return 0
    if os.getpid() == 1 and "DUNNAGE_POD_UID" in os.environ:
        from dunnage.system.first_process import split_off_init

        split_off_init()
    # These then clean up as Ctrl-C does. While engines run, the scheduler takes all three over.
    for number in (signal.SIGTERM, native.HANG_UP):
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, signal.default_int_handler)
    try:
        code = cli.main(arguments, prog_name="dunnage", standalone_mode=False)
    except DunnageError as error:
        return _refuse(error)
    except click.ClickException as error:
        if isinstance(error, click.NoSuchOption):
            command = error.ctx.command.name if error.ctx else ""
            for name in {error.option_name, f"{command} {error.option_name}"} & UNSUPPORTED.keys():
                return _refuse(refusal(name))
        _show_usage_error(error)
        return 1  # not click's 2, which here means "changes found"
    except (click.Abort, KeyboardInterrupt):
        print("Interrupted.", file=sys.stderr)  # noqa: T201
        return 1
    return code if isinstance(code, int) else 0


def _show_usage_error(error: click.ClickException) -> None:
    """Print a usage error, with secrets and control characters taken out of its arguments."""
    from dunnage.display import visible

    error.show(text := StringIO())
    click.echo(visible(without_url_secrets(text.getvalue())), err=True, nl=False)


def _refuse(error: DunnageError) -> int:
    from dunnage.cli.terminal import Terminal

    Terminal(as_json=False).fail(error)
    return 1
