"""What a drift check found, with no secret in it, and what `ignoreDrift` leaves out."""

from __future__ import annotations

import re
from collections.abc import Sequence
from datetime import datetime
from typing import Any, Literal

from pydantic import Field, ValidationInfo, computed_field, field_validator

from dunnage import formats
from dunnage.definition.blocks import IgnoredDrift
from dunnage.errors import Problem
from dunnage.frozen import Frozen

DriftStatus = Literal["in-sync", "stale", "drifted", "unknown"]
WORST_FIRST: tuple[DriftStatus, ...] = ("unknown", "drifted", "stale")
FAILED_CHECKS = "failed checks"
"""The fact that lists each `FailedCheck` of a node's last deploy."""


class Difference(Frozen):
    path: str
    wanted: Any = None
    found: Any = None
    sensitive: bool = False
    """`wanted` and `found` are masked."""
    manager: str | None = None
    """In Kubernetes, the field manager that set what was found."""


class Untracked(Frozen):
    """A resource that a killed engine began to create, and that its state does not list."""

    address: str
    type: str
    stage: Literal["started", "finished"]
    """One that was only started may or may not exist."""
    id: str | None = None
    import_command: str | None = None
    """For a shell, if the id is known."""
    replaces: bool = False
    """The state still has, at this address, the object that it was to replace."""
    disposable: bool = False
    """It stands for nothing real, so going on needs no permission."""
    note: str = ""
    """What is known of it, if nobody saw the engine start on it."""

    def describe(self) -> str:
        """What follows the address."""
        text = self.note or "was being created, and may exist"
        if self.stage == "finished":
            text = f"was created, with the id {self.id}" if self.id else "was created"
        if self.disposable:
            return f"{text}. It stands for nothing real, so nothing has to be done"
        if self.replaces:
            text += ". The state has the one it replaces, so `state rm` comes before an import"
        return text


class Finding(Frozen):
    address: str
    """As in the node's resources."""
    type: str
    state: Literal["changed", "missing", "extra"]
    differences: tuple[Difference, ...] = ()
    reason: str = ""


class Health(Frozen):
    state: Literal["ready", "progressing", "failed"]
    reason: str = ""


class FailedCheck(Frozen):
    """An assertion in the user's code that does not hold, such as a `check` block.

    It is no drift, since no deploy or fix is known to mend it.
    """

    address: str
    message: str = ""


class StaleInput(Frozen):
    """An output, variable or file that has changed since a node used it."""

    input: str
    reference: str
    deployment: str
    node: str
    """The producer, in that deployment."""
    file: str | None = None
    """In place of a producer, for a `type: file` variable."""
    state: Literal["changed", "gone", "unknown"]
    reason: str = ""
    """Why the producer's records cannot be read."""
    cure: str
    """A command. If the path of the consumer's package is not recorded, `PKG` stands for it."""

    def describe(self, *, managed: bool = False) -> str:
        """What follows the name of the input. The controller cures a `managed` deployment."""
        origin = self.file or f"{self.node} in {self.deployment}"
        source = f"{self.reference}, from {origin},"
        if self.state == "unknown":
            return f"may be stale: {source} cannot be read ({self.reason}). See `{self.cure}`."
        if managed:
            gone = "is gone. Give its Package a version that does without it."
            changed = "has changed. The controller deploys it again at its next run."
            return f"is stale: {source} {gone if self.state == 'gone' else changed}"
        if self.state == "gone":
            return f"is stale: {source} is gone. Do without it, and run `{self.cure}`."
        return f"is stale: {source} has changed. Run `{self.cure}`."


class NodeDrift(Frozen):
    node: str
    kind: str
    status: DriftStatus
    checked: datetime | None = None
    """When this verdict was reached. A saved check keeps older ones for the nodes it left out."""
    findings: tuple[Finding, ...] = ()
    stale: tuple[StaleInput, ...] = ()
    untracked: tuple[Untracked, ...] = ()
    health: dict[str, Health] = {}
    """By address, for the resources that have any."""
    failed_checks: tuple[FailedCheck, ...] = ()
    problems: tuple[Problem, ...] = ()
    """Why it could not be checked."""
    notes: tuple[str, ...] = ()
    """How the verdict was reached, where that is not the usual way."""


class DriftCheck(Frozen):
    format: int = formats.RECORD
    deployment: str
    checked: datetime
    nodes: tuple[NodeDrift, ...] = ()
    problems: tuple[Problem, ...] = ()
    """Why none of it could be checked, or what an unfinished run has left undone."""
    access: dict[str, str] = Field({}, exclude=True)
    """The flags that suggested commands need to reach the deployment."""
    is_managed: bool = Field(False, exclude=True)
    fix_command: str = Field("", exclude=True)

    @field_validator("nodes")
    @classmethod
    def _timed(cls, nodes: tuple[NodeDrift, ...], info: ValidationInfo) -> tuple[NodeDrift, ...]:
        """A verdict with no time of its own has that of this check."""
        time = {"checked": info.data.get("checked")}
        return tuple(each if each.checked else each.model_copy(update=time) for each in nodes)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def status(self) -> DriftStatus:
        found = {node.status for node in self.nodes}
        if self.problems or any(node.problems for node in self.nodes):
            return "unknown"
        return next((each for each in WORST_FIRST if each in found), "in-sync")


def ignores(rules: Sequence[IgnoredDrift], address: str, path: str | None = None) -> bool:
    """Whether a rule covers this field, or with no path, the whole resource."""
    return any(
        not rule.fields or (path is not None and any(_matches(f, path) for f in rule.fields))
        for rule in rules
        if _matches(rule.resource, address)
    )


def unless_ignored(finding: Finding, rules: Sequence[IgnoredDrift]) -> Finding | None:
    if ignores(rules, finding.address):
        return None
    kept = tuple(d for d in finding.differences if not ignores(rules, finding.address, d.path))
    if finding.differences and not kept and finding.state == "changed":
        return None
    return finding.model_copy(update={"differences": kept})


def _matches(pattern: str, path: str) -> bool:
    """Match a path or one above it. `*` stands for any text, and brackets are literal."""
    expression = ".*".join(map(re.escape, pattern.split("*")))
    return re.fullmatch(rf"{expression}([.\[].*)?", path, re.DOTALL) is not None
