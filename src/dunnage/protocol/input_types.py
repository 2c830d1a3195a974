"""The types that a part's own code declares for its inputs."""

from __future__ import annotations

from collections.abc import Sequence

from dunnage.protocol.kind import Part

_WITH_ROOT_MODULES = ("terraform", "terragrunt")


def declared_inputs(kind: str, part: Part) -> dict[str, str]:
    """Each input's type constraint, such as `map(string)`."""
    variables = part.packed.data.get("variables", {}) if kind in _WITH_ROOT_MODULES else {}
    return {name: each.get("type", "any") for name, each in variables.items()}


def type_within(constraint: str, path: Sequence[str | int]) -> set[str]:
    """The JSON Schema type of one part of an input, if the constraint gives it one."""
    from dunnage.hcl.types import type_at

    return {found} if (found := type_at(constraint, path)) else set()
