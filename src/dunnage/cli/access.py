"""The flags of this command that a suggested command has to repeat."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import click

from dunnage.cli.identity_flag import GIVEN
from dunnage.deployment.suggested_commands import Access, access_from


def access_of(options: Mapping[str, Any]) -> Access:
    """`options` are the command's own, after its config files have filled them in."""
    context = click.get_current_context()
    return access_from(options, context.params.get("deployment_file"), context.meta.get(GIVEN, ()))
