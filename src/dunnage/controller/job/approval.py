"""Unattended approval: a plan that needs approval waits in the store, under its digest."""

from __future__ import annotations

import secrets
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from dunnage import formats
from dunnage.crd import protocol
from dunnage.crd.windows import next_opening
from dunnage.deployment.approval import Approval, Postponed, Show, changes_in
from dunnage.deployment.checked_plans import for_storing
from dunnage.deployment.plan import ExecutablePlan
from dunnage.deployment.results import Plan
from dunnage.deployment.session import Session
from dunnage.events import Note
from dunnage.frozen import Frozen
from dunnage.protocol.changes import Change, NodePlan
from dunnage.protocol.destroy_rule import data_losses, needing_permission
from dunnage.state.records import digest_of, now
from dunnage.state.stores.base import overwrite


class Pending(Frozen):
    """A stored plan that awaits approval. It holds secrets."""

    format: int = formats.PLAN
    nonce: str
    """Makes its digest differ from that of any other plan, however alike."""
    basis: str
    """A digest of all that it was made from. It is kept for as long as that stays the same."""
    proposal: ExecutablePlan


class AwaitingApproval(Exception):
    """Nothing more can be done until someone approves."""

    def __init__(self, digest: str, plan: Plan) -> None:
        self.digest, self.plan = digest, plan


class AwaitingWindow(Exception):
    """The plan may be applied, but no maintenance window is open."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan


class Gate:
    def __init__(
        self,
        session: Session,
        job: protocol.JobRequest,
        late: Mapping[str, NodePlan],
        show: Show,
    ) -> None:
        """`late` has the plans at which an earlier pass of this run had to stop."""
        self._session, self._job, self._late, self._show = session, job, late, show
        self._store, self._key = session.ledger.store, protocol.pending_plan_key(job.name)
        self._manual = job.spec.approval == "manual"
        self.postponed: dict[str, NodePlan] = {}
        self.used: str | None = None
        """The digest of the approved plan, once it is let through."""

    def admit(self, fresh: ExecutablePlan, made_from: Callable[[], object]) -> ExecutablePlan:
        """Return the plan to apply now, or else raise `AwaitingApproval` or `AwaitingWindow`."""
        executable = fresh.model_copy(update={"plan": self._with_late(fresh.plan)})
        stored, basis = self._store.get(self._key), ""
        if stored or self._needs_approval(executable.plan):
            ledger = self._session.ledger
            records = {slot: ledger.version_of(slot) for slot in ledger.nodes}
            where = [self._job.uid, str(self._session.workspaces)]
            basis = digest_of([where, records, made_from(), _shape(fresh.plan)])
        pending = _decoded(stored.data) if stored and not self._late else None
        if stored and pending and pending.basis == basis:
            data, executable = stored.data, pending.proposal
        else:
            pending = Pending(
                nonce=secrets.token_hex(16), basis=basis, proposal=for_storing(executable)
            )
            data = pending.model_dump_json().encode()
        digest = protocol.plan_digest(data)
        self._show(executable.plan)
        if not self._needs_approval(executable.plan):
            self.withdraw()
            self._check_window(executable.plan)
            return fresh
        if digest != self._job.approved:
            overwrite(self._store, self._key, data)
            raise AwaitingApproval(digest, executable.plan)
        self._check_window(executable.plan)
        self._session.stop.check()
        self.withdraw()  # first, so that it serves once, however this run ends
        self.used = digest
        self._session.emit(Note(text=f"The plan {digest} is approved"))
        return executable

    def withdraw(self) -> None:
        overwrite(self._store, self._key, None)

    def approval(self, admitted: Plan) -> Approval:
        allow_destroy = self._job.spec.allow_destroy and not self._manual
        return _Admitted(
            confirm=True,
            allow_destroy=allow_destroy,
            approve_late=lambda p: self._approve_late(p, admitted),
        )

    def _check_window(self, plan: Plan) -> None:
        """The pod's own clock decides, since planning and the queue may have taken long."""
        moment = now()
        if plan.has_changes and next_opening(self._job.spec.maintenance_windows, moment) > moment:
            raise AwaitingWindow(plan)

    def _approve_late(self, late: Plan, admitted: Plan) -> None:
        self._show(late)
        [node] = late.nodes
        shown = next((each for each in admitted.nodes if each.node == node.node), None)
        if self.used and shown:
            new = [c for c in node.changes if c.action != "read" and c not in shown.changes]
            outputs = [each for each in node.outputs if each not in shown.outputs]
            untracked = [each for each in node.untracked if each not in shown.untracked]
            if not self._manual:  # a destroy that was approved needs no second approval
                new = needing_permission(new, shown.changes)
            unshown = {"changes": new, "outputs": outputs, "untracked": untracked}
            late = late.model_copy(update={"nodes": (node.model_copy(update=unshown),)})
        if self._needs_approval(late):
            self.postponed[node.node] = node
            raise Postponed(f"the plan of {node.node} needs approval")

    def _needs_approval(self, plan: Plan) -> bool:
        if any(not each.disposable for node in plan.nodes for each in node.untracked):
            return True
        if plan.destroy:  # the deletion policy is the approval
            return False
        if self._manual:
            return plan.has_changes
        # Nobody reviews an automatic plan, so listing a destroy does not approve it.
        return bool(needing_permission(changes_in(plan))) and not self._job.spec.allow_destroy

    def _with_late(self, plan: Plan) -> Plan:
        """Replace deferred nodes by their late plans. A node after an action is always deferred."""

        def shown(node: NodePlan) -> NodePlan:
            if not (node.deferred and (late := self._late.get(node.node))):
                return node
            note = "It is planned again at its turn, and applied only if it does no more than this."
            return late.model_copy(update={"needs": node.needs, "notes": (*late.notes, note)})

        return plan.model_copy(update={"nodes": tuple(map(shown, plan.nodes))})


@dataclass(frozen=True, kw_only=True)
class _Admitted(Approval):
    """The approval of a plan that has passed the gate. Each late plan is still checked."""

    approve_late: Callable[[Plan], None]

    def of_plan(self, plan: Plan) -> None:
        return

    def of_late(self, plan: Plan, destroys: Sequence[Change]) -> None:
        self.approve_late(plan)


def _decoded(data: bytes) -> Pending | None:
    try:
        return formats.parse(Pending, data, "the plan that waits for approval")
    except ValueError:
        return None


def _shape(plan: Plan) -> object:
    """What a plan finds and would do, without the new values, since some differ at each plan."""

    def changes(listed: Iterable[Change]) -> list[object]:
        return [
            [each.type, each.reason]  # a hook's name may be random
            if each.action == "run"
            else [each.address, each.action, [[a.path, a.before] for a in each.attributes]]
            for each in listed
        ]

    kept = {"node", "destroy", "deferred", "moved_from", "untracked", "targets"}
    nodes = [
        [n.model_dump(mode="json", include=kept), changes(n.changes), [o.path for o in n.outputs]]
        for n in plan.nodes
    ]
    losses = [each.address for each in data_losses(changes_in(plan))]
    return [plan.correction, plan.destroy, nodes, *losses]
