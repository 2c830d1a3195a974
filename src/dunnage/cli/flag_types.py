"""Builders for boolean, list and KEY=VALUE flags, with the checks of their values."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import click

from dunnage.cli import flag_parsers

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]
SWITCHED_OFF = "dunnage.switched_off"
"""In `Context.meta`: the names of the boolean flags that were given as `--name=false`."""


def parsed(parse: Callable[[Any], Any]) -> Callable[[click.Context, click.Parameter, Any], Any]:
    def callback(context: click.Context, flag: click.Parameter, given: Any) -> Any:
        try:
            return None if given is None else parse(given)
        except ValueError as error:
            raise click.BadParameter(str(error)) from error

    return callback


def joined_pairs(given: tuple[str, ...]) -> dict[str, str]:
    return {key: value for entry in given for key, value in flag_parsers.pairs(entry).items()}


def _listed(context: click.Context, flag: click.Parameter, given: tuple[str, ...]) -> list[str]:
    names = [name.strip() for entry in given for name in entry.split(",") if name.strip()]
    if given and not names:
        # An unset shell variable must not turn "remove these" into "remove everything".
        raise click.BadParameter("it is empty")
    return names


def not_empty(context: click.Context, flag: click.Parameter, given: str | None) -> str | None:
    if given == "":
        raise click.BadParameter("it is empty")
    return given


def pairs(*names: str, help: str, metavar: str = "KEY=VALUE") -> Decorator:
    callback = parsed(lambda given: dict(map(flag_parsers.pair, given)))
    return click.option(*names, multiple=True, metavar=metavar, callback=callback, help=help)


def listing(*names: str, metavar: str, help: str) -> Decorator:
    return click.option(*names, multiple=True, metavar=metavar, callback=_listed, help=help)


def zarf_pairs(*names: str, help: str) -> Decorator:
    callback = parsed(joined_pairs)
    return click.option(*names, multiple=True, metavar="KEY=VALUE,…", callback=callback, help=help)


def zarf_listing(*names: str, metavar: str, help: str) -> Decorator:
    """A list flag that may be empty, since Zarf's scripts pass that to mean none."""
    callback = parsed(
        lambda given: [
            each.strip() for text in given for each in flag_parsers.fields(text) if each.strip()
        ]
    )
    return click.option(*names, multiple=True, metavar=metavar, callback=callback, help=help)


def accepted(*names: str) -> Decorator:
    """A hidden boolean flag of Zarf's that asks for what dunnage does anyway."""
    return click.option(*names, is_flag=True, hidden=True, expose_value=False)


def switch(*names: str, help: str) -> Decorator:
    return click.option(*names, is_flag=True, help=help)


def output_folder(help: str) -> Decorator:
    names = ("--output-directory", "-o", "--output", "output")
    return click.option(*names, metavar="OUTDIR", default=".", help=help)


def together(*decorators: Decorator) -> Decorator:
    return lambda function: functools.reduce(lambda f, add: add(f), decorators[::-1], function)
