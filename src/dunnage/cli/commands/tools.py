"""`dunnage tools`: what actions call as `./zarf tools`."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING

import click

from dunnage.cli import flag_parsers
from dunnage.cli.commands import credentials
from dunnage.cli.commands import sign as sign_commands
from dunnage.cli.commands.registry import registry
from dunnage.cli.decorators import on_terminal
from dunnage.cli.flag_types import switch
from dunnage.cli.groups import Group, PassThrough
from dunnage.errors import DunnageError
from dunnage.system import native

if TYPE_CHECKING:
    from dunnage.cli.terminal import Terminal

_NAMES_A_SERVICE = re.compile(
    r"-h|--(help|with-default|fulcio|rekor|ctfe|tsa|timestamp|certificate)"
)
_ALIASES = {
    "a": "archiver", "k": "kubectl", "w": "wait-for", "wait": "wait-for", "c": "clear-cache",
    "r": "registry", "crane": "registry", "s": "sbom", "syft": "sbom", "m": "monitor",
    "k9s": "monitor", "gc": "get-creds", "uc": "update-creds", "key": "gen-key", "pki": "gen-pki",
}  # fmt: skip


@click.group(cls=Group, aliases=_ALIASES)
def tools() -> None:
    """Programs for actions, which call them as `./zarf tools`."""


@tools.group(aliases={"c": "compress", "d": "decompress"})
def archiver() -> None:
    """Make and unpack zip and tar files."""


@archiver.command()
@click.argument("sources", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.argument("archive", type=click.Path(path_type=Path))
@on_terminal
def compress(terminal: Terminal, sources: tuple[Path, ...], archive: Path) -> None:
    """Put SOURCES in ARCHIVE, whose suffix chooses the format."""
    from dunnage.actions import archiver
    from dunnage.packager.options import explaining_os_errors

    with explaining_os_errors():
        archiver.compress(sources, archive)


@archiver.command()
@click.argument("archive", type=click.Path(path_type=Path))
@click.argument("destination", type=click.Path(path_type=Path))
@switch("--decompress-all", "--unarchive-all", "inner", help="Unpack inner .tar files too.")
@on_terminal
def decompress(terminal: Terminal, archive: Path, destination: Path, inner: bool) -> None:
    """Unpack ARCHIVE into the directory DESTINATION."""
    from dunnage.actions import archiver
    from dunnage.packager.options import explaining_os_errors

    with explaining_os_errors():
        archiver.decompress(archive, destination)
        if inner:
            archiver.decompress_inner_tars(destination)


def _become(name: str, arguments: list[str]) -> None:
    from dunnage.process.capture import cannot_start
    from dunnage.verbs.tool_programs import tool_program

    program = tool_program(name)
    os.environ.setdefault("SYFT_CHECK_FOR_APP_UPDATE", "false")  # it would call its makers
    try:
        native.become(program, arguments)
    except OSError as error:
        raise cannot_start(program, error) from error


def _add_program(command: str, name: str) -> None:
    @tools.command(
        command, cls=PassThrough, help=f"Run {name}: the package's, the cache's or PATH's."
    )
    @on_terminal
    def run(terminal: Terminal, arguments: list[str]) -> None:
        _become(name, arguments)


for _command, _name in {"kubectl": "kubectl", "helm": "helm", "yq": "yq", "sbom": "syft"}.items():
    _add_program(_command, _name)


@tools.group("trusted-root")
def trusted_root() -> None:
    """Make what keyless signatures are checked against."""


@trusted_root.command(cls=PassThrough)
@on_terminal
def create(terminal: Terminal, arguments: list[str]) -> None:
    """Run `cosign trusted-root create`."""
    if not any(map(_NAMES_A_SERVICE.match, arguments)):
        raise DunnageError(
            "a trusted root with no services could verify nothing",
            remedy="Give --with-default-services, or your own with --fulcio and --rekor.",
        )
    _become("cosign", ["trusted-root", "create", *arguments])


@tools.command("wait-for")
@click.argument("words", nargs=-1, required=True, metavar="[resource|network] WHAT...")
@click.option(
    "-n", "--namespace", metavar="NAME", default="", help="The namespace of the resource."
)
@click.option(
    "--timeout",
    default="5m",
    type=flag_parsers.duration,
    metavar="TIME",
    help="Wait no longer than this. The default is 5m.",
)
@on_terminal
def wait_for(terminal: Terminal, words: tuple[str, ...], namespace: str, timeout: float) -> None:
    """Wait for an object or an address.

    WHAT is KIND [NAME|SELECTOR] [CONDITION], or PROTOCOL ADDRESS [CODE]. With no condition, a
    resource has to exist. After the word `resource`, it has to be ready.
    """
    from dunnage.actions import waits
    from dunnage.actions.settings import ClusterWait, NetworkWait
    from dunnage.process.stop import Stop

    form, *what = words if words[0] in ("resource", "network") else ("", *words)
    if not 1 <= len(what) <= 3:
        raise click.UsageError("Give a kind or a protocol, and at most two words after it.")
    kind, name, condition = (*what, "", "")[:3]
    if form == "network" or (not form and kind in waits.PROTOCOLS):
        code = "0" if condition.lower() in ("", "success") else condition
        if not (name and code.isdecimal()):
            raise click.UsageError("Write PROTOCOL ADDRESS [CODE], such as http localhost:80 200.")
        network = NetworkWait(protocol=kind, address=name, code=int(code))
        waits.wait_for_network(network, timeout=timeout, stop=Stop())
    else:
        wait = ClusterWait(kind=kind, name=name, namespace=namespace, condition=condition)
        waits.wait_for_cluster(wait, None, timeout=timeout, stop=Stop(), until_ready=bool(form))


@tools.command()
@click.argument("name")
@on_terminal
def fetch(terminal: Terminal, name: str) -> None:
    """Put a helper program in the cache, from conda-forge.

    NAME is helm, kubectl, yq, conftest, crane, syft or cosign. It prints the program's path.
    """
    from dunnage.packager.options import explaining_os_errors
    from dunnage.sources.builtin_tools import fetch_helper

    with explaining_os_errors():
        terminal.bare(str(fetch_helper(name, terminal.on_event)))


@tools.command("clear-cache")
@on_terminal
def clear_cache(terminal: Terminal) -> None:
    """Delete all downloads. No deployment depends on them."""
    from dunnage import disk, host
    from dunnage.packager.options import explaining_os_errors

    cache, store = host.cache_folder(), os.environ.get("DUNNAGE_STORE") or "/"
    for precious in (host.home_folder(), Path.home(), Path.cwd(), Path(store)):
        if precious.resolve().is_relative_to(cache):
            raise DunnageError(
                f"the cache {cache} holds {precious}, so it was not cleared",
                remedy="Point DUNNAGE_CACHE at a directory of its own.",
            )
    with explaining_os_errors():
        for entry in cache.glob("*"):
            disk.remove_tree(entry)
    terminal.bare(f"Cleared {cache}")


for _each in (registry, credentials.get_creds, credentials.update_creds, credentials.gen_pki):
    tools.add_command(_each)
tools.add_command(sign_commands.gen_key)
COMMANDS = [tools]
