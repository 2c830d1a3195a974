"""`publish` and `pull`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

import dunnage
from dunnage.cli import flags
from dunnage.cli.decorators import on_terminal_for
from dunnage.cli.flag_types import accepted, output_folder, together

if TYPE_CHECKING:
    from dunnage.cli.terminal import Terminal

_common = together(flags.shasum, flags.trusting, flags.transport, flags.tmpdir, flags.as_json)


@click.command()
@click.argument("source", metavar="PKG")
@click.argument("repository", metavar="oci://REPOSITORY")
@click.option(
    "-t", "--tag", metavar="TAG", help="Use this tag in place of the package's version and flavor."
)
@flags.variant
@flags.signing
@accepted("-c", "--confirm")
@click.option("--retries", type=int, hidden=True, expose_value=False)
@_common
@on_terminal_for("publish")
def publish(terminal: Terminal, source: str, repository: str, **options: Any) -> None:
    """Push a package to a registry. A directory goes as a skeleton, for others to import."""
    options["password"] = terminal.password(options["password"])
    group = click.get_current_context().parent
    is_zarfs = group is not None and group.command.name == "package"
    run_publish(terminal, source, repository, zarf_spelling=is_zarfs, **options)


def run_publish(terminal: Terminal, source: str, repository: str, **options: Any) -> None:
    from dunnage.cli.views.text import line

    reference = dunnage.publish(source, repository, on_event=terminal.on_event, **options)
    terminal.result({"reference": reference}, lambda: [line(reference)])


def create_in_registry(terminal: Terminal, folder: str, *, output: str, **options: Any) -> None:

    from dunnage.packager.publish import check_repository
    from dunnage.packager.settings import FetchSettings

    check_repository(output)
    shared: Any = {
        key: options[key] for key in ("plain_http", "insecure_skip_tls_verify", "tmpdir")
    }
    with FetchSettings.of(shared).scratch() as scratch:
        archive = dunnage.create(folder, output=scratch, on_event=terminal.on_event, **options)
        run_publish(terminal, str(archive), output, **shared)


@click.command()
@click.argument("source", metavar="oci://REFERENCE|URL")
@output_folder("Where to write the archive.")
@flags.max_package_size
@click.option(
    "-a",
    "--architecture",
    metavar="ARCH",
    help="Take this one from a registry: amd64, arm64 or skeleton.",
)
@_common
@on_terminal_for("pull")
def pull(terminal: Terminal, source: str, **options: Any) -> None:
    """Save a package from a registry or a URL as an archive."""
    from dunnage.cli.views.text import line

    archive = str(dunnage.pull(source, on_event=terminal.on_event, **options))
    terminal.result({"path": archive}, lambda: [line(archive)])


COMMANDS = (publish, pull)
