"""What the page says of one deployment, gathered from the records."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import cast

from dunnage.deployment.suggested_commands import completed, fix_command
from dunnage.errors import DunnageError
from dunnage.packager.options import Options
from dunnage.state.drift import DriftCheck, Health
from dunnage.verbs.report.notices import (
    Notice,
    deployment_notices,
    node_notices,
    problem_notices,
    with_given_files,
)
from dunnage.verbs.report.verdicts import TONES, node_state
from dunnage.verbs.status import DeploymentStatus, NodeStatus, can_be_checked, drift_summary, status
from dunnage.web.graph import Drawing, Vertex, draw


@dataclass(frozen=True)
class Row:
    address: str
    type: str
    id: str | None
    health: Health | None
    drift: str | None
    """The state of its finding, or else what is known of its node."""

    @property
    def drifted(self) -> bool:
        return self.drift in ("changed", "missing", "extra")

    @property
    def unhealthy(self) -> bool:
        return bool(self.health and self.health.state != "ready")


@dataclass(frozen=True)
class DeploymentReport:
    deployment: DeploymentStatus
    fix_of_check: str = ""
    """The command that corrects what a drift check found, with that check's own selection."""

    @cached_property
    def notices(self) -> dict[str, list[Notice]]:
        """By node."""
        return {node.node: node_notices(node, self.deployment) for node in self.deployment.nodes}

    @property
    def problems(self) -> list[Notice]:
        found = problem_notices(self.deployment.problems, self.deployment.access)
        return found if self.deployment.is_readable else [replace(e, tone="bad") for e in found]

    @property
    def urgent(self) -> list[Notice]:
        """Its own notices, and then those of its nodes that call for action, the worst first."""
        own = [*self.problems, *deployment_notices(self.deployment)]
        found = (each for notices in self.notices.values() for each in notices)
        acute = (each for each in found if each.tone != "info")
        return [*own, *sorted(acute, key=lambda each: TONES.index(each.tone))]

    @cached_property
    def drawing(self) -> Drawing:
        def vertex(node: NodeStatus) -> Vertex:
            unchecked = not node.drift and can_be_checked(node.kind)
            return Vertex(node.node, node.kind, node.layer, node.needs, node_state(node), unchecked)

        return draw([vertex(each) for each in self.deployment.nodes])

    @cached_property
    def users(self) -> dict[str, list[str]]:
        """By node, those that take its outputs or name it."""
        users: dict[str, list[str]] = {}
        for node in self.deployment.nodes:
            for used in node.uses:
                users.setdefault(used, []).append(node.node)
        return users

    @property
    def fix_command(self) -> str:
        it = self.deployment
        command = self.fix_of_check or fix_command(it.name, it.managed, it.access)
        return completed(command, it.access)

    def rollback_command(self, revision: int) -> str:
        it = self.deployment
        return completed(f"dunnage rollback {it.name} {revision}", it.access)

    @cached_property
    def rows(self) -> dict[str, list[Row]]:
        """By node, with the troubled ones first."""
        return {
            node.node: sorted(_rows(node), key=lambda row: not (row.drifted or row.unhealthy))
            for node in self.deployment.nodes
        }

    @cached_property
    def totals(self) -> dict[str, int]:
        nodes = self.deployment.nodes
        drifts = [node.drift for node in nodes if node.drift]
        return {
            "components": len({node.component for node in nodes}),
            "resources": sum(len(node.resources) for node in nodes),
            "unhealthy": sum(row.unhealthy for rows in self.rows.values() for row in rows),
            "findings": sum(len(each.findings) for each in drifts),
            "unknown": sum(each.status == "unknown" for each in drifts),
        }


def report_of_check(check: DriftCheck, options: Options) -> DeploymentReport | None:
    """With this check's verdicts alone, so that an earlier one cannot pass for it."""
    unfiltered = {k: v for k, v in options.items() if k not in ("components", "layers", "pass_env")}
    try:
        recorded = status(check.deployment, **cast("Options", unfiltered))
    except DunnageError:
        if check.problems:
            return None
        raise
    found = {each.node: each for each in check.nodes}

    def as_checked(node: NodeStatus) -> NodeStatus:
        if not (drift := found.get(node.node)):
            return node.model_copy(update={"drift": None})
        seen = {"drift": drift, "failed_checks": drift.failed_checks, "stale": drift.stale}
        return node.model_copy(update=seen)

    nodes = tuple(map(as_checked, recorded.nodes))
    told = {each.summary for each in check.problems}
    problems = (*check.problems, *(e for e in recorded.problems if e.summary not in told))
    update = {"nodes": nodes, "drift": drift_summary(check, nodes), "problems": problems}
    shown = with_given_files(recorded.model_copy(update=update), check.access)
    return DeploymentReport(shown, check.fix_command)


def _rows(node: NodeStatus) -> Iterator[Row]:
    findings = {each.address: each for each in (node.drift.findings if node.drift else ())}
    verdict = node.drift.status if node.drift else None
    otherwise = "in-sync" if verdict == "drifted" else verdict
    for each in node.resources:
        finding = findings.pop(each.address, None)
        drift = finding.state if finding else otherwise
        yield Row(each.address, each.type, each.id, each.health, drift)
    yield from (Row(each.address, each.type, None, None, each.state) for each in findings.values())
