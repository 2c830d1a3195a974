"""Zarf's spellings of the commands, with Zarf's flags."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, cast

import click

from dunnage.cli import flags
from dunnage.cli.commands import authoring
from dunnage.cli.commands import connect as connect_commands
from dunnage.cli.commands import deploy as deploy_commands
from dunnage.cli.commands import package as package_commands
from dunnage.cli.commands import publish as publish_commands
from dunnage.cli.commands import sign as sign_commands
from dunnage.cli.commands.mirror import mirror_resources
from dunnage.cli.decorators import on_terminal_for
from dunnage.cli.flag_types import listing, zarf_listing, zarf_pairs
from dunnage.cli.groups import Group
from dunnage.cli.help_sections import CommandWithSections
from dunnage.cli.variable_flags import secret_variables
from dunnage.version import __version__

if TYPE_CHECKING:
    from dunnage.cli.terminal import Terminal
    from dunnage.packager.options import PackageOptions

_PACKAGE_ALIASES = {
    "c": "create", "d": "deploy", "i": "inspect", "l": "list", "ls": "list", "rm": "remove",
    "u": "remove", "mr": "mirror-resources", "push": "publish", "s": "sign", "v": "verify",
}  # fmt: skip
_DEV_ALIASES = {
    "f": "find-images", "l": "lint", "s": "sha256sum", "g": "generate", "gc": "generate-config",
    "p": "patch-git",
}  # fmt: skip


_folder = click.argument("folder", metavar="[DIR]", default=".")
_source = click.argument("source", metavar="PKG")
_templates = zarf_pairs("--set", "templates", help="Fill package templates.")


@click.group(cls=Group, aliases=_PACKAGE_ALIASES, commands=[connect_commands.list_packages])
def package() -> None:
    """Zarf's spellings: create, deploy, inspect, list and remove."""


package.add_command(publish_commands.publish)
package.add_command(publish_commands.pull)
package.add_command(sign_commands.sign)
package.add_command(sign_commands.verify)
package.add_command(mirror_resources)


@package.command()
@_folder
@_templates
@package_commands.creating
@on_terminal_for("build", "create")
def create(terminal: Terminal, folder: str, **options: Any) -> None:
    """Build the archive."""
    terminal.passes_output = True
    package_commands.run_create(terminal, folder, zarf_spelling=True, **options)


@package.command(cls=CommandWithSections)
@_source
@flags.confirm
@zarf_pairs("--set", "--set-variables", "variables", help="Set variables. A=1,B=2 sets two.")
@flags.zarf_deploy_inputs
@flags.for_a_folder
@flags.trusting
@deploy_commands.deploying
@on_terminal_for("deploy")
def deploy(terminal: Terminal, source: str, **options: Any) -> None:
    """Show the plan, ask, and apply it.

    On a terminal it offers each optional component and group, unless --components or --confirm
    is given.
    """
    from dunnage.cli.choose_components import choose_components
    from dunnage.packager.open import definition_of

    is_settled = any(options[key] for key in ("confirm", "components", "layers", "plan_file"))
    if terminal.interactive and not is_settled:
        definition = definition_of(source, ask_template=terminal.ask_template, **options)
        options["components"] = choose_components(terminal, definition.package)
    terminal.passes_output = True
    deploy_commands.run_deploy(terminal, source, zarf_spelling=True, **options)


@package.command()
@click.argument("name", metavar="NAME|PKG")
@zarf_listing("-v", "--values", metavar="FILE", help="Add a values file, for onRemove actions.")
@flags.set_values
@zarf_pairs("--set", "variables", help="Give ephemeral variables, which are never stored.")
@secret_variables
@deploy_commands.removing
@on_terminal_for("remove")
def remove(terminal: Terminal, name: str, **options: Any) -> None:
    """Destroy a deployment, also one that Zarf made."""
    terminal.passes_output = True
    deploy_commands.run_remove(terminal, name, zarf_spelling=True, **options)


@package.group(commands=authoring.OF_A_PACKAGE)
def inspect() -> None:
    """Show one part of a package."""


def _inspecting(part: str, help: str) -> None:
    @inspect.command(part, help=help)
    @click.argument("source", metavar="PKG|NAME")
    @package_commands.deployed_name
    @flags.variant
    @flags.transport
    @flags.trusting
    @flags.as_json
    def show(**options: Any) -> int:
        return int(package_commands.run_inspect(part=part, **options))


