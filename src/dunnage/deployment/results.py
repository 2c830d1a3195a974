"""The plan over all components, and the result of executing it. Neither holds a secret."""

from __future__ import annotations

from typing import Any, Literal

from pydantic import computed_field

from dunnage.errors import DunnageError, Problem
from dunnage.frozen import Frozen
from dunnage.protocol.changes import AttributeChange, Change, NodePlan, count_actions
from dunnage.state.records import PackageId


class ProgramChange(Frozen):
    """An engine or a provider whose version differs from that of the last deploy."""

    name: str
    before: str
    after: str
    nodes: tuple[str, ...]


class Plan(Frozen):
    deployment: str
    package: PackageId
    destroy: bool = False
    late: bool = False
    """It is the plan of one node, made when the deploy reached it."""
    correction: bool = False
    """It puts back what has drifted."""
    cluster: str | None = None
    inputs: tuple[AttributeChange, ...] = ()
    """The variables and values that differ from those of the last deploy."""
    programs: tuple[ProgramChange, ...] = ()
    nodes: tuple[NodePlan, ...] = ()
    left_out: dict[str, str] = {}
    """Components that are not selected, each with the reason."""
    dropped: tuple[str, ...] = ()
    """Deployed, no longer in the package, and left alone without `--prune`."""
    policies: tuple[str, ...] = ()
    """The names of the policies that it was checked against."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def total(self) -> dict[str, int]:
        """Changes by action, and under `deferred` the nodes that cannot be planned yet."""
        total = count_actions(change for node in self.nodes for change in node.changes)
        deferred = sum(bool(node.deferred) for node in self.nodes)
        return total | ({"deferred": deferred} if deferred else {})

    @computed_field  # type: ignore[prop-decorator]
    @property
    def has_changes(self) -> bool:
        return bool(self.programs) or any(node.has_changes for node in self.nodes)


class NodeResult(Frozen):
    node: str
    status: Literal["applied", "unchanged", "removed", "failed", "interrupted", "not-run"]
    done: tuple[Change, ...] = ()
    not_done: tuple[Change, ...] = ()
    outputs: dict[str, Any] = {}
    """With sensitive ones masked."""
    problems: tuple[Problem, ...] = ()

    @property
    def ok(self) -> bool:
        return self.status in ("applied", "unchanged", "removed")

    @property
    def total(self) -> dict[str, int]:
        return count_actions(self.done)


class Result(Frozen):
    plan: Plan
    """As it was shown at the start."""
    nodes: tuple[NodeResult, ...]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def ok(self) -> bool:
        return all(node.ok for node in self.nodes)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def total(self) -> dict[str, int]:
        """The changes that were made, by action."""
        return count_actions(change for node in self.nodes for change in node.done)


class Incomplete(DunnageError):
    """A deploy or a removal began, and did not finish."""

    result: Result


class Denied(DunnageError):
    """A policy has refused a plan. Each problem names a rule, and what it denies."""

    plan: Plan
