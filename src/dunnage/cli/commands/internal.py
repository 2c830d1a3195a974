"""`dunnage internal`: hidden commands that dunnage itself and Zarf's scripts call."""

from __future__ import annotations

import json
import sys
import zlib

import click

from dunnage.cli.groups import Group
from dunnage.errors import DunnageError


@click.group(cls=Group, hidden=True)
def internal() -> None:
    """Commands that are not for people."""


@internal.command()
@click.argument("text")
def crc32(text: str) -> None:
    """Print the checksum that Zarf adds to the names of images and repositories."""
    click.echo(zlib.crc32(text.encode()))


@internal.command("check-calls")
@click.pass_context
def check_calls(context: click.Context) -> None:
    """Read lists of arguments as JSON, and answer for each why it would be refused, or null."""
    top = context.find_root().command
    click.echo(json.dumps([_refusal(top, words) for words in json.load(sys.stdin)]))


def _refusal(top: click.Command, words: list[str]) -> tuple[str, str] | None:
    try:
        _resolve(top, words)
    except DunnageError as error:
        return error.problems[0].summary, error.problems[0].remedy
    except click.BadParameter:
        return None  # a flag's value may not be known until the action runs
    except click.UsageError as error:
        path = error.ctx.command_path if error.ctx else "dunnage"
        return error.format_message(), f"See `{path} --help`."
    return None


def _resolve(command: click.Command, words: list[str]) -> None:
    """Follow the words to a command and parse its flags, without running anything."""
    context = click.Context(command, info_name="dunnage", **command.context_settings)
    while isinstance(command, Group):
        words = command.without_global_flags(context, words)
        given, words, _ = command.make_parser(context).parse_args(words)
        if not words or "$" in words[0] or given.get("help") is True:
            return
        name, found, words = command.resolve_command(context, words)
        assert found
        command, context = found, click.Context(found, context, name, **found.context_settings)
    command.make_parser(context).parse_args([w for w in words if w[:1] != "-" or "$" not in w[:3]])


COMMANDS = (internal,)
