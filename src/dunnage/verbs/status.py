"""`status`: what the records say about a deployment. It starts no engine and takes no lock."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING, Any, Unpack

from pydantic import Field

from dunnage.crd.summary import Managed, standing_of
from dunnage.definition.selection import check_layers, matching_parts
from dunnage.deployment.clusters.select import cluster_of, describe
from dunnage.deployment.settings import RunSettings
from dunnage.deployment.staleness import Producers
from dunnage.deployment.stores.locate import find_store
from dunnage.deployment.stores.managed import listed_in
from dunnage.deployment.stores.read import open_ledger, open_other
from dunnage.deployment.suggested_commands import access_to, access_to_store
from dunnage.deployment.unfinished import unfinished_work
from dunnage.errors import DunnageError, Problem
from dunnage.frozen import Frozen
from dunnage.packager.options import Options, explaining_os_errors
from dunnage.state.drift import (
    FAILED_CHECKS,
    WORST_FIRST,
    DriftCheck,
    DriftStatus,
    FailedCheck,
    Health,
    NodeDrift,
    StaleInput,
)
from dunnage.state.foreign import is_foreign
from dunnage.state.ledger import Ledger
from dunnage.state.placement.replica import compare_copies
from dunnage.state.records import NodeRecord, PackageId, Resource, Revision, masked
from dunnage.state.revision_details import CAUSES, Cause
from dunnage.state.sources import kept_sources
from dunnage.state.stores.base import Store

if TYPE_CHECKING:
    from dunnage.crd.package import PackageResource

_DOING = {"deploy": "deploying", "rollback": "deploying", "fix": "fixing", "remove": "removing"}
_WORST_FIRST = ("failed", "progressing", "ready")


class NodeStatus(Frozen):
    node: str
    component: str
    kind: str
    layer: str
    status: str
    updated: datetime | None = None
    package: PackageId
    """The one that last applied this node."""
    dropped: bool = False
    """The deployment's latest package no longer has it."""
    needs: tuple[str, ...] = ()
    uses: tuple[str, ...] = ()
    """Those of them whose outputs it takes, or that it names."""
    partial: tuple[str, ...] = ()
    """Why its code is only partly applied: `--target ADDRESS`, `--refresh-only`, `exec`."""
    causes: tuple[Cause, ...] = ()
    """Why its last apply or destroy failed."""
    release: str | None = None
    """`NAMESPACE/NAME`, for a Helm release."""
    health: Health | None = None
    """That of its worst resource."""
    drift: NodeDrift | None = None
    """From the last check, unless the node has been applied since."""
    stale: tuple[StaleInput, ...] = ()
    """The outputs that it took, and that have changed since."""
    failed_checks: tuple[FailedCheck, ...] = ()
    """From the last drift check, or else from the last deploy."""
    resources: tuple[Resource, ...] = ()
    outputs: dict[str, Any] = {}


class DriftSummary(Frozen):
    checked: datetime
    status: DriftStatus
    findings: int
    unchecked: int = 0
    """Nodes that were there to be checked, and that the check left out."""
    checked_earlier: int = 0
    """Nodes that the last check left out, and that have the verdict of an earlier one."""
    oldest: datetime | None = None
    """The time of the oldest such verdict."""
    applied_since: int = 0
    """Nodes that have no verdict, because they were applied after the check."""


class HistoryEntry(Revision):
    restorable: bool = False
    """`rollback` can go back to it."""
    stopped: bool = Field(False, exclude=True)
    """It was refused or could not be planned, and so changed nothing."""


class DeploymentStatus(Frozen):
    name: str
    package: PackageId
    status: str
    """`deployed`, `deploying`, `fixing`, `removing`, `failed` or `interrupted`.

    A managed one that has no records yet is `not-deployed`. In a list, one may be `moving` between
    stores or `unreadable`, and has no nodes then.
    """
    deployed_by: str = "dunnage"
    """Or `zarf`, if the cluster has the only record of its last deploy."""
    cluster: str | None = None
    locked_by: str | None = None
    store: str | None = None
    layer_stores: dict[str, str] = {}
    outside_copy: str | None = None
    """Where this machine also keeps what made the cluster."""
    problems: tuple[Problem, ...] = ()
    """Its cluster is away, copies of its state disagree, or it cannot be read."""
    last: Revision | None = None
    drift: DriftSummary | None = None
    nodes: tuple[NodeStatus, ...] = ()
    not_deployed: tuple[str, ...] = ()
    managed: Managed | None = None
    """Its Package, if the controller keeps it."""
    refusal: Revision | None = None
    """The latest run, if it was refused or could not be planned, and so changed nothing."""
    revisions: tuple[HistoryEntry, ...] = Field((), exclude=True)
    access: dict[str, str] = Field({}, exclude=True)
    """The flags that suggested commands need to reach it."""

    @property
    def is_readable(self) -> bool:
        return self.status not in ("moving", "unreadable")

    def only(
        self, *, components: Sequence[str] = (), layers: Sequence[str] = (), troubled: bool = False
    ) -> DeploymentStatus:
        """A copy with only the matching nodes. `troubled` means failed, drifted or unhealthy."""
        wanted = matching_parts(components, {node.node for node in self.nodes})
        check_layers(layers, {node.layer for node in self.nodes})
        nodes = tuple(
            node
            for node in self.nodes
            if node.node in wanted
            and (not layers or node.layer in layers)
            and (not troubled or is_troubled(node))
        )
        return self.model_copy(update={"nodes": nodes})


