"""What a revision keeps of its changes and its failure. It holds no secret."""

from __future__ import annotations

from typing import Any

from dunnage.errors import Location, Problem
from dunnage.frozen import Frozen

CAUSES = "causes"
"""The fact that lists each `Cause` of a node's last apply or destroy, if that failed."""
VERSIONS = "deployed versions"
"""The fact that has the version of what a node has deployed, by a name such as `chart web`."""
GRAVEST_FIRST = (
    "unknown", "delete", "replace", "update", "create", "import", "move", "forget", "refresh",
    "push", "run",
)  # fmt: skip
"""The actions that change something, from the most destructive."""


class Cause(Frozen):
    """One error that made a run fail."""

    summary: str
    detail: str = ""
    remedy: str = ""
    node: str | None = None
    resource: str | None = None
    """The address of the planned change that the error names."""
    file: str | None = None
    line: int | None = None
    log: str | None = None
    """The path of the full log, on the machine that ran it."""

    def as_problem(self) -> Problem:
        location = Location(self.file, self.line) if self.file else None
        return Problem(
            self.summary, self.detail, self.remedy, location, node=self.node, log=self.log
        )


class ResourceChange(Frozen):
    node: str
    address: str
    action: str
    attributes: tuple[str, ...] = ()
    """The paths that an update changed, or that forced a replacement. Their values are not kept."""


class ValueChange(Frozen):
    """An input or a version that a revision changed."""

    name: str
    before: Any = None
    after: Any = None
    hidden: bool = False
    """The values are not kept: they are secret, or belong to a layer with a store of its own."""


class RevisionDetails(Frozen):
    causes: tuple[Cause, ...] = ()
    resources: tuple[ResourceChange, ...] = ()
    """The most destructive come first."""
    inputs: tuple[ValueChange, ...] = ()
    versions: tuple[ValueChange, ...] = ()
    """Of the package, its engines, its providers and its charts."""
    partial: tuple[str, ...] = ()
    """The nodes of which it applied only some resources."""
    omitted: int = 0
    """How many entries of these lists were left out, to bound the record's size."""
