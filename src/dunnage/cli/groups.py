"""Groups of commands that take a command line as Zarf does."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

import click

from dunnage.cli import config_deployment, flag_parsers, help_sections
from dunnage.cli.flag_types import SWITCHED_OFF
from dunnage.definition.unsupported import UNSUPPORTED, refusal

GLOBAL_FLAGS = "dunnage.global_flags"
"""In `Context.meta`: those that were given, by long name."""

_SWITCHES = (
    "--no-color", "--no-progress", "--plain-http", "--insecure-skip-tls-verify",
    "--skip-version-check", "--with-build-machine-info",
)  # fmt: skip
_WITH_VALUES = (
    "--architecture", "--cache", "--features", "--log-format", "--log-level", "--oci-concurrency",
    "--tmpdir",
)  # fmt: skip
_LONG_NAMES = {"-a": "--architecture", "-l": "--log-level", "--zarf-cache": "--cache"}
_CHOICES = {
    "--log-level": ("trace", "debug", "info", "warn", "error"),
    "--log-format": ("console", "json", "dev", "legacy"),
}
_LEADING = "dunnage.leading_flags"
# What a user of Terraform or Helm types from habit.
_OTHER_TOOLS_COMMANDS = {
    **dict.fromkeys(("apply", "install", "upgrade"), "Use `dunnage deploy PKG`."),
    **dict.fromkeys(("uninstall", "delete"), "Use `dunnage remove NAME`."),
    "validate": "Use `dunnage lint`.",
    "force-unlock": "Use `dunnage state unlock NAME`.",
}
_OTHER_TOOLS_FLAGS = {
    "auto-approve": "Use --confirm.",
    "var": "Use --set KEY=VALUE.",
    "var-file": "Use --var-file, with `plan` or `deploy`.",
    "reuse-values": "Use --reuse-inputs.",
    "reset-values": "Use --reset-inputs.",
}


class CommandsOf(Mapping[str, click.Command]):
    """The `COMMANDS` of these modules, which are imported only until the wanted one is found."""

    def __init__(self, *modules: str) -> None:
        self._modules = modules

    def _commands(self) -> Iterator[click.Command]:
        for module in self._modules:
            yield from import_module(f"dunnage.cli.commands.{module}").COMMANDS

    def __getitem__(self, name: str) -> click.Command:
        for command in self._commands():
            if command.name == name:
                return command
        raise KeyError(name)

    def __iter__(self) -> Iterator[str]:
        return (str(command.name) for command in self._commands())

    def __len__(self) -> int:
        return sum(1 for _ in self)


class Group(click.Group):
    """A command group that has aliases, and takes Zarf's global flags anywhere."""

    group_class = type

    def __init__(self, *arguments: Any, aliases: Mapping[str, str] | None = None, **keys: Any):
        super().__init__(*arguments, **keys)
        self.aliases = aliases or {}

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        if ctx.parent:
            super().format_commands(ctx, formatter)
        else:
            help_sections.write_commands(self.commands, formatter)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        args = self.without_global_flags(ctx, args)
        wants_help = args and args[0] in ctx.help_option_names  # global flags may follow that too
        return super().parse_args(ctx, args[:1] if wants_help else args)

    def without_global_flags(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Set aside the global flags before a command's name, for that command."""
        while args and (length := _global_length(args)):
            ctx.meta.setdefault(_LEADING, []).extend(args[:length])
            args = args[length:]
        return args

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name = self.aliases.get(args[0], args[0])
        spelled = " ".join([*ctx.command_path.split()[1:], name])
        if name not in self.commands and spelled in UNSUPPORTED:
            raise refusal(spelled)
        if not ctx.parent and name in _OTHER_TOOLS_COMMANDS:
            raise click.UsageError(f"No such command {name!r}. {_OTHER_TOOLS_COMMANDS[name]}", ctx)
        found, command, rest = super().resolve_command(ctx, [name, *args[1:]])
        if isinstance(command, PassThrough):
            _for_command(ctx, command, ctx.meta.pop(_LEADING, []))
        elif command and not isinstance(command, click.Group):
            rest = _for_command(ctx, command, [*ctx.meta.pop(_LEADING, ()), *rest])
            rest = config_deployment.with_first_argument(ctx, command, rest)
        return found, command, rest


class PassThrough(click.Command):
    """A command whose arguments are all another program's, `--` and `--help` among them."""

    ignore_unknown_options = True

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.params["arguments"] = args
        return []


def _global_length(args: list[str]) -> int:
    """How many arguments the global flag at the start takes up, if there is one."""
    name, equals, _ = args[0].partition("=")
    if _LONG_NAMES.get(name, name) in _WITH_VALUES:
        return 1 if equals else 2
    return int(name in _SWITCHES)


def _for_command(ctx: click.Context, command: click.Command, args: list[str]) -> list[str]:
    """Rewrite Zarf-style arguments for click: take out global flags, and unfold `--flag=true`."""
    options = {
        name: each
        for each in command.params
        if isinstance(each, click.Option)
        for name in each.opts
    }
    kept: list[str] = []
    while args and args[0] != "--":
        name, equals, text = args[0].partition("=")
        option, length = options.get(name), 1
        if option is None and (hint := _OTHER_TOOLS_FLAGS.get(name.lstrip("-"))) and name[0] == "-":
            raise click.UsageError(f"No such option {name!r}. {hint}", ctx)
        if option is None and _global_length(args):
            length = _global_length(args)
            if length > len(args):
                raise click.UsageError(f"Option '{name}' requires an argument.")
            _note_global(ctx, _LONG_NAMES.get(name, name), args[1] if length == 2 else text)
        elif name == "--skip-signature-validation" and any(
            o.name == "verification" for o in options.values()
        ):
            kept += ["--verify=never"] * _boolean(name, text or "true")
        elif option and option.name == "verification" and not equals:
            # Alone it means `always`, and must not take the package's name for its value.
            length += bool(args[1:2] and args[1] in flag_parsers.VERIFY_MODES)
            kept.append(f"--verify={args[1] if length == 2 else 'always'}")
        elif option and option.is_flag and equals:
            if _boolean(name, text):
                kept.append(name)
            else:
                ctx.meta.setdefault(SWITCHED_OFF, set()).add(option.name)
        elif option and equals and not name.startswith("--"):
            kept += [name, text]  # click would take the equals sign of `-o=out` as text
        else:
            length = 2 if option and not (option.is_flag or equals) else 1
            kept += args[:length]
        args = args[length:]
    return kept + args


def _boolean(name: str, text: str) -> bool:
    try:
        return flag_parsers.boolean(text)
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint=name) from error


def _note_global(ctx: click.Context, name: str, text: str) -> None:
    if name in _CHOICES and text.lower() not in _CHOICES[name]:
        raise click.BadParameter(f"write one of {', '.join(_CHOICES[name])}", param_hint=name)
    if name == "--cache" and text:
        # Below it, because Zarf may keep its own cache there too.
        os.environ["DUNNAGE_CACHE"] = str(Path(text) / "dunnage")
    value = _boolean(name, text or "true") if name in _SWITCHES else text
    ctx.meta.setdefault(GLOBAL_FLAGS, {})[name] = value
