"""`drift --fix`: correcting what drifted, and redeploying what uses the outputs that change."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from dataclasses import replace
from graphlib import TopologicalSorter
from typing import Unpack

from dunnage.deployment.approval import Approval, Approve, Show
from dunnage.deployment.checked_plans import checked, recording_denial
from dunnage.deployment.execute import Executor
from dunnage.deployment.graph import is_within
from dunnage.deployment.history import begin_revision, end_revision
from dunnage.deployment.node_records import choose_records, recorded_graph
from dunnage.deployment.open import open_session
from dunnage.deployment.plan import ExecutablePlan, run_for_each
from dunnage.deployment.resolve import Resolver
from dunnage.deployment.results import NodeResult, Plan, Result
from dunnage.deployment.revisions import load_revision, renames_since
from dunnage.deployment.session import Session
from dunnage.deployment.settings import RunSettings
from dunnage.deployment.surveys import survey_records
from dunnage.errors import DunnageError
from dunnage.frozen import Frozen
from dunnage.packager.options import Options, explaining_os_errors
from dunnage.protocol.changes import Change, NodePlan
from dunnage.protocol.steps import Planned, Verb
from dunnage.state.drift import DriftCheck
from dunnage.state.ledger import Ledger
from dunnage.state.records import NodeRecord
from dunnage.verbs.drift import UNFINISHED_FIX, check, check_after_fix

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
    settings = RunSettings.of(options, layers)
    approval = Approval(confirm, allow_destroy, show, approve, settings.skip.ignore_untracked)
    with open_session(name, "dunnage drift --fix", settings, existing=True) as session:
        session.steps.also_pass(pass_env)
        chosen = choose_records(session.ledger.in_order(), components, layers)
        records = session.ledger.load_records(chosen)
        session.revealer.require(records)
        found = check(session, records, components, layers)
        if not any(each.status == "drifted" for each in found.nodes):
            return Fix(found=found, remaining=found)
        executable = plan_fix(session, found)
        approval.of_fix(executable.plan)
        result = Fixer(session, found, executable, approval).fix_all()
        remaining = check_after_fix(session, found, result, components, layers)
        return Fix(found=found, result=result, remaining=remaining)


def plan_fix(session: Session, found: DriftCheck) -> ExecutablePlan:
    """Plan the correction of each drifted node. The plan's nodes are by slot."""
    ledger, nodes, graph = session.ledger, session.ledger.nodes, recorded_graph(session.ledger)
    drifted, outdated = _to_fix(ledger, found)
    first = dict.fromkeys(sorted(drifted - outdated), ())
    plans = run_for_each(session, first, lambda slot: _plan(session, "plan-fix", nodes[slot]))
    for slot in outdated:
        plans[slot] = _idle(nodes[slot], "an earlier fix changed outputs that it may take")
    # What may need a redeploy is deferred, since only applying tells if an output has changed.
    changing = {slot for slot, each in plans.items() if each.plan.outputs or nodes[slot].fix_owes}
    for slot in TopologicalSorter(graph).static_order() if changing else ():
        producer = next((f for f in _producers(ledger, nodes[slot]) if f.slot in changing), None)
        if producer and nodes[slot].status == "deployed" and not nodes[slot].partial:
            reason = f"it is redeployed if the fix changes what it takes from {producer.name}"
            plans[slot] = _idle(nodes[slot], reason)
            changing.add(slot)
    session.revealer.require([nodes[slot] for slot in plans])
    assert ledger.record is not None
    shown = tuple(plans[slot].plan for slot in graph if slot in plans)
    plan = Plan(deployment=ledger.name, package=ledger.record.package, correction=True, nodes=shown)
    with recording_denial(session, "fix"):
        return checked(session, ExecutablePlan(plan=plan, nodes=plans))


