"""`sign`, `verify`, `tools gen-key` and `package inspect sbom`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

import dunnage
from dunnage.cli import flags
from dunnage.cli.decorators import on_terminal, on_terminal_for
from dunnage.cli.flag_types import accepted, switch

if TYPE_CHECKING:
    from dunnage.cli.terminal import Terminal


@click.command()
@click.argument("source", metavar="PKG")
@flags.signing
@click.option(
    "-o",
    "--output",
    metavar="OUTDIR",
    help="Write a signed copy to this directory, and leave the archive as it is.",
)
@switch("--overwrite", help="Replace the signature that it has.")
@accepted("--confirm")
@flags.trusting
@flags.tmpdir
@flags.as_json
@on_terminal_for("sign")
def sign(terminal: Terminal, source: str, password: str | None, **options: Any) -> None:
    """Sign an archive in place, with a cosign or KMS key."""
    from dunnage.cli.views.text import line

    if not options["signing_key"]:
        raise click.UsageError("Give --signing-key. `dunnage tools gen-key` makes one.")
    options |= {"password": terminal.password(password), "on_event": terminal.on_event}
    path = str(dunnage.sign(source, **options))
    terminal.result({"path": path}, lambda: [line(path)])


@click.command()
@click.argument("source", metavar="PKG")
@flags.public_key
@flags.shasum
@flags.of_an_index
@flags.transport
@flags.tmpdir
@flags.as_json
@on_terminal_for()
def verify(terminal: Terminal, source: str, **options: Any) -> None:
    """Check a package's signature, and every entry in it."""
    from dunnage.cli.views.text import line

    found = dunnage.verify(source, on_event=terminal.on_event, **options)
    how = "with the key" if isinstance(options["key"], str) else "by"
    text = f"{found.package} is whole, and was signed {how} {found.key}"
    terminal.result(found, lambda: [line(("Verified: ", "green"), text)])


@click.command("gen-key")
@switch("--overwrite", help="Replace cosign.key and cosign.pub.")
@flags.as_json
@on_terminal
def gen_key(terminal: Terminal, overwrite: bool) -> None:
    """Write cosign.key and cosign.pub here. The password is asked for, or is COSIGN_PASSWORD."""
    from dunnage.cli.views.text import line

    def ask() -> str:
        password = terminal.ask_password("Password for the new key (may be empty): ")
        if terminal.ask_password("Again: ") != password:
            raise dunnage.DunnageError("the two passwords differ", remedy="Try again.")
        return password

    asking = ask if terminal.interactive else None
    private, public = map(str, dunnage.generate_key(password=asking, overwrite=overwrite))
    text = f"Wrote {private}, to keep secret, and {public}, for those who check your packages."
    terminal.result({"privateKey": private, "publicKey": public}, lambda: [line(text)])


@click.command("sbom")
@click.argument("source", metavar="PKG")
@click.option(
    "--output",
    metavar="DIR",
    default=".",
    help="Write the files to DIR/NAME. The default is the working directory.",
)
@flags.base
@flags.of_an_index
@flags.trusting
@flags.transport
@flags.tmpdir
@flags.as_json
def export_sbom(**options: Any) -> int:
    """Write out the SBOM's files."""
    return int(run_sbom(**options))


@on_terminal_for()
def run_sbom(
    terminal: Terminal, source: str, output: str | None, verify: bool = False, **options: Any
) -> None:
    from dunnage.cli.views.inspection import sbom_lines
    from dunnage.cli.views.text import line

    options["on_event"] = terminal.on_event
    if verify:
        dunnage.inspect(source, verify=True, **options)
    if output is None:
        document = dunnage.sbom(source, **options)
        terminal.result(document, lambda: sbom_lines(document))
    else:
        files = list(map(str, dunnage.export_sbom(source, output, **options)))
        terminal.result({"files": files}, lambda: map(line, files))


COMMANDS = (sign, verify)
