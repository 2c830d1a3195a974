"""Executing the approved plan of a deploy or a rollback."""

from __future__ import annotations

from typing import Any

from dunnage import disk
from dunnage.deployment.approval import Approval
from dunnage.deployment.checked_plans import plan_to_apply
from dunnage.deployment.consumers import check_no_users
from dunnage.deployment.deploy_records import deployment_record, node_record, store_source
from dunnage.deployment.destroy import Destroyer
from dunnage.deployment.execute import Executor, not_run, succeeded
from dunnage.deployment.graph import Node, is_within
from dunnage.deployment.handover import contested
from dunnage.deployment.history import begin_revision, end_revision
from dunnage.deployment.node_records import forget_node
from dunnage.deployment.plan import ExecutablePlan, plan_node
from dunnage.deployment.resolve import Resolved, Resolver
from dunnage.deployment.results import NodeResult, Result
from dunnage.deployment.revisions import rewrite_sources
from dunnage.deployment.steps import with_plan
from dunnage.deployment.stores.pivot import move_out_if_at_risk, place_records
from dunnage.errors import DunnageError, raise_errors
from dunnage.events import Note
from dunnage.process.stop import Stop
from dunnage.protocol.destroy_rule import needing_permission
from dunnage.protocol.kind import Stage
from dunnage.protocol.steps import Planned
from dunnage.state.records import Desired, NodeRecord, RevisionVerb


def execute_plan(
    resolver: Resolver,
    approval: Approval,
    *,
    verb: RevisionVerb = "deploy",
    saved: ExecutablePlan | None = None,
    made: ExecutablePlan | None = None,
) -> Result:
    """Plan, get approval and apply. `saved` is a plan from a file, and `made` one of this run."""
    session = resolver.session
    executable = plan_to_apply(resolver, verb, saved or made)
    if saved:  # a user may have come since
        check_no_users(session, [session.ledger.nodes[slot] for slot in saved.removals])
    approval.of_plan(executable.plan)
    store_source(resolver)
    left_out = {name for name, planned in executable.nodes.items() if planned.left_out}
    running = (node for node in resolver.nodes.values() if node.name not in left_out)
    record, origin, flags = (
        deployment_record(resolver, running),
        resolver.package.origin,
        resolver.aim.flags(),
    )
    begin_revision(session, record, verb, resolver.source, origin=origin, arguments=flags)
    if resolver.ephemeral.has_any:  # an earlier deploy may have stored what is ephemeral now
        rewrite_sources(session.ledger, lambda each: resolver.ephemeral.request(each, learn=False))
    move_out_if_at_risk(session, executable.nodes)
    applier = _Applier(resolver, executable, approval, saved=bool(saved))
    results = applier.apply_all()
    results = [each for each in results if each.node not in left_out or not each.ok]
    # What is dropped goes last, once nothing uses it any more.
    if all(each.ok for each in results):
        for outlived in resolver.outlived:
            forget_node(session.ledger, session.workspaces, outlived.slot)
        # A deferred node may have turned out to be a dropped one renamed.
        taken = {node.slot for node in resolver.nodes.values()}
        spared = resolver.surveys.not_to_prune(applier.unrecorded) if executable.removals else {}
        removals = {
            slot: each
            for slot, each in executable.removals.items()
            if slot not in taken and each.plan.node not in spared
        }
        results += Destroyer(
            session, executable.model_copy(update={"removals": removals})
        ).destroy_all()
    else:
        results += map(not_run, executable.removals.values())
    try:
        result = end_revision(session, executable.plan, results)
    finally:
        place_records(session)
    session.pins.free_unused(session.ledger)
    return result


