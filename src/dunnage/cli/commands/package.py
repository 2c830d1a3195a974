"""`lint`, `create` and `inspect`."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import click

import dunnage
from dunnage.cli import flags
from dunnage.cli.commands import publish as publish_commands
from dunnage.cli.commands import sign as sign_commands
from dunnage.cli.decorators import on_terminal_for
from dunnage.cli.flag_types import output_folder, pairs, switch, together
from dunnage.errors import DunnageError, Problem

if TYPE_CHECKING:
    from dunnage.cli.terminal import Terminal
    from dunnage.packager.inspect import Inspection

INSPECTED_PARTS = ("definition", "contents", "inputs", "images", "digest", "sbom")

_templates = pairs("--set", "templates", help="Fill a package template.")
deployed_name = together(
    click.option(
        "-n", "--namespace", metavar="NAME", help="The name was deployed with this --namespace."
    ),
    flags.cluster,
    flags.store,
)
creating = together(
    output_folder("Where to write the archive, or oci://REPOSITORY to publish it."),
    flags.building,
    flags.max_package_size,
    click.option(
        "--differential", metavar="OLD", help="Leave out what the earlier package OLD has."
    ),
    switch("--locked", help="Fail if dunnage.lock would change at all, also by a new entry."),
    switch(
        "--upgrade",
        help="Choose versions afresh, and accept content that differs from dunnage.lock.",
    ),
    switch("-c", "--confirm", help="Do not ask for package templates."),
    flags.signing,
    flags.skip_validate,
    switch("--with-build-machine-info", help="Name this machine and your user in the package."),
    switch("--skip-sbom", help="Leave the SBOM out."),
    click.option(
        "--sbom-out", "sbom_output", metavar="DIR", help="Write the SBOM to this directory too."
    ),
    flags.parallel,
    flags.tmpdir,
    flags.as_json,
)


@click.command()
@click.argument("folder", metavar="[DIR]", default=".")
@_templates
@flags.variant
@flags.transport
@flags.as_json
@on_terminal_for("build")
def lint(terminal: Terminal, folder: str, **options: Any) -> int:
    """Report every problem in a definition, with no network."""
    return run_lint(terminal, folder, **options)


def run_lint(terminal: Terminal, folder: str, **options: Any) -> int:
    from dunnage.cli.views import problems as view

    problems = dunnage.lint(folder, **options)
    errors = sum(problem.severity == "error" for problem in problems)
    data = {"ok": not errors, "problems": view.as_data(problems)}
    terminal.result(data, lambda: view.lint_report(problems))
    return 1 if errors else 0


@click.command()
@click.argument("folder", metavar="[DIR]", default=".")
@_templates
@creating
@on_terminal_for("build", "create")
def create(terminal: Terminal, folder: str, **options: Any) -> None:
    """Build the archive, with all that its components need.

    It writes dunnage.lock, and prints the archive's path.
    """
    run_create(terminal, folder, **options)


def run_create(terminal: Terminal, folder: str, *, confirm: bool, **options: Any) -> None:
    from dunnage.archive.parts import size_on_disk
    from dunnage.cli.views.text import line, size

    ask = terminal.asker(confirm)
    options["password"] = terminal.password(options["password"])
    if str(options["output"]).startswith("oci://"):
        publish_commands.create_in_registry(terminal, folder, ask_template=ask, **options)
        return
    archive = dunnage.create(folder, on_event=terminal.on_event, ask_template=ask, **options)
    package, length = dunnage.inspect(archive).package, size_on_disk(archive)
    terminal.say(line(("Created ", "green"), f"{package} ({size(length)}). Next:"))
    terminal.say(line((f"  dunnage deploy {shlex.quote(str(archive))}", "dim")))
    data = {"path": str(archive), "size": length, "package": package.model_dump()}
    terminal.result(data, lambda: [line(str(archive))])


@click.command()
@click.argument("arguments", metavar="[PART] PKG", nargs=-1, required=True)
@switch("--verify", help="Check every entry against its checksum first.")
@click.option("-o", "--output", metavar="DIR", help="With sbom: write its files to DIR/NAME.")
@flags.public_key
@flags.for_a_folder
@deployed_name
@flags.tmpdir
@flags.as_json
def inspect(arguments: tuple[str, ...], output: str | None, **options: Any) -> int:
    """Show what a package holds and asks for.

    PART is one of definition, contents, inputs, images, digest and sbom. The default is a summary.
    PKG may also be the name of what is deployed.
    """
    *parts, source = arguments
    if parts == ["sbom"]:
        return int(sign_commands.run_sbom(source=source, output=output, **options))
    if output:
        raise click.UsageError("Only `inspect sbom` takes --output.")
    if len(parts) > 1 or (parts and parts[0] not in INSPECTED_PARTS):
        raise click.UsageError(
            f"Give one package, after at most one of: {', '.join(INSPECTED_PARTS)}."
        )
    return int(run_inspect(source=source, part=parts[0] if parts else None, **options))


@on_terminal_for()
def run_inspect(terminal: Terminal, source: str, part: str | None, **options: Any) -> None:
    from dunnage.cli.views.inspection import PARTS, summary

    if _is_name(source):
        found = _inspect_deployed(terminal, source, part, options)
    else:
        found = dunnage.inspect(source, on_event=terminal.on_event, **options)
    if part:
        data, lines = PARTS[part](found)
        terminal.result(data, lambda: lines)
    else:
        terminal.result(found, lambda: summary(found))


@click.command("digest")
@click.argument("source", metavar="PKG|NAME")
@deployed_name
@flags.variant
@flags.transport
@flags.trusting
@flags.as_json
@on_terminal_for()
def zarf_digest(terminal: Terminal, source: str, **options: Any) -> None:
    """Print the digest of its manifest in a registry."""
    from dunnage.cli.views.text import line
    from dunnage.packager.inspect import oci_digest

    if not _is_name(source):
        digest = oci_digest(source, on_event=terminal.on_event, **options)
    elif not (digest := _inspect_deployed(terminal, source, "digest", options).package.digest):
        raise DunnageError(f"the record of {source} has no digest", remedy="Deploy it again.")
    terminal.result({"digest": digest}, lambda: [line(digest)])


def _is_name(source: str) -> bool:
    return bool(re.fullmatch(r"[a-z0-9][a-z0-9-]*", source)) and not os.path.lexists(source)


def _demands_signature(options: Mapping[str, Any]) -> bool:
    mode = options.get("verification")
    return mode == "always" or (mode != "never" and options.get("key") is not None)


def _inspect_deployed(
    terminal: Terminal, name: str, part: str | None, options: dict[str, Any]
) -> Inspection:
    from dunnage.events import Warned
    from dunnage.verbs.inspect_deployed import inspect_deployed

    if part == "contents" or options.pop("verify", False):
        raise DunnageError(f"{name} is no file, and only an archive has contents to list or check")
    if _demands_signature(click.get_current_context().params):
        raise DunnageError(
            f"{name} is no file, and the record of what is deployed has no signature to check",
            remedy="Name the signed archive, or leave out the key and --verify to see the record.",
        )
    if _demands_signature(options):  # a config file's keys are for archives, as in Zarf
        summary = f"the record of {name} has no signature, so the config file's key checks nothing"
        terminal.on_event(Warned(problem=Problem(summary, severity="warning")))
    try:
        return inspect_deployed(name, on_event=terminal.on_event, **options)
    except DunnageError as error:
        raise DunnageError.of([Problem(f"{name} does not exist"), *error.problems]) from error


COMMANDS = (lint, create, inspect)
