"""`--set-file` and `--set-env`, which give a variable without putting its value in an argument."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from typing import Any

import click

from dunnage.cli import flag_parsers
from dunnage.cli.flag_types import parsed
from dunnage.errors import DunnageError


def secret_variables(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the two flags to a command that has `--set`. Their values join its `variables`."""

    @click.option(
        "--set-file",
        multiple=True,
        metavar="KEY=FILE",
        callback=parsed(_from_files),
        help="Set a variable to a file's text. A file of one line loses its line ending.",
    )
    @click.option(
        "--set-env",
        multiple=True,
        metavar="KEY[=NAME]",
        callback=parsed(_from_environment),
        help="Set a variable from the environment variable NAME, or from one named KEY.",
    )
    @functools.wraps(command)
    def run(set_file: dict[str, str], set_env: dict[str, str], **options: Any) -> Any:
        sources = (options.get("variables") or {}, set_file, set_env)
        names = [name for source in sources for name in set(map(str.upper, source))]
        if twice := next((name for name in names if names.count(name) > 1), None):
            raise click.UsageError(f"Give {twice} with just one of --set, --set-file, --set-env.")
        return command(**options | {"variables": sources[0] | set_file | set_env})

    return run


def _from_files(given: tuple[str, ...]) -> dict[str, str]:
    return {name: text_in_file(name, file) for name, file in map(flag_parsers.pair, given)}


def text_in_file(name: str, file: str) -> str:
    """Read the value of `name`. Raises ValueError."""
    from dunnage import disk, host

    try:
        # What stands in place of the path may be the secret itself, so it is not repeated.
        text = disk.read_text(host.typed_path(file), shown_as=f"the file for {name}")
    except DunnageError as error:
        raise ValueError(error.problems[0].summary) from None
    line = text.removesuffix("\n").removesuffix("\r")
    if not line:
        raise ValueError(f"the file for {name} is empty. For empty text, use --set {name}=")
    return text if "\n" in line else line


def _from_environment(given: tuple[str, ...]) -> dict[str, str]:
    entries = (entry.partition("=") for entry in given)
    return {name: text_in_environment(name, source or name) for name, _, source in entries}


def text_in_environment(name: str, variable: str) -> str:
    """Read the value of `name`. Raises ValueError."""
    if not (value := os.environ.get(variable)):
        raise ValueError(f"the environment variable for {name} is not set, or is empty")
    return value
