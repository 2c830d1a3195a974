"""The commands that work on a definition or a package."""

from __future__ import annotations

import shlex
from typing import TYPE_CHECKING, Any

import click

import dunnage
from dunnage.cli import flags

if TYPE_CHECKING:
    from dunnage.cli.terminal import Terminal

_templates = flags.pairs("--set", "templates", help="Fill a package template.")


@click.command()
@click.argument("folder", metavar="[DIR]", default=".")
@_templates
@flags.as_json
@flags.on_terminal
def lint(terminal: Terminal, folder: str, templates: dict[str, str]) -> int:
    """Report every problem in a definition, with no network."""
    from dunnage.cli.views import problems as view

    problems = dunnage.lint(folder, templates=templates)
    errors = sum(problem.severity == "error" for problem in problems)
    data = {"ok": not errors, "problems": view.as_data(problems)}
    terminal.result(data, lambda: view.lint_report(problems))
    return 1 if errors else 0


@click.command()
@click.argument("folder", metavar="[DIR]", default=".")
@click.option("-o", "--output", metavar="OUTDIR", default=".", help="Where to write the archive.")
@_templates
@flags.provider_mirrors
@flags.variant
@flags.registry_overrides
@flags.transport
@flags.switch("--locked", help="Refuse to differ from dunnage.lock.")
@flags.switch("--upgrade", help="Choose versions afresh, not from dunnage.lock.")
@click.option("-c", "--confirm", is_flag=True, hidden=True, expose_value=False)
@flags.parallel
@flags.tmpdir
@flags.as_json
@flags.on_terminal
def create(terminal: Terminal, folder: str, **options: Any) -> None:
    """Build the archive, with its engine, providers, modules and tools."""
    from dunnage.cli.views.text import line, size

    archive = dunnage.create(folder, on_event=terminal.on_event, **options)
    package, length = dunnage.inspect(archive).package, archive.stat().st_size
    terminal.say(line(("Created ", "green"), f"{package} ({size(length)}). Next:"))
    terminal.say(line((f"  dunnage deploy {shlex.quote(str(archive))}", "dim")))
    data = {"path": str(archive), "size": length, "package": package.model_dump()}
    terminal.result(data, lambda: [line(str(archive))])


@click.command()
@click.argument("arguments", metavar="[PART] PKG", nargs=-1, required=True)
@flags.switch("--verify", help="Check every entry against its checksum first.")
@flags.for_a_folder
@flags.tmpdir
@flags.as_json
@flags.on_terminal
def inspect(terminal: Terminal, arguments: tuple[str, ...], **options: Any) -> None:
    """Show what a package holds and asks for.

    PART is one of definition, contents, inputs and digest. Without it, a summary is shown.
    """
    from dunnage.cli.views.inspection import PARTS, summary

    *parts, source = arguments
    if len(parts) > 1 or (parts and parts[0] not in PARTS):
        raise click.UsageError(f"Give one package, after at most one of: {', '.join(PARTS)}.")
    found = dunnage.inspect(source, on_event=terminal.on_event, **options)
    if parts:
        data, lines = PARTS[parts[0]](found)
        terminal.result(data, lambda: lines)
    else:
        terminal.result(found, lambda: summary(found))


COMMANDS = (lint, create, inspect)
