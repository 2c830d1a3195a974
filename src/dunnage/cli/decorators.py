"""Decorators that give a command its terminal and config, and print its errors."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from dunnage.cli import config_deployment
from dunnage.cli.flag_types import SWITCHED_OFF, Decorator
from dunnage.cli.groups import GLOBAL_FLAGS
from dunnage.errors import DunnageError

if TYPE_CHECKING:
    from dunnage.cli.terminal import Terminal

_TYPED = click.core.ParameterSource.COMMANDLINE


def on_terminal(command: Callable[..., int | None]) -> Callable[..., int]:
    """Give a command its `Terminal`, and turn what the library raises into a message and exit 1."""

    @functools.wraps(command)
    def run(*, as_json: bool = False, **arguments: Any) -> int:
        from dunnage.cli.access import access_of
        from dunnage.cli.terminal import Terminal

        terminal = Terminal(as_json=as_json)
        terminal.restyle(click.get_current_context().meta.get(GLOBAL_FLAGS, {}))
        if "variables" in arguments and "reuse_inputs" not in arguments and terminal.interactive:
            arguments["ask_variable"] = terminal.ask_variable  # for ephemeral variables
        try:
            with terminal:
                if path := arguments.pop("deployment_file", None):
                    config_deployment.fill(click.get_current_context(), path, arguments)
                terminal.access = access_of(arguments)
                return command(terminal, **arguments) or 0
        except DunnageError as error:
            terminal.fail(error)
            return 1

    return run


def on_terminal_for(*jobs: str, on_by_default: tuple[str, ...] = ()) -> Decorator:
    """`on_terminal`, for a command that reads the keys of Zarf's config for these jobs."""

    def decorate(command: Callable[..., int | None]) -> Callable[..., int]:
        @functools.wraps(command)
        def run(terminal: Terminal, **options: Any) -> int | None:
            from dunnage.cli import config
            from dunnage.cli.access import access_of
            from dunnage.events import Note, Warned

            context = click.get_current_context()
            found = config.load(checks_signatures="key" in options or bool(options.get("package")))
            terminal.restyle(config.display_flags(found) | context.meta.get(GLOBAL_FLAGS, {}))
            if found.file:
                terminal.on_event(Note(text=f"Using the config file {found.file}"))
            for warning in (*found.warnings, *config.unknown_keys(found)):
                terminal.on_event(Warned(problem=warning))
            given = set(context.meta.get(SWITCHED_OFF, ()))
            given |= {name for name in options if context.get_parameter_source(name) is _TYPED}
            options |= dict.fromkeys(set(on_by_default) - given, True)
            typed = {name.upper() for name in options.get("variables", ())}
            config.apply(found, jobs, options, given)
            terminal.access = access_of(options)
            if "reuse_inputs" in options:  # one config file may serve several packages
                options["optional_variables"] = sorted(
                    {name.upper() for name in options["variables"]} - typed
                )
            return command(terminal, **options)

        return on_terminal(run)

    return decorate