class Fixer(Executor):
    """Corrects the drifted nodes, and redeploys those whose inputs change as a result."""

    def __init__(
        self, session: Session, found: DriftCheck, executable: ExecutablePlan, approval: Approval
    ) -> None:
        super().__init__(session, executable.plan, approval)
        self._plans, self._graph = executable.nodes, recorded_graph(self.ledger)
        self._drifted, self._outdated = _to_fix(self.ledger, found)
        self._resolvers: dict[str, Resolver] = {}
        self._resolving = threading.Lock()

    def fix_all(self) -> Result:
        assert self.ledger.record is not None
        policies = {"policies": self.session.policies.to_remember()}
        begin_revision(self.session, self.ledger.record.model_copy(update=policies), "fix")
        # Every node is in the graph, so that the order holds across those that are left alone.
        idle = {slot: _idle(self.ledger.nodes[slot]) for slot in self._graph}
        results = self.run(self._graph, idle | self._plans)
        # What was left alone keeps the findings of its last check.
        due = {self.ledger.nodes[slot].name for slot in self._drifted | self._outdated}
        return end_revision(self.session, self.plan, [r for r in results if r.node in due])

    def execute_node(self, slot: str, /) -> NodeResult:
        session, before = self.session, self.ledger.nodes[slot]
        untouched = NodeResult(node=before.name, status="unchanged")
        is_outdated, redeploy = slot in self._outdated, False
        if not is_outdated and slot not in self._drifted:
            return untouched
        [before] = self.ledger.load_records([before])
        session.clusters.locate(self.ledger, [before])
        if session.settings.cluster.retarget:  # the cluster may be another, and then it stays so
            before = session.clusters.as_reached(before)
        if is_outdated and survey_records(session, [before], "observe"):
            self._mark(before, None)  # a deploy would leave it out
            return untouched
        planned, record = self._plans.get(slot), before
        if is_outdated or planned is None or planned.plan.deferred:
            record = self._resolved_again(before) if is_outdated else before
            redeploy = record.desired.fingerprint() != before.desired.fingerprint()
            redeploy |= is_outdated and before.status != "deployed"
            if not redeploy and slot not in self._drifted:
                self._mark(record, None)
                return untouched
            planned = _plan(session, "plan" if redeploy else "plan-fix", record, before)
            if planned.left_out:
                self._mark(before, None)
                return untouched
            session.gate.check_again(planned)
            self.approve_late(planned)
        elif planned.reads_world and slot in self.disturbed:
            # Its plan may hold the very drift that has been corrected since.
            shown, planned = planned, _plan(session, "plan-fix", before)
            session.gate.check_again(planned)
            if planned.effect != shown.effect:
                self.approve_late(planned, shown.plan.changes)
        facts, owed = before.facts | planned.facts, "redeploy" if redeploy else "correction"
        update = {"facts": facts, "targets": planned.plan.targets, "fix_owes": owed}
        record = record.model_copy(update=update)
        session.stop.check()
        result = self.change(session.steps.recorded("apply", record), planned, record)
        self.disturbed.add(slot)
        after = self.ledger.nodes[slot]
        if any(getattr(after, f) != getattr(before, f) for f in ("outputs", "variables", "values")):
            self._mark_users(slot)
        if not result.ok:
            return result
        self._mark(self.ledger.nodes[slot], None)
        return result.model_copy(update={"status": "applied"})

    def approve_late(self, planned: Planned, shown: Sequence[Change] = ()) -> None:
        if planned.plan.deferred:
            raise DunnageError(f"it cannot be planned: {planned.plan.deferred}")
        super().approve_late(planned, shown)

    def _mark_users(self, slot: str) -> None:
        """Note in their records that they need a redeploy, in case this fix stops before them."""
        with self.writing:
            for user in list(self.ledger.nodes.values()):
                is_deployed = (user.status == "deployed" and not user.partial) or user.fix_owes
                if is_deployed and any(each.slot == slot for each in _producers(self.ledger, user)):
                    self._outdated.add(user.slot)
                    self._mark(user, "redeploy")

    def _mark(self, record: NodeRecord, fix_owes: str | None) -> None:
        self.ledger.save_node(record.model_copy(update={"fix_owes": fix_owes}))

    def _resolved_again(self, record: NodeRecord) -> NodeRecord:
        """The record with today's outputs, resolved with the package and flags that made it."""
        session, ledger = self.session, self.ledger
        with self._resolving:
            if record.source not in self._resolvers:
                package, request = load_revision(ledger, session.content, record.source)
                renames = renames_since(ledger, session.content, record.source)
                self._resolvers[record.source] = Resolver(session, package, request, renames)
            resolver = self._resolvers[record.source]
            for node in resolver.graph.nodes.values():
                if current := ledger.nodes.get(node.slot):
                    resolver.applied(current, node.name)
            node = resolver.graph.nodes[record.name]
            # The deploy's survey may have found other needs than the package lists.
            node = replace(node, part=replace(node.part, needs=tuple(record.desired.upstream)))
            resolver.destinations.keep(node, session.clusters.as_reached(record))
            resolved = resolver.resolve(node, with_tools=False)
        if resolved.waiting:
            raise DunnageError(resolved.waiting[0])
        return record.with_desired(**{f: getattr(resolved.desired, f) for f in _FROM_REFERENCES})


def _to_fix(ledger: Ledger, found: DriftCheck) -> tuple[set[str], set[str]]:
    """The slots that have drifted, and those whose inputs an earlier fix has changed."""
    drifted, outdated = set[str](), set[str]()
    for node in (each for each in found.nodes if each.status == "drifted"):
        record = ledger.node(node.node)
        if record.fix_owes == "redeploy":
            outdated.add(record.slot)
        if record.fix_owes == "correction" or any(f.type != UNFINISHED_FIX for f in node.findings):
            drifted.add(record.slot)
    return drifted, outdated


def _plan(
    session: Session, verb: Verb, record: NodeRecord, before: NodeRecord | None = None
) -> Planned:
    step = session.steps.recorded(verb, record, its_turn=True, fixing=True)
    if before:
        step = step.model_copy(update={"previous": session.steps.with_overrides(before)})
    return session.steps.plan(step, layer=record.layer)


def _idle(record: NodeRecord, deferred: str | None = None) -> Planned:
    plan = NodePlan(node=record.name, kind=record.kind, layer=record.layer, deferred=deferred)
    return Planned(plan=plan)


def _producers(ledger: Ledger, record: NodeRecord) -> list[NodeRecord]:
    """The nodes whose outputs or set variables this one may have been given."""
    nodes = ledger.nodes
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
