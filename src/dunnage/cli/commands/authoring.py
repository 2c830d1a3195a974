"""The commands that render a package with no cluster: `find-images`, `manifests` and the like."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any

import click

from dunnage.cli import flag_parsers, flags
from dunnage.cli.decorators import on_terminal_for
from dunnage.cli.flag_types import Decorator, accepted, switch, together, zarf_listing, zarf_pairs
from dunnage.errors import DunnageError

if TYPE_CHECKING:
    from dunnage.cli.terminal import Terminal

_folder = click.argument("folder", metavar="[DIR]", default=".")
_kube_version = click.option(
    "--kube-version", metavar="VERSION", help="Render charts for this Kubernetes."
)
_VARIABLES_HELP = "Set variables. A=1,B=2 sets two."
_rendering = together(
    zarf_listing("-v", "--values", metavar="FILE", help="Add a values file."),
    flags.set_values,
    _kube_version,
    flags.variant,
    flags.transport,
    flags.tmpdir,
    flags.as_json,
)
_deploy_variables = zarf_pairs(
    "--deploy-set", "--deploy-set-variables", "variables", help=_VARIABLES_HELP
)
registry_url = click.option(
    "--registry-url", metavar="HOST", help="Fill in ###ZARF_REGISTRY### with this address."
)


@click.command("find-images")
@_folder
@zarf_pairs("--create-set", "--set", "templates", help="Fill package templates.")
@_deploy_variables
@click.option("--why", metavar="IMAGE", help="Print the objects that name this image.")
@switch("-u", "--update", help="Write the images to the definition, and keep its comments.")
@switch("--skip-cosign", help="Do not ask registries for the images' signatures.")
@registry_url
@_rendering
@on_terminal_for("build", "deploy")
def find_images(terminal: Terminal, folder: str, why: str | None, **options: Any) -> None:
    """List the images of charts and manifests, with no cluster.

    Other texts that look like images, such as an operator's arguments, count if their registry has
    them.
    """
    from dunnage.cli.views.inspection import yaml_lines
    from dunnage.cli.views.text import line
    from dunnage.packager import find_images as finding

    options |= {"zarf_spelling": True, "on_event": terminal.on_event}
    if why:
        del options["skip_cosign"]
        if options.pop("update"):
            raise click.UsageError("Give --why or --update, and not both.")
        users = finding.users_of(why, folder, **options)
        text = "".join(
            f"component: {each.component}\n{each.type}: {each.name}\nresource:\n\n{each.resource}\n"
            for each in users
        )
        data = {"users": [each.model_dump() for each in users]}
        terminal.result(data, lambda: map(line, text.splitlines()))
        return
    found = finding.find_images(folder, **options)
    components = [{"name": name, "images": images} for name, images in found.items()]
    terminal.result(found, lambda: yaml_lines({"components": components}))


def _rendering_commands(source: Decorator) -> list[click.Command]:
    """Make `manifests` and `values-files`. `source` adds the argument, and the flags for it."""

    def command(name: str, help: str) -> click.Command:
        @click.command(name, help=help)
        @source
        @zarf_listing("--components", metavar="A,B,-C", help="Render only these components.")
        @switch("--show-sensitive", help="Show the values of sensitive variables in clear.")
        @switch("--skip-values-schema-validation", "unchecked", help="Do not check the values.")
        @_rendering
        @on_terminal_for("render")
        def show(terminal: Terminal, source: str, unchecked: bool, **options: Any) -> None:
            _show(terminal, source, name == "values-files", check_values=not unchecked, **options)

        return show

    return [
        command("manifests", "Render the charts and manifests, with no cluster."),
        command("values-files", "Print the values that each chart is given."),
    ]


def _show(terminal: Terminal, source: str, values_only: bool, **options: Any) -> None:
    from dunnage.packager.render import render

    options |= {"zarf_spelling": True, "on_event": terminal.on_event}
    if not (files := render(source, values_only=values_only, **options)):
        raise DunnageError(f"there are no charts{'' if values_only else ' or manifests'} to render")
    if click.get_current_context().params["as_json"]:
        terminal.bare({"files": [each.model_dump() for each in files]})
        return
    for each in files:
        heading = f"#type: {each.type}\n" + f"#source: {each.name}\n" * (each.type != "chart")
        heading = f"# associated chart: {each.name}\n" if values_only else heading
        terminal.bare(f"{heading}{each.content}---\n")


OF_A_PACKAGE = _rendering_commands(
    together(
        click.argument("source", metavar="PKG"),
        zarf_pairs("--set", "--set-variables", "variables", help=_VARIABLES_HELP),
        flags.trusting,
        flags.base,
    )
)
OF_A_FOLDER = _rendering_commands(
    together(
        click.argument("source", metavar="[DIR]", default="."),
        zarf_pairs("--create-set", "templates", help="Fill package templates."),
        _deploy_variables,
    )
)


@click.command("generate-schema")
@_folder
@zarf_pairs("--set", "templates", help="Fill package templates.")
@switch("-u", "--update", help="Write it to the package's schema file too.")
@switch("--delete-not-found", help="Drop the keys that no values file or chart has.")
@flags.variant
@flags.transport
@flags.tmpdir
@on_terminal_for("build")
def generate_schema(terminal: Terminal, folder: str, **options: Any) -> None:
    """Print a JSON Schema for the package's values."""
    from dunnage.packager import generate_schema as generating

    options |= {"zarf_spelling": True, "on_event": terminal.on_event}
    terminal.bare(
        json.dumps(generating.generate_schema(folder, **options), indent=2, sort_keys=True)
    )


@click.command()
@click.argument("name")
@click.option("--url", required=True, metavar="URL", help="The chart's repository.")
@click.option("--version", required=True, metavar="VERSION", help="The chart's version.")
@click.option("--gitPath", "git_path", metavar="PATH", help="Its directory in a git repository.")
@click.option("--output-directory", "output", required=True, metavar="DIR", help="Write it here.")
@_kube_version
@flags.transport
@flags.tmpdir
@on_terminal_for()
def generate(terminal: Terminal, name: str, output: str, **options: Any) -> None:
    """Write a zarf.yaml for one chart and its images."""
    from dunnage.packager import generate as generating

    terminal.bare(str(generating.generate(name, output, on_event=terminal.on_event, **options)))


@click.command()
@click.argument("path", metavar="[DIR|FILE]", default=".")
@zarf_pairs("--set", "given", help="Set the template's values.")
@click.option("--set-file", metavar="FILE", help="Take its values from this YAML file.")
@accepted("--skip-validation")
@flags.tmpdir
@on_terminal_for()
def template(
    terminal: Terminal, path: str, given: dict[str, str], set_file: str | None, **options: Any
) -> None:
    """Render zarf.tpl.yaml to zarf.gen.yaml.

    It is a Go template with [[ and ]] as delimiters. Check the result with `lint`.
    """
    from dunnage.packager import template as templating

    values = flag_parsers.typed_values(given)
    terminal.bare(
        str(templating.template(path, values, set_file, on_event=terminal.on_event, **options))
    )


DEV_COMMANDS = [find_images, generate_schema, generate, template]
