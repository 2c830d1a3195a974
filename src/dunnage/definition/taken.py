"""What a node took from another's outputs, kept so that a later change can be noticed."""

from __future__ import annotations

from dunnage.frozen import Frozen


class Taken(Frozen):
    input: str = ""
    """Where the reference stands in its component, such as `inputs.region`."""
    reference: str
    deployment: str = ""
    """The producer's, if the reference is to `packages`."""
    node: str
    slot: str
    """The producer's, which a rename does not change."""
    path: tuple[str | int, ...]
    """The output's name, and the way into it."""
    digest: str
    """Of the value, which may be a secret."""