_inspecting("definition", "Print the definition, as it was built.")
inspect.add_command(package_commands.zarf_digest)
_inspecting("images", "List the images.")
inspect.add_command(sign_commands.export_sbom)


@inspect.command()
@_source
@listing("--keys", metavar="A,B", help="Write only the files with these keys.")
@click.option(
    "--output", metavar="DIR", default=".", help="Write the files to DIR/NAME-documentation."
)
@flags.of_an_index
@flags.trusting
@flags.transport
@flags.tmpdir
@flags.as_json
@on_terminal_for()
def documentation(
    terminal: Terminal, source: str, keys: list[str], output: str, **options: Any
) -> None:
    """Write out the documentation files."""
    from dunnage.cli.views.text import line
    from dunnage.packager.inspect import extract_documentation

    files = list(
        map(str, extract_documentation(source, output, keys, cast("PackageOptions", options)))
    )
    terminal.result({"files": files}, lambda: map(line, files))


@click.group(cls=Group, aliases=_DEV_ALIASES, commands=authoring.DEV_COMMANDS)
def dev() -> None:
    """Zarf's commands for a package's author."""


@dev.command()
@_folder
@_templates
@flags.variant
@flags.transport
@flags.as_json
@on_terminal_for("build")
def lint(terminal: Terminal, folder: str, **options: Any) -> int:
    """Report every problem in a definition, with no network."""
    return package_commands.run_lint(terminal, folder, zarf_spelling=True, **options)


@dev.command("deploy", cls=CommandWithSections)
@click.argument("source", metavar="[DIR]", default=".")
@flags.confirm
@zarf_pairs("--create-set", "templates", help="Fill package templates.")
@zarf_pairs(
    "--deploy-set", "--deploy-set-variables", "variables", help="Set variables. A=1,B=2 sets two."
)
@flags.zarf_deploy_inputs
@flags.building
@flags.trusting
@authoring.registry_url
@click.option("--no-yolo", is_flag=True, hidden=True)
@flags.as_json
@on_terminal_for("deploy", "dev", on_by_default=("connected",))
def deploy_folder(terminal: Terminal, source: str, no_yolo: bool, **options: Any) -> None:
    """Build and deploy a directory.

    It is --connected, unless --connected=false is given. Like Zarf's, it does not ask first, unless
    the package uses more than Zarf knows.
    """
    from dunnage.packager.lint import uses_extensions
    from dunnage.packager.open import definition_of

    options["connected"] &= not no_yolo
    if not options["connected"]:
        del options["registry_url"]  # images are pushed to the cluster's own registry
    ask = terminal.asker(options["confirm"])
    options["confirm"] |= not uses_extensions(definition_of(source, ask_template=ask, **options))
    terminal.passes_output = True
    deploy_commands.run_deploy(terminal, source, zarf_spelling=True, **options)


@dev.group("inspect", commands=authoring.OF_A_FOLDER)
def inspect_folder() -> None:
    """Show a definition without building it."""


@inspect_folder.command("definition")
@click.argument("source", metavar="[DIR]", default=".")
@_templates
@flags.variant
@flags.transport
@flags.as_json
@on_terminal_for()
def composed(terminal: Terminal, source: str, **options: Any) -> None:
    """Print the definition, with imports and templates resolved."""
    from dunnage.cli.views.inspection import yaml_lines
    from dunnage.packager.inspect import masked
    from dunnage.packager.open import definition_of

    data = masked(definition_of(source, **options))
    data.pop("build", None)
    terminal.result(data, lambda: yaml_lines(data))


@dev.command()
@click.argument("place", metavar="FILE|URL")
@click.option("-e", "--extract-path", metavar="PATH", help="Hash this file inside the archive.")
@flags.tmpdir
@on_terminal_for()
def sha256sum(terminal: Terminal, place: str, extract_path: str | None, tmpdir: str | None) -> None:
    """Print a file's SHA-256, for a 'shasum' key."""
    from dunnage.packager.sha256sum import sha256_of

    terminal.bare(sha256_of(place, extract_path, {"tmpdir": tmpdir}))


@click.command()
@click.option(
    "--output",
    "-o",
    "--output-format",
    "form",
    type=click.Choice(["yaml", "json"]),
    help="Print it as YAML or JSON.",
)
def version(form: str | None) -> None:
    """Print the version."""
    forms = {"json": f'{{"version": "{__version__}"}}', "yaml": f'version: "{__version__}"'}
    click.echo(forms[form] if form else __version__)


COMMANDS = (package, dev, version)
