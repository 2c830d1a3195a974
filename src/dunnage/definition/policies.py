"""A policy, as packages, records and saved plans hold it."""

from __future__ import annotations

from typing import Annotated, Literal

from pydantic import AfterValidator

from dunnage.frozen import Frozen


def _relative(path: str) -> str:
    if {"", ".", ".."} & set(path.replace("\\", "/").split("/")) or "\0" in path:
        raise ValueError("a policy's file must lie inside the policy")
    return path


Files = dict[Annotated[str, AfterValidator(_relative)], str]


class Policy(Frozen):
    """The text of Rego files that conftest loads together, and of their data files."""

    name: str
    """The path that it was read from."""
    files: Files
    data: tuple[Files, ...] = ()
    """The files of each directory that conftest gets as `--data`."""
    rego_version: Literal["v0", "v1"] = "v1"
    scope: str | None = None
    """For a package's policy, what the names of that package's parts start with. An operator's
    policy has None."""

    def covers(self, node: str) -> bool:
        return node.startswith(self.scope or "")
