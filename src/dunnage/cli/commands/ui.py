"""`dunnage ui`, and what `--html` needs in other commands."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from dunnage.cli import flags
from dunnage.cli.decorators import on_terminal
from dunnage.cli.flag_types import switch
from dunnage.errors import DunnageError

if TYPE_CHECKING:
    from dunnage.cli.terminal import Terminal

html = click.option(
    "--html",
    metavar="FILE",
    type=click.Path(dir_okay=False, readable=False, path_type=Path),
    help="Also write the result as one self-contained page.",
)


def write_page(path: Path, page: str) -> None:
    try:
        path.write_text(page, encoding="utf-8")
    except OSError as error:
        raise DunnageError(
            f"cannot write {path}: {error.strerror}",
            remedy="Give --html a file in a directory that exists and that you may write to.",
        ) from error


@contextmanager
def page_of_error(terminal: Terminal, path: Path | None, title: str) -> Iterator[None]:
    """Write an error as the page too, so that an earlier page cannot pass for today's."""
    try:
        yield
    except DunnageError as error:
        if path:
            from dunnage.deployment.suggested_commands import problem_with_access
            from dunnage.web.pages import status_page

            errors = (problem_with_access(each, terminal.access) for each in error.problems)
            with suppress(DunnageError):  # the first error matters more
                write_page(path, status_page([], [*terminal.warnings, *errors], title=title))
        raise


def filters_in(options: Mapping[str, Any]) -> str:
    """Return the filters as typed, so that a filtered page says that it is one."""
    lists = {"--components": options["components"], "--layer": options["layers"]}
    typed = [f"{flag} {','.join(names)}" for flag, names in lists.items() if names]
    return " ".join(typed + ["--troubled"] * options.get("troubled", False))


@click.command()
@click.argument("name", required=False)
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=0,
    metavar="N",
    help="Listen on this port. The default is a free one.",
)
@switch("--no-cluster", help="Do not ask the cluster for the packages that Zarf deployed.")
@flags.cluster
@flags.store
@on_terminal
def ui(terminal: Terminal, name: str | None, port: int, no_cluster: bool, **options: Any) -> None:
    """Serve a read-only page of the deployments.

    It listens on loopback, until it is interrupted.
    """
    from dunnage.cli.views.text import line
    from dunnage.verbs.overview import overview
    from dunnage.web.server import PageServer

    overview(
        name, with_zarf=bool(name) and not no_cluster, **options
    )  # report a bad option before serving
    # The page leads to other deployments too, which a deployment file is not for.
    access = {flag: value for flag, value in terminal.access.items() if flag != "--config"}
    with (
        PageServer(port, with_zarf=not no_cluster, access=access, **options) as server,
        suppress(KeyboardInterrupt),
    ):
        terminal.bare(server.url(name))
        terminal.say(line(("Anyone with this address can read the page. Ctrl-C ends it.", "dim")))
        server.serve_forever()


COMMANDS = (ui,)
