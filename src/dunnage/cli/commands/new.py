"""`new`, `explain` and `schema`."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any

import click

import dunnage
from dunnage.cli import flags
from dunnage.cli.decorators import on_terminal, on_terminal_for
from dunnage.cli.flag_types import switch
from dunnage.cli.help_sections import CommandWithSections

if TYPE_CHECKING:
    from dunnage.cli.terminal import Terminal


@click.command()
@click.argument("folder", metavar="[DIR]", default=".")
@click.option("--name", metavar="NAME", help="Name the package. The default is the directory's.")
@flags.provider_mirrors
@flags.as_json
@on_terminal
def new(terminal: Terminal, folder: str, **options: Any) -> None:
    """Write a definition for Terraform, Terragrunt or UDS.

    If DIR has a uds-bundle.yaml, its packages become nested ones, and each uds-config.yaml beside
    it, or the one that UDS_CONFIG names, becomes a deployment file.
    """
    from dunnage.cli.views.explanation import started_lines

    started = dunnage.new(folder, **options)
    terminal.result(started, lambda: started_lines(started))


@click.command(cls=CommandWithSections)
@click.argument("source", metavar="PKG")
@flags.deploy_inputs
@flags.as_json
@on_terminal_for("deploy")
def explain(terminal: Terminal, source: str, **options: Any) -> None:
    """Show where each input and environment variable comes from.

    It also shows generated files, provider settings and the backend. It runs no engine, takes no
    lock and calls no cloud, so it cannot show what `run_cmd`, `sops_decrypt_file` or a resource
    would give. An output shows its recorded value. A missing value is shown as an error, but the
    exit code stays 0. Values are cut at 200 characters, except with --json.
    """
    from dunnage.cli.views.explanation import explanation_lines

    options["ask_template"] = terminal.asker(confirm=False)
    explanation = dunnage.explain(source, on_event=terminal.on_event, **options)
    terminal.result(explanation, lambda: explanation_lines(explanation))


@click.command()
@switch("--deployment", help="Print that of the file which `--config` takes.")
@on_terminal
def schema(terminal: Terminal, deployment: bool) -> None:
    """Print the definition's JSON Schema, for editors.

    It has the keys that the installed plugins add.
    """
    from dunnage.definition.json_schema import definition_schema, deployment_file_schema
    from dunnage.protocol.registry import block_models, described_blocks

    found = (
        deployment_file_schema()
        if deployment
        else definition_schema(described_blocks(block_models()))
    )
    terminal.bare(json.dumps(found, indent=2))


COMMANDS = (new, explain, schema)
