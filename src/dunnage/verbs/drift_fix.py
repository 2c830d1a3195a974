"""`drift --fix`: putting back what drifted, and redeploying what uses the outputs that change."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from graphlib import TopologicalSorter
from typing import Unpack

from dunnage.deployment.approval import Approval, Approve, Show
from dunnage.deployment.execute import (
    FailureHandlers,
    carry_out,
    conclude,
    failed_result,
    failure_status,
)
from dunnage.deployment.graph import is_within
from dunnage.deployment.open import open_session
from dunnage.deployment.plan import ExecutablePlan, bring_up_to_date, gather
from dunnage.deployment.resolve import Resolver
from dunnage.deployment.results import NodeResult, Plan, Result
from dunnage.deployment.revisions import recall
from dunnage.deployment.session import Session
from dunnage.errors import DunnageError
from dunnage.frozen import Frozen
from dunnage.packager.options import Options, explaining_os_errors, within_layers
from dunnage.protocol.changes import Change, NodePlan
from dunnage.protocol.destroy_rule import needing_permission
from dunnage.protocol.steps import Planned, Verb
from dunnage.state.drift import DriftCheck
from dunnage.state.records import Desired, NodeRecord, masked
from dunnage.verbs.drift import UNFINISHED_FIX, check, check_after_fix
from dunnage.verbs.remove import also_pass, choose_records, recorded_graph
from dunnage.verbs.rollback import renames_since

_FROM_REFERENCES = ("settings", "inputs", "upstream", "variables", "values", "secrets", "taken")


class Fix(Frozen):
    found: DriftCheck
    result: Result | None = None
    """None when there was nothing to correct."""
    remaining: DriftCheck
    """How it stands now. What the fix applied has been checked again."""


@explaining_os_errors()
def fix(
    name: str,
    *,
    components: Sequence[str] = (),
    layers: Sequence[str] = (),
    pass_env: Sequence[str] = (),
    confirm: bool = False,
    allow_destroy: bool = False,
    show: Show | None = None,
    approve: Approve | None = None,
    **options: Unpack[Options],
) -> Fix:
    """Check, show a correction plan, get approval, and apply it."""
    approval = Approval(
        confirm, allow_destroy, show, approve, options.get("ignore_untracked", False)
    )
    with open_session(
        name, "dunnage drift --fix", within_layers(options, layers), existing=True
    ) as session:
        ledger = session.ledger
        also_pass(session, pass_env)
        session.revealer.require(choose_records(ledger.in_order(), components, layers))
        found = check(
            session, choose_records(ledger.in_order(), components, layers), components, layers
        )
        if not any(each.status == "drifted" for each in found.nodes):
            return Fix(found=found, remaining=found)
        fixer = Fixer(session, found)
        approval.of_correction(fixer.plan)
        result = fixer.carry_out(approval, fixer.proposal())
        remaining = check_after_fix(session, found, result, components, layers)
        return Fix(found=found, result=result, remaining=remaining)


class Fixer:
    def __init__(self, session: Session, found: DriftCheck) -> None:
        self._session, self._ledger, self._approval = session, session.ledger, Approval()
        self._graph = recorded_graph(session)
        self._drifted: set[str] = set()
        self._outdated: set[str] = set()
        """Nodes to resolve again, since what they take from another has changed."""
        for node in (each for each in found.nodes if each.status == "drifted"):
            record = self._ledger.node(node.node)
            if record.fix_owes == "redeploy":
                self._outdated.add(record.slot)
            if record.fix_owes == "correction" or any(
                each.type != UNFINISHED_FIX for each in node.findings
            ):
                self._drifted.add(record.slot)
        first = dict.fromkeys(sorted(self._drifted - self._outdated), ())
        self._plans = gather(session, first, lambda slot: self._plan(slot, "plan-fix"))
        self._add_users()
        self._ledger.load(self._plans)
        session.revealer.require(self._ledger.nodes[slot] for slot in self._plans)
        self._disturbed: set[str] = set()
        """Nodes that were applied, or that come after one that was."""
        self._marking = threading.Lock()
        self._handlers = FailureHandlers(session, "failed-apply")
        self._resolvers: dict[str, Resolver] = {}
        self._recalling = threading.Lock()
        assert self._ledger.record is not None
        self.plan = Plan(
            deployment=session.name,
            package=self._ledger.record.package,
            correction=True,
            nodes=tuple(self._plans[slot].plan for slot in self._graph if slot in self._plans),
        )

    def proposal(self) -> ExecutablePlan:
        """Its nodes are by slot."""
        return ExecutablePlan(plan=self.plan, nodes=self._plans)

    def carry_out(self, approval: Approval, approved: ExecutablePlan) -> Result:
        """`approved` is its own proposal, or an earlier one for the same drift."""
        self._approval, self._plans = approval, approved.nodes
        assert self._ledger.record is not None
        self._session.begin(self._ledger.record, "fix")
        return conclude(self._session, approved.plan, self._apply_all())

    def _apply_all(self) -> list[NodeResult]:
        # Every node is in the graph, so that order carries through those that are left alone.
        idle = {slot: self._idle(slot, None) for slot in self._graph if slot not in self._plans}
        results = carry_out(
            self._session,
            self._graph,
            self._plans | idle,
            self._apply,
            on_failure=self._handlers.run_for,
        )
        # What was left alone keeps the findings of its last check.
        due = {self._ledger.nodes[slot].name for slot in self._drifted | self._outdated}
        return [each for each in results if each.node in due]

    def _add_users(self) -> None:
        """Defer what may need a redeploy, since only applying tells if an output has changed."""
        for slot in self._outdated:
            self._plans[slot] = self._idle(slot, "an earlier fix changed outputs that it may take")
        nodes = self._ledger.nodes
        changing = {s for s, each in self._plans.items() if each.plan.outputs or nodes[s].fix_owes}
        for slot in TopologicalSorter(self._graph).static_order() if changing else ():
            record = nodes[slot]
            feeder = next((each for each in self._feeders(record) if each.slot in changing), None)
            if feeder and record.status == "deployed":
                reason = f"it is redeployed if the fix changes what it takes from {feeder.name}"
                self._plans[slot] = self._idle(slot, reason)
                changing.add(slot)

    def _feeders(self, record: NodeRecord) -> list[NodeRecord]:
        """Those whose outputs, or the variables that they set, it may have been given."""
        nodes = self._ledger.nodes
        taken = (each.slot for each in record.desired.taken if not each.deployment)
        feeders = [nodes[slot] for slot in (*record.uses, *taken) if slot in nodes]
        for other in list(nodes.values()):
            own = other.name == other.owner and is_within(record.name, other.owner)
            sets = other.variables.keys() & record.desired.variables.keys() or (
                other.values and record.desired.context
            )
            if other.position < record.position and (own or sets):
                feeders.append(other)
        return feeders

    def _idle(self, slot: str, deferred: str | None) -> Planned:
        record = self._ledger.nodes[slot]
        plan = NodePlan(node=record.name, kind=record.kind, layer=record.layer, deferred=deferred)
        return Planned(plan=plan)

    def _plan(self, slot: str, verb: Verb, desired: Desired | None = None) -> Planned:
        record = self._ledger.nodes[slot]
        step = self._session.recorded_step(verb, record, its_turn=True, fixing=True)
        wanted = (desired or record.desired).model_copy(update={"runner": step.desired.runner})
        step = step.model_copy(update={"desired": wanted})
        planned = self._session.run_or_raise(step).planned
        assert planned is not None
        plan = planned.plan.model_copy(update={"layer": record.layer})
        return planned.model_copy(update={"plan": plan})

    def _apply(self, slot: str) -> NodeResult:
        session, before = self._session, self._ledger.nodes[slot]
        untouched = NodeResult(node=before.name, status="unchanged")
        if self._disturbed.intersection(self._graph[slot]):
            self._disturbed.add(slot)
        fed, redeploy = slot in self._outdated, False
        if not fed and slot not in self._drifted:
            return untouched
        planned, desired = self._plans.get(slot), before.desired
        if fed or planned is None or planned.plan.deferred:
            bring_up_to_date(session, session.whole([before]))
            before = self._ledger.nodes[slot]
            desired = self._desired_now(before) if fed else before.desired
            redeploy = desired.fingerprint() != before.desired.fingerprint()
            redeploy |= fed and before.status != "deployed"
            if not redeploy and slot not in self._drifted:
                self._ledger.save_node(
                    before.model_copy(update={"desired": desired, "fix_owes": None})
                )
                return untouched
            planned = self._plan(slot, "plan" if redeploy else "plan-fix", desired)
            self._approve_late(planned)
        elif planned.reads_world and slot in self._disturbed:
            # Its plan may hold the very drift that has been corrected since.
            shown, planned = planned, self._plan(slot, "plan-fix")
            if planned.effect != shown.effect:
                self._approve_late(planned, shown.plan.changes)
        owed = "redeploy" if redeploy else "correction"
        record = before.model_copy(
            update={"desired": desired, "facts": before.facts | planned.facts, "fix_owes": owed}
        )
        record = record.model_copy(update={"targets": planned.plan.targets})
        session.stop.check()
        session.record_outcome(record, None, status="applying")
        self._handlers.arm(record)
        allowed = self._approval.allow_destroy
        result = session.run(
            session.recorded_step("apply", record, planned=planned, allow_destroy=allowed)
        )
        status = failure_status(result) if result.problems else "deployed"
        session.record_outcome(record, result.applied, status=status)
        self._disturbed.add(slot)
        after = self._ledger.nodes[slot]
        if any(getattr(after, f) != getattr(before, f) for f in ("outputs", "variables", "values")):
            self._mark_users(slot)
        if result.problems:
            return failed_result(planned, result)
        self._owe(slot, None)
        done, outputs = planned.plan.changes, masked(after.outputs)
        return NodeResult(node=before.name, status="applied", done=done, outputs=outputs)

    def _mark_users(self, slot: str) -> None:
        """In their records, so that they are not forgotten if this fix stops short of them."""
        with self._marking:
            for user in list(self._ledger.nodes.values()):
                whole = user.status == "deployed" or user.fix_owes
                if whole and any(each.slot == slot for each in self._feeders(user)):
                    self._outdated.add(user.slot)
                    self._owe(user.slot, "redeploy")

    def _owe(self, slot: str, owed: str | None) -> None:
        self._ledger.save_node(self._ledger.nodes[slot].model_copy(update={"fix_owes": owed}))

    def _approve_late(self, planned: Planned, shown: Sequence[Change] = ()) -> None:
        if planned.plan.deferred:
            raise DunnageError(f"it cannot be planned: {planned.plan.deferred}")
        if planned.plan.changes or planned.plan.outputs or planned.plan.untracked:
            late = self.plan.model_copy(update={"late": True, "nodes": (planned.plan,)})
            unshown = needing_permission(planned.plan.changes, shown)
            self._session.scheduler.in_turn(lambda: self._approval.of_late(late, unshown))

    def _desired_now(self, record: NodeRecord) -> Desired:
        """Resolved again in the package and with the flags that made it, from today's outputs."""
        with self._recalling:
            if record.source not in self._resolvers:
                package, request = recall(self._ledger, self._session.content, record.source)
                renames = renames_since(self._session, record.source)
                self._resolvers[record.source] = Resolver(self._session, package, request, renames)
            resolver = self._resolvers[record.source]
            for node in resolver.layout.nodes.values():
                if current := self._ledger.nodes.get(node.slot):
                    resolver.outputs.applied(node.name, current.outputs)
                    resolver.scopes.applied(current)
            node = resolver.layout.nodes[record.name]
            resolver.destinations.keep(node, record)
            resolved = resolver.resolve(node, with_tools=False)
        if resolved.waiting:
            raise DunnageError(resolved.waiting[0])
        update = {field: getattr(resolved.desired, field) for field in _FROM_REFERENCES}
        return record.desired.model_copy(update=update)
