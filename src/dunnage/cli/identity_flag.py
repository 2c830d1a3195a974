"""`--identity`, which offers its keys to every store and file that the command opens."""

from __future__ import annotations

import click

GIVEN = "dunnage.identities"
"""In the context's `meta`: the files that the flag or the deployment file named."""


def use_identities(context: click.Context, given: tuple[str, ...]) -> None:
    """Offer the keys in these files until the command ends."""
    if given and not context.resilient_parsing:
        from dunnage.secret_names import is_private_key
        from dunnage.state.encryption import identities

        if any(map(is_private_key, given)):
            raise click.BadParameter(f"name a file, or put the key in {identities.VARIABLE}")
        context.meta[GIVEN] = (*context.meta.get(GIVEN, ()), *given)
        context.with_resource(identities.using(given))


identity = click.option(
    "--identity",
    metavar="FILE",
    multiple=True,
    expose_value=False,
    callback=lambda context, _, given: use_identities(context, given),
    help="Open encrypted stores, plans and backups with this age identity or SSH key. "
    "DUNNAGE_IDENTITY adds more: paths joined as in PATH, or an identity's text. "
    "KMS needs only AWS credentials.",
)
