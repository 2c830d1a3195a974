"""`--config`: filling a command's options from a deployment file.

A flag wins over the file. The file wins over the environment and over Zarf's config.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from dunnage.cli import flag_parsers, identity_flag, variable_flags
from dunnage.cli.flag_types import SWITCHED_OFF, not_empty
from dunnage.errors import DunnageError

if TYPE_CHECKING:
    from dunnage.definition.deployment_file import LoadedDeploymentFile, Secret
    from dunnage.definition.document import KeyPath

_TYPED = click.core.ParameterSource.COMMANDLINE
_LOADED = "dunnage.deployment_file"
_ONLY_TO_DEPLOY = ("prune", "timeout", "retries")
_ABSENT: Any = object()

option = click.option(
    "--config",
    "deployment_file",
    metavar="FILE",
    callback=not_empty,
    help="Take the name, store, inputs and selection from this deployment file. Flags win over "
    "it. Leave out NAME or PKG if it gives that.",
)


def with_first_argument(ctx: click.Context, command: click.Command, args: list[str]) -> list[str]:
    """Put the deployment file's name, or its package, before the arguments that lack it."""
    options = {
        n: each for each in command.params if isinstance(each, click.Option) for n in each.opts
    }
    wanted = [each for each in command.params if isinstance(each, click.Argument)]
    if "--config" not in options or not wanted or {"-h", "--help"} & set(args):
        return args
    path, typed = "", list[str]()
    words = iter(args[: args.index("--")] if "--" in args else args)
    for word in words:
        flag, equals, text = word.partition("=")
        if flag in options and not (options[flag].is_flag or equals):
            text = next(words, "")
        path = text if flag == "--config" else path
        typed += [] if word.startswith("-") else [word]
    if not path:
        return args
    settings = _load(ctx, path).settings
    if wanted[0].name == "source":
        return args if typed or not settings.package else [settings.package, *args]
    single = [each for each in wanted if each.nargs == 1]
    is_repeated = typed[:1] == [settings.name] and len(typed) >= sum(e.required for e in single)
    if wanted[0].name != "name" or not settings.name or is_repeated:
        return args
    if len(typed) >= len(single):
        raise click.UsageError(f"{path} is for {settings.name}, so leave out {typed[0]!r}.")
    return [settings.name, *args]


def fill(ctx: click.Context, path: str, options: dict[str, Any]) -> None:
    """Give the options that no flag gave the file's values. They count as typed from then on."""
    file = _load(ctx, path)
    settings, deploys = file.settings, "reuse_inputs" in options and not options.get("destroy")
    found = {key: value for key, value in settings if value not in (None, (), {})}
    for key in ("variables", "set_values", *(() if deploys else _ONLY_TO_DEPLOY)):
        found.pop(key, None)
    if not deploys:
        from dunnage.definition.selection import for_records

        found["components"] = for_records(settings.components)
        if settings.name:  # a namespace only names a deployment that has no other name
            found.pop("namespace", None)
    if settings.identity:
        identity_flag.use_identities(ctx, (settings.identity,))
    if "timeout" in found:
        found["timeout"] = _duration(file)
    if "var_files" in options:
        from dunnage.packager.written_inputs import WrittenInputs

        options["written_inputs"] = WrittenInputs.of(file, options)
    if "variables" in options:
        _fill_inputs(file, options, required=deploys and not options.get("plan_file"))
    switched_off = ctx.meta.get(SWITCHED_OFF, ())
    for key in found.keys() & options.keys():
        value, is_typed = found[key], ctx.get_parameter_source(key) is _TYPED
        if isinstance(value, dict):
            options[key] = value | (options[key] or {})
        elif isinstance(value, tuple) and key not in ("components", "layers"):
            options[key] = (*value, *options[key])
        elif key not in switched_off and not (is_typed and options[key] is not None):
            options[key] = value
            if key == "key" and deploys:  # only a flag sets aside the key that is remembered
                options["keep_key"] = True
        ctx.set_parameter_source(key, _TYPED)


def _load(ctx: click.Context, path: str) -> LoadedDeploymentFile:
    """Read the file once for each command, since it may be a pipe."""
    from dunnage.definition.deployment_file import read_deployment_file
    from dunnage.host import typed_path

    if _LOADED not in ctx.meta:
        ctx.meta[_LOADED] = read_deployment_file(typed_path(path))
    loaded: LoadedDeploymentFile = ctx.meta[_LOADED]
    return loaded


def _duration(file: LoadedDeploymentFile) -> float:
    try:
        return flag_parsers.duration(file.settings.timeout or "")
    except ValueError as error:
        place = file.document.locate("timeout")
        raise DunnageError(f"'timeout' is not valid: {error}", location=place) from None


def _fill_inputs(file: LoadedDeploymentFile, options: dict[str, Any], *, required: bool) -> None:
    """Add the variables and values. A command on records needs only the ephemeral secrets."""
    from dunnage.definition.consumed_outputs import part_at
    from dunnage.definition.deployment_file import Secret, is_set_by
    from dunnage.definition.values import merge_values

    read = functools.partial(_read, file, required=required)
    typed, takes_all = {name.upper() for name in options["variables"]}, "var_files" in options

    def variables() -> Iterator[tuple[str, str]]:
        for name, given in file.settings.variables.items():
            if not is_set_by(typed, name) and (takes_all or isinstance(given, Secret)):
                yield name, read(("variables", name), given) if isinstance(given, Secret) else given

    def revealed(value: Any, path: KeyPath) -> Any:
        if isinstance(value, dict):
            items = ((key, revealed(each, (*path, key))) for key, each in value.items())
            return {key: each for key, each in items if each is not _ABSENT}
        if isinstance(value, list):
            found = [revealed(each, (*path, index)) for index, each in enumerate(value)]
            return _ABSENT if _ABSENT in found else found
        if not isinstance(value, Secret):
            return value
        is_typed = part_at(options.get("set_values", {}), path[1:], _ABSENT) is not _ABSENT
        return _ABSENT if is_typed else read(path, value)

    own = {name: text for name, text in variables() if text is not _ABSENT}
    options["variables"] = own | options["variables"]
    if not takes_all:
        options["optional_variables"] = sorted(map(str.upper, own))
    if "set_values" in options:
        values = revealed(file.settings.set_values, ("values",))
        options["set_values"] = merge_values(values, options["set_values"])


def _read(file: LoadedDeploymentFile, path: KeyPath, secret: Secret, *, required: bool) -> Any:
    name = ".".join(map(str, path[1:]))
    try:
        if secret.from_file:
            return variable_flags.text_in_file(name, secret.from_file)
        return variable_flags.text_in_environment(name, secret.from_env or "")
    except ValueError as error:
        if not required:
            return _ABSENT
        remedy = "Set it in this shell." if secret.from_env else "Its path starts at this file."
        raise DunnageError(
            str(error), remedy=remedy, location=file.document.locate(*path)
        ) from None
