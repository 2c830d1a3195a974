"""Carrying out an approved plan, node by node."""

from __future__ import annotations

import threading
from collections.abc import Collection, Mapping
from typing import Any

from dunnage.deployment.approval import Approval
from dunnage.deployment.execute import (
    FailureHandlers,
    carry_out,
    failed_result,
    failure_status,
    not_run,
)
from dunnage.deployment.graph import Node, is_within
from dunnage.deployment.plan import ExecutablePlan, plan_node
from dunnage.deployment.resolve import Resolved, Resolver
from dunnage.deployment.results import NodeResult, Plan
from dunnage.deployment.session import now
from dunnage.errors import DunnageError
from dunnage.process.stop import Stop
from dunnage.protocol.destroy_rule import needing_permission
from dunnage.protocol.kind import Stage
from dunnage.protocol.steps import Planned
from dunnage.state.records import Desired, NodeRecord, masked


class Applier:
    def __init__(
        self, resolver: Resolver, proposal: ExecutablePlan, approval: Approval, *, saved: bool
    ) -> None:
        self._resolver, self._session = resolver, resolver.session
        self._proposal, self._approval, self._saved = proposal, approval, saved
        self._disturbed: set[str] = set()
        """Nodes that changed something, or that come after one that did."""
        self._early: dict[str, NodeResult] = {}
        self._handlers = FailureHandlers(self._session, "failed-apply")
        self._anchoring = threading.Lock()
        self._background = {
            name: Stop(self._session.stop)
            for name, node in resolver.nodes.items()
            if node.part.background
        }

    def apply_all(self) -> list[NodeResult]:
        resolver, plans = self._resolver, self._proposal.nodes
        early = [
            name
            for name, node in resolver.nodes.items()
            if node.part.stage == Stage.PREFLIGHT and not plans[name].plan.deferred
        ]
        self._early = {each.node: each for each in self._run(dict.fromkeys(early, ()))}
        if not all(each.ok for each in self._early.values()):
            return [self._early.get(name) or not_run(plans[name]) for name in resolver.graph]
        return self._run(resolver.graph)

    def _run(self, graph: Mapping[str, Collection[str]]) -> list[NodeResult]:
        return carry_out(
            self._session,
            graph,
            self._proposal.nodes,
            self._apply,
            on_failure=self._on_failure,
            background=self._background,
        )

    def _on_failure(self, failed: str) -> None:
        for name, stop in self._background.items():
            if is_within(failed, self._resolver.nodes[name].owner) and not stop.requested:
                stop.request()
        self._handlers.run_for(failed)

    def _apply(self, name: str) -> NodeResult:
        resolver, session = self._resolver, self._session
        node = resolver.nodes[name]
        if self._disturbed.intersection(resolver.graph[name]):
            self._disturbed.add(name)
        if name in self._early:
            return self._early[name]
        resolved = resolver.resolve(node)
        if resolved.waiting:
            raise DunnageError(resolved.waiting[0])
        planned = self._plan_to_apply(node, resolved)
        record = self._record(node, resolved.desired, planned.facts)
        record = record.model_copy(update={"targets": planned.plan.targets})
        if planned.provides:
            record = record.model_copy(update={"provides": planned.provides})
        if node.previous and _is_settled(node.previous, resolved.desired, planned):
            record = record.model_copy(update={"status": "deployed", "outputs": planned.outputs})
            if node.previous != record.model_copy(update={"updated": node.previous.updated}):
                session.ledger.save_node(record)
            self._handlers.arm(record)
            return self._succeeded(node, planned)

        # Recorded first: from here on, only this version's code can remove what may exist.
        stop = self._background.get(name, session.stop)
        stop.check()
        self._anchor(node)
        session.ledger.save_node(record)
        self._handlers.arm(record)
        allow_destroy = self._approval.allow_destroy
        fields = {"planned": planned, "previous": record, "allow_destroy": allow_destroy}
        result = session.run(resolver.step("apply", node, resolved, **fields), stop)
        if result.problems:
            session.record_outcome(record, result.applied, status=failure_status(result))
            called_off = stop.requested and not session.stop.requested
            return not_run(planned) if called_off else failed_result(planned, result)
        session.record_outcome(record, result.applied, status="deployed", inherited=())
        if planned.plan.changes and node.part.stage != Stage.PREFLIGHT:
            self._disturbed.add(name)
        return self._succeeded(node, planned)

    def _succeeded(self, node: Node, planned: Planned) -> NodeResult:
        record = self._session.ledger.nodes[node.slot]
        self._resolver.outputs.applied(node.name, record.outputs)
        self._resolver.scopes.applied(record)
        self._resolver.destinations.applied(node, record)
        return NodeResult(
            node=node.name,
            status="applied" if planned.plan.has_changes else "unchanged",
            done=planned.plan.changes,
            outputs=masked(record.outputs),
        )

    def _anchor(self, begun: Node) -> None:
        if begun.part.stage == Stage.PREFLIGHT:
            return
        ledger = self._session.ledger
        with self._anchoring:
            for node in self._resolver.layout.own[begun.owner]:
                if node.part.anchored and node is not begun and node.slot not in ledger.nodes:
                    record = self._record(node, self._resolver.resolve(node).desired, {})
                    ledger.save_node(record.model_copy(update={"status": "pending"}))

    def _plan_to_apply(self, node: Node, resolved: Resolved) -> Planned:
        shown = self._proposal.nodes[node.name]
        same_inputs = self._proposal.fingerprints.get(node.name) == resolved.desired.fingerprint()
        world_changed = shown.reads_world and node.name in self._disturbed
        if not shown.plan.deferred and same_inputs and not world_changed:
            return shown
        fresh = plan_node(self._resolver, node, resolved, its_turn=True)
        if fresh.plan.deferred:
            raise DunnageError(f"it still cannot be planned: {fresh.plan.deferred}")
        destroys = needing_permission(fresh.plan.changes, shown.plan.changes)
        if not shown.plan.deferred:
            if fresh.effect == shown.effect and not destroys:
                return fresh
            why = "what it reads has changed since the plan was made"
            if self._saved:
                raise DunnageError(
                    f"the saved plan no longer fits: {why}",
                    remedy="Plan again. The components before it are applied already.",
                )
            notes = (*fresh.plan.notes, f"Planned again: {why}.")
            fresh = fresh.model_copy(
                update={"plan": fresh.plan.model_copy(update={"notes": notes})}
            )
        if fresh.plan.changes or fresh.plan.outputs or fresh.plan.untracked:
            name, package = self._session.name, self._resolver.id
            late = Plan(deployment=name, package=package, late=True, nodes=(fresh.plan,))
            self._session.scheduler.in_turn(lambda: self._approval.of_late(late, destroys))
        return fresh

    def _record(self, node: Node, desired: Desired, facts: dict[str, Any]) -> NodeRecord:
        resolver, layout, previous = self._resolver, self._resolver.layout, node.previous
        return NodeRecord(
            name=node.name,
            slot=node.slot,
            component=node.name.partition("/")[0],
            owner=node.owner,
            kind=node.kind,
            plugin=node.member.package.manifest.plugins.get(node.kind),
            layer=node.layer,
            position=node.position,
            needs=tuple(layout.nodes[name].slot for name in self._recorded_needs(node.name)),
            uses=tuple(each.slot for each in layout.used_by(node)),
            status="applying",
            updated=now(),
            package=resolver.id,
            source=resolver.source,
            desired=desired,
            inherited=resolver.programs.inherited(node, desired),
            outputs=previous.outputs if previous else {},
            resources=previous.resources if previous else (),
            variables=previous.variables if previous else {},
            values=previous.values if previous else {},
            shared=self._session.ledger.shares.get(node.slot, ()),
            fleeting=node.part.fleeting,
            handles_failure=node.part.handles_failure,
            in_cluster=node.part.needs_cluster,
            provides=previous.provides if previous else None,
            facts=(previous.facts if previous else {}) | facts,
        )

    def _recorded_needs(self, name: str) -> list[str]:
        """An anchored node is recorded before those it follows, some of which may never be."""
        node = self._resolver.nodes[name]
        needs = self._resolver.order[name]
        if node.part.anchored:
            earlier = self._resolver.layout.below(node.member, node.component)
            needs = [*needs, *(each.name for each in earlier if each.position < node.position)]
        return list(dict.fromkeys(needs))


def _is_settled(previous: NodeRecord, desired: Desired, planned: Planned) -> bool:
    """New code is applied even with no changes, since state also records how things depend."""
    return (
        previous.status == "deployed"
        and not (planned.plan.changes or planned.plan.outputs or planned.plan.untracked)
        and previous.desired.fingerprint() == desired.fingerprint()
        and previous.facts == previous.facts | planned.facts
    )