class _Applier(Executor):
    """Applies the selected nodes, each with its plan unless what it reads has changed since."""

    def __init__(
        self, resolver: Resolver, executable: ExecutablePlan, approval: Approval, *, saved: bool
    ) -> None:
        super().__init__(resolver.session, executable.plan, approval)
        self._resolver, self._executable, self._saved = resolver, executable, saved
        self._early: dict[str, NodeResult] = {}
        self.unrecorded: set[str] = set()
        """The nodes that were left out, and have never been deployed."""
        self._background = {
            name: Stop(self.session.stop)
            for name, node in resolver.nodes.items()
            if node.part.background
        }

    def apply_all(self) -> list[NodeResult]:
        resolver, plans = self._resolver, self._executable.nodes
        early = [
            name
            for name, node in resolver.nodes.items()
            if node.part.stage == Stage.PREFLIGHT and not plans[name].plan.deferred
        ]
        self._early = {
            each.node: each for each in self.run(dict.fromkeys(early, ()), plans, self._background)
        }
        if not all(each.ok for each in self._early.values()):
            return [self._early.get(name) or not_run(plans[name]) for name in resolver.needs]
        return self.run(resolver.needs, plans, self._background)

    def on_failure(self, name: str) -> None:
        for other, stop in self._background.items():
            if is_within(name, self._resolver.nodes[other].owner) and not stop.requested:
                stop.request()
        super().on_failure(name)

    def execute_node(self, name: str, /) -> NodeResult:
        resolver = self._resolver
        if name in self._early:
            return self._early[name]
        node = resolver.surveys.ask(name, order_is_fixed=True)
        resolved = resolver.resolve(node)
        if resolved.waiting:
            raise DunnageError(resolved.waiting[0])
        planned = self._plan_to_apply(node, resolved)
        node = resolver.nodes[name]  # planning may have found that it was renamed
        if planned.left_out:
            return self._leave_out(node, resolved.desired, planned)
        record = self._record(node, resolved.desired, planned.facts)
        update = {"targets": planned.plan.targets, "provides": planned.provides or record.provides}
        record = record.model_copy(update=update)
        if node.previous and _is_up_to_date(node.previous, resolved.desired, planned):
            record = record.model_copy(update={"status": "deployed", "outputs": planned.outputs})
            if node.previous != record.model_copy(update={"updated": node.previous.updated}):
                self.ledger.save_node(record)
            self.handlers.arm(record)
            result = succeeded(planned, record)
        else:
            stop = self._background.get(name, self.session.stop)
            stop.check()
            self._record_anchored(node)
            step = resolver.step("apply", node, resolved, previous=record)
            result = self.change(step, planned, record, stop)
        if result.ok:
            if planned.plan.changes and node.part.stage != Stage.PREFLIGHT:
                self.disturbed.add(name)
            resolver.applied(record := self.ledger.nodes[node.slot])
            resolver.destinations.applied(node, record)
        return result

    def _leave_out(self, node: Node, desired: Desired, planned: Planned) -> NodeResult:
        """Record the new code of a node that does not run, since that decides about its removal."""
        if not self._executable.nodes[node.name].left_out:
            self.session.emit(Note(text=f"left out: {planned.left_out}", node=node.name))
        if not (previous := node.previous):
            self.unrecorded.add(node.name)
            disk.remove_tree(self.session.workspaces / node.slot)  # no removal would
        else:
            kept = {
                "status": previous.status,
                "targets": previous.targets,
                "partial": previous.partial,
            }
            record = self._record(node, desired, {}).model_copy(update=kept)
            if previous != record.model_copy(update={"updated": previous.updated}):
                with self.writing:
                    self.ledger.save_node(record)
        self._resolver.outputs.applied(node.name, planned.outputs)
        return NodeResult(node=node.name, status="unchanged")

    def _record_anchored(self, begun: Node) -> None:
        if begun.part.stage == Stage.PREFLIGHT:
            return
        ledger = self.ledger
        with self.writing:
            for node in self._resolver.graph.own[begun.owner]:
                if node.part.anchored and node is not begun and node.slot not in ledger.nodes:
                    record = self._record(node, self._resolver.resolve(node).desired, {})
                    ledger.save_node(record.model_copy(update={"status": "pending"}))

    def _plan_to_apply(self, node: Node, resolved: Resolved) -> Planned:
        shown = self._executable.nodes[node.name]
        same_inputs = self._executable.fingerprints.get(node.name) == resolved.desired.fingerprint()
        world_changed = shown.reads_world and node.name in self.disturbed
        is_idle = node.previous and _is_up_to_date(node.previous, resolved.desired, shown)
        holds = same_inputs and not world_changed and (is_idle or not shown.provisional)
        if shown.left_out or (holds and not shown.plan.deferred):
            return shown
        fresh = plan_node(self._resolver, node, resolved, its_turn=True, passes=shown.passes)
        raise_errors(contested(self._resolver, node.name, fresh, self._executable.nodes))
        if fresh.left_out:
            return fresh
        if fresh.plan.deferred:
            raise DunnageError(f"it still cannot be planned: {fresh.plan.deferred}")
        self.session.gate.check_again(fresh)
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
            fresh = with_plan(fresh, notes=(*fresh.plan.notes, f"Planned again: {why}."))
        self.approve_late(fresh, shown.plan.changes)
        return fresh

    def _record(self, node: Node, desired: Desired, facts: dict[str, Any]) -> NodeRecord:
        return node_record(self._resolver, node, desired, facts, self.unrecorded)


def _is_up_to_date(previous: NodeRecord, desired: Desired, planned: Planned) -> bool:
    """Whether the apply can be skipped. New code is applied even with no changes, for its state."""
    return (
        previous.status == "deployed"
        and not previous.partial
        and not (planned.plan.changes or planned.plan.outputs or planned.plan.untracked)
        and previous.desired.fingerprint() == desired.fingerprint()
        and previous.facts == previous.facts | planned.facts
    )