def is_troubled(node: NodeStatus) -> bool:
    unhealthy = node.failed_checks or (node.health and node.health.state != "ready")
    drifted = node.drift and node.drift.status != "in-sync"
    return bool(node.status != "deployed" or unhealthy or drifted or node.stale or node.partial)


@explaining_os_errors()
def status(name: str, *, ambient: bool = True, **options: Unpack[Options]) -> DeploymentStatus:
    settings = RunSettings.of(options)
    while True:  # again, if it is removed between the two calls
        try:
            ledger = open_ledger(name, settings, ambient=ambient)
        except DunnageError:
            with suppress(DunnageError):
                store = find_store(name, settings, existing=False, ambient=ambient)
                if packages := listed_in(store, name):
                    return without_records(store, packages[0].read())
            raise
        if found := status_of(ledger, settings):
            return found


def with_real_result(revision: Revision, holder: str | None) -> Revision:
    abandoned = revision.result == "running" and not holder
    return revision.model_copy(update={"result": "interrupted"}) if abandoned else revision


def history_of(ledger: Ledger, holder: str | None) -> list[HistoryEntry]:
    if (record := ledger.record) is None:
        return []
    kept = kept_sources(ledger)
    return [
        HistoryEntry(
            **dict(with_real_result(each, holder)),
            restorable=each.source in kept,
            stopped=record.was_stopped(each),
        )
        for each in record.all_runs
    ]


def managed_as(store: Store, name: str) -> Managed | None:
    return next((standing_of(each.read()) for each in listed_in(store, name)), None)


def status_of(ledger: Ledger, settings: RunSettings) -> DeploymentStatus | None:
    name, holder = ledger.name, ledger.store.holder(ledger.name)
    if not holder and ledger.history and ledger.history[-1].result == "running":
        ledger.reread(ledger.store)  # it may have ended since its records were read
    if (record := ledger.record) is None:
        return None
    last = with_real_result(record.history[-1], holder) if record.history else None
    check, records = ledger.last_drift(), ledger.in_order()
    drifts = {each.node: each for each in (check.nodes if check else ())}
    nodes = tuple(_node_status(each, ledger, drifts.get(each.name), holder) for each in records)
    producers = Producers(ledger, partial(open_other, ledger, settings))
    nodes = tuple(
        _with_stale(node, producers.stale_inputs(each))
        for node, each in zip(nodes, records, strict=True)
    )
    troubles = [node.status for node in nodes if node.status in ("failed", "interrupted")]
    if last and last.result != "succeeded":
        state = _DOING[last.verb] if last.result == "running" else last.result
    else:
        state = troubles[0] if troubles else "deployed"
    present = {node.component for node in nodes}
    cluster = next(filter(None, map(cluster_of, records)), None)
    problems, managed = [*ledger.notes, *(() if holder else compare_copies(ledger))], None
    unfinished = () if holder else unfinished_work(record)
    problems += (replace(each, severity="warning") for each in unfinished if state == "deployed")
    if unfinished and state == "deployed":  # a later run finished only some other part
        stopped = (with_real_result(each, None).result for each in reversed(record.history))
        state = next((each for each in stopped if each != "succeeded"), "failed")
    try:
        managed = managed_as(ledger.store, name)
    except DunnageError as error:  # its records still say what is deployed
        problems += (replace(each, severity="warning") for each in error.problems)
    owes_fix, runs = any(each.fix_owes for each in records), record.all_runs
    return DeploymentStatus(
        name=name,
        package=record.package,
        status=state,
        deployed_by="zarf" if records and all(is_foreign(e.source) for e in records) else "dunnage",
        cluster=cluster and describe(cluster),
        locked_by=holder,
        store=ledger.store.label,
        layer_stores={r.layer: r.kept_in.partition("?")[0] for r in records if r.kept_in},
        outside_copy=ledger.outside and ledger.outside.label,
        problems=tuple(problems),
        last=last,
        drift=check and drift_summary(check, nodes, whole=not unfinished, owes_fix=owes_fix),
        nodes=nodes,
        not_deployed=tuple(each for each in record.components if each not in present),
        managed=managed,
        refusal=runs[-1] if runs and record.was_stopped(runs[-1]) else None,
        revisions=tuple(history_of(ledger, holder)),
        access=access_to(ledger),
    )


