"""What the page says of one deployment, gathered from the records."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from dunnage.errors import DunnageError, Problem
from dunnage.packager.options import Options
from dunnage.state.drift import DriftCheck, Health
from dunnage.verbs.history import history
from dunnage.verbs.status import DeploymentStatus, DriftSummary, HistoryEntry, NodeStatus, status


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
    history: list[HistoryEntry]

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


def report_of(deployment: DeploymentStatus, options: Options) -> DeploymentReport:
    ours = deployment.deployed_by == "dunnage" and deployment.is_readable
    if ours and deployment.managed:
        with suppress(DunnageError):  # another namespace may have one of the same name
            where = _where({**options, "store": deployment.store})
            return DeploymentReport(deployment, history(deployment.name, **where))
    return DeploymentReport(deployment, history(deployment.name, **_where(options)) if ours else [])


def report_of_check(check: DriftCheck, options: Options) -> DeploymentReport | None:
    """With this check's verdicts alone, so that an earlier one cannot pass for it."""
    try:
        recorded = status(check.deployment, **_where(options))
    except DunnageError:
        if check.problems:
            return None
        raise
    found = {each.node: each for each in check.nodes}
    nodes = tuple(n.model_copy(update={"drift": found.get(n.node)}) for n in recorded.nodes)
    nodes = tuple(
        n.model_copy(update={"failed_checks": n.drift.failed_checks if n.drift else ()})
        for n in nodes
    )
    findings = sum(len(each.findings) for each in check.nodes)
    summary = DriftSummary(checked=check.checked, status=check.status, findings=findings)
    return report_of(recorded.model_copy(update={"nodes": nodes, "drift": summary}), options)


def _where(options: Options) -> Options:
    return Options(
        store=options.get("store"),
        kubeconfig=options.get("kubeconfig"),
        context=options.get("context"),
    )


def problems_of_check(check: DriftCheck) -> tuple[Problem, ...]:
    if not check.problems:
        return ()
    return DunnageError.of(check.problems).about(node=check.deployment).problems


def _rows(node: NodeStatus) -> Iterator[Row]:
    findings = {each.address: each for each in (node.drift.findings if node.drift else ())}
    verdict = node.drift.status if node.drift else None
    otherwise = "in-sync" if verdict in ("drifted", "stale") else verdict
    for each in node.resources:
        finding = findings.pop(each.address, None)
        drift = finding.state if finding else otherwise
        yield Row(each.address, each.type, each.id, each.health, drift)
    yield from (Row(each.address, each.type, None, None, each.state) for each in findings.values())
