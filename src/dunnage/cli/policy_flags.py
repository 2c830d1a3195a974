"""The flags that name an operator's policies."""

from __future__ import annotations

import click

from dunnage.cli.flag_types import switch, together

policy_data = click.option(
    "--policy-data",
    multiple=True,
    metavar="DIR",
    help="Give each --policy the JSON and YAML files here, as conftest's --data does. The default "
    "is those beside its rules.",
)
policies = together(
    click.option(
        "--policy",
        "policies",
        multiple=True,
        metavar="DIR",
        help="Refuse a plan that these Rego files deny. The deployment remembers them for later "
        "commands, in place of earlier ones. Repeat it for policies that share no rules.",
    ),
    policy_data,
    switch("--forget-policies", help="Go on without the policies that the deployment remembers."),
)