def without_records(store: Store, package: PackageResource) -> DeploymentStatus:
    """The status of a Package whose records do not exist yet, or may not be read."""
    applied = package.status.applied
    name = package.spec.source.url.partition("@")[0].rpartition("/")[2].partition(":")[0]
    return DeploymentStatus(
        name=package.metadata.name,
        package=PackageId(name=name, version=applied.version if applied else "", digest=""),
        status="deployed" if applied else "not-deployed",
        deployed_by="the controller",
        store=store.label,
        managed=standing_of(package),
        access=access_to_store(store, {}),
    )


def drift_summary(
    check: DriftCheck, nodes: Sequence[NodeStatus], *, whole: bool = True, owes_fix: bool = False
) -> DriftSummary:
    """The last check, and what the records have shown since."""
    found: set[DriftStatus] = {check.status}
    found.update("unknown" if e.state == "unknown" else "stale" for n in nodes for e in n.stale)
    if not whole:
        found.add("unknown")
    if owes_fix:
        found.add("drifted")
    left_out = [each for each in nodes if not each.drift and can_be_checked(each.kind)]
    # Times are in whole seconds, so a node applied in the check's own second may precede it.
    applied_since = sum(bool(each.updated and each.updated > check.checked) for each in left_out)
    unchecked = len(left_out) - applied_since
    earlier = [e.checked for e in check.nodes if e.checked and e.checked < check.checked]
    otherwise: DriftStatus = "unknown" if unchecked else "in-sync"
    return DriftSummary(
        checked=check.checked,
        status=next((each for each in WORST_FIRST if each in found), otherwise),
        findings=sum(len(each.findings) for each in check.nodes),
        unchecked=unchecked,
        checked_earlier=len(earlier),
        oldest=min(earlier, default=None),
        applied_since=applied_since,
    )


def _with_stale(node: NodeStatus, stale: tuple[StaleInput, ...]) -> NodeStatus:
    drift = node.drift
    if stale and drift and drift.status == "in-sync":
        verdict = "unknown" if any(each.state == "unknown" for each in stale) else "stale"
        drift = drift.model_copy(update={"status": verdict, "stale": stale})
    return node.model_copy(update={"stale": stale, "drift": drift})


def can_be_checked(kind: str) -> bool:
    """A plugin's kind is taken to be, since the plugin need not be installed here."""
    from dunnage.protocol.registry import built_in_has, kind_named

    return not built_in_has(kind, object) or kind_named(kind).observes


def _causes(record: NodeRecord, ledger: Ledger) -> tuple[Cause, ...]:
    if record.status not in ("failed", "interrupted"):
        return ()
    with suppress(DunnageError):  # a summary has none, and its layer's store may be forbidden
        [record] = ledger.load_records([record])
    return tuple(map(Cause.model_validate, record.facts.get(CAUSES, ())))


def _node_status(
    record: NodeRecord, ledger: Ledger, drift: NodeDrift | None, holder: str | None
) -> NodeStatus:
    assert ledger.record is not None
    abandoned = record.status in ("applying", "removing") and not holder
    seen = drift.health if drift else {}
    resources = tuple(
        each.model_copy(update={"health": seen[each.address]}) if each.address in seen else each
        for each in record.resources
    )
    healths = [each.health for each in resources if each.health]
    releases = [
        f"{c['namespace']}/{c['chartName']}" for c in record.facts.get("installedCharts", ())
    ]
    checks = tuple(map(FailedCheck.model_validate, record.facts.get(FAILED_CHECKS, ())))
    return NodeStatus(
        node=record.name,
        component=record.component,
        kind=record.kind,
        layer=record.layer,
        status="interrupted" if abandoned else record.status,
        updated=record.updated,
        package=record.package,
        dropped=record.component not in ledger.record.components,
        needs=tuple(ledger.nodes[slot].name for slot in record.needs if slot in ledger.nodes),
        uses=tuple(ledger.nodes[slot].name for slot in record.uses if slot in ledger.nodes),
        partial=record.partial,
        causes=_causes(record, ledger),
        release=releases[0] if releases else None,
        health=min(healths, key=lambda each: _WORST_FIRST.index(each.state), default=None),
        drift=drift and drift.model_copy(update={"health": {}}),
        failed_checks=drift.failed_checks if drift and not drift.problems else checks,
        resources=resources,
        outputs=masked(record.outputs),
    )
