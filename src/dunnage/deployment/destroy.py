"""Planning and executing the removal of nodes, from their records alone."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path

from dunnage.definition.graph import reversed_graph
from dunnage.definition.value_types import typed
from dunnage.definition.values import merge_values
from dunnage.deployment.approval import Approval
from dunnage.deployment.checked_plans import checked
from dunnage.deployment.clusters.gone import is_plan_to_forget
from dunnage.deployment.clusters.select import cluster_of, describe
from dunnage.deployment.consumers import check_no_users
from dunnage.deployment.execute import Executor, succeeded
from dunnage.deployment.history import begin_revision, end_revision
from dunnage.deployment.node_checks import check_unused
from dunnage.deployment.node_records import choose_records, forget_node, recorded_graph
from dunnage.deployment.plan import ExecutablePlan, plan_removals
from dunnage.deployment.results import NodeResult, Plan, Result
from dunnage.deployment.session import Session
from dunnage.deployment.steps import with_plan
from dunnage.deployment.stores.pivot import move_out
from dunnage.deployment.template_checks import check_templates_to_remove
from dunnage.deployment.value_checks import check_values_to_remove
from dunnage.deployment.zarf.locate import following_cluster
from dunnage.packager.options import PackageOptions
from dunnage.packager.request import DeployRequest
from dunnage.protocol.changes import Change
from dunnage.protocol.destroy_rule import some_of
from dunnage.protocol.steps import Planned
from dunnage.state.ledger import Ledger


def plan_removal(
    session: Session, components: Sequence[str], layers: Sequence[str], pass_env: Sequence[str]
) -> ExecutablePlan:
    ledger = session.ledger
    assert ledger.record is not None
    records = ledger.in_order()
    chosen = {each.slot: each for each in choose_records(records, components, layers)}
    check_unused(chosen.values(), (each for each in records if each.slot not in chosen))
    check_no_users(session, chosen.values())
    session.steps.also_pass(pass_env)
    _take_removal_inputs(session)
    plans, kept = plan_removals(session, [ledger.nodes[slot] for slot in chosen])
    running = [ledger.nodes[slot] for slot, each in plans.items() if not is_plan_to_forget(each)]
    check_templates_to_remove(session, running)
    check_values_to_remove(session, running)
    removals = keep_shared(plans)
    reached = (session.clusters.as_reached(ledger.nodes[slot]) for slot in chosen)
    cluster = next(filter(None, map(cluster_of, reached)), None)
    divided = {each.component for each in chosen.values()}
    others = (each for each in records if each.slot not in chosen)
    staying = (each.name if each.component in divided else each.component for each in others)
    plan = Plan(
        deployment=session.name,
        package=ledger.record.package,
        destroy=True,
        cluster=cluster and describe(cluster),
        nodes=tuple(each.plan for each in removals.values()),
        left_out=dict.fromkeys(staying, "stays") | kept,
    )
    return checked(session, ExecutablePlan(plan=plan, removals=removals))


def _take_removal_inputs(session: Session) -> None:
    """Give the steps this command's values. Under Zarf's spelling, they also get its directory."""
    settings = session.settings
    options: PackageOptions = {
        "values": settings.inputs.values,
        "set_values": settings.inputs.set_values,
    }
    session.steps.values = typed(DeployRequest.of(options).values)
    if settings.opening.zarf_spelling and following_cluster(
        session.ledger.store, session.name, settings
    ):
        session.steps.folder = str(Path.cwd())


def execute_removal(session: Session, executable: ExecutablePlan) -> Result:
    assert session.ledger.record is not None
    policies = {"policies": session.policies.to_remember()}  # for the parts that stay
    begin_revision(session, session.ledger.record.model_copy(update=policies), "remove")
    result = end_revision(session, executable.plan, Destroyer(session, executable).destroy_all())
    if not session.ledger.nodes:
        session.ledger.delete()
    session.pins.free_unused(session.ledger)
    return result


class Destroyer(Executor):
    """Destroys the `removals` of a plan in reverse order, and deletes their records."""

    on_failure_verb = "failed-destroy"

    def __init__(self, session: Session, executable: ExecutablePlan) -> None:
        super().__init__(session, executable.plan, Approval())
        self._removals = executable.removals

    def destroy_all(self) -> list[NodeResult]:
        if any(self.ledger.nodes[slot].provides for slot in self._removals):
            move_out(self.session)
        for slot in reversed(self._removals):
            self.handlers.arm(self.ledger.nodes[slot])
        return self.run(_removal_order(self.ledger, self._removals), self._removals)

    def execute_node(self, slot: str, /) -> NodeResult:
        session, planned, record = self.session, self._removals[slot], self.ledger.nodes[slot]
        if is_plan_to_forget(planned):
            result = succeeded(planned, record)
        else:
            if record.provides:  # the last moment at which its cluster is sure to exist
                with self.writing:
                    session.zarf_secrets.write()
            result = self.change(session.steps.recorded("destroy", record), planned)
            if (values := self.ledger.nodes[slot].values) != record.values:  # its actions set some
                session.steps.values = merge_values(session.steps.values, values)
        if result.ok:
            with self.writing:
                forget_node(self.ledger, session.workspaces, slot)
        return result


def _removal_order(ledger: Ledger, slots: Mapping[str, object]) -> dict[str, list[str]]:
    users = reversed_graph(recorded_graph(ledger))

    def chosen_users(slot: str) -> list[str]:
        """The nearest that go too. A node that stays still passes the order on."""
        found, seen, frontier = [], {slot}, list(users[slot])
        while frontier:
            if (user := frontier.pop()) not in seen:
                seen.add(user)
                if user in slots:
                    found.append(user)
                else:
                    frontier += users[user]
        return found

    return {slot: chosen_users(slot) for slot in users if slot in slots}


def keep_shared(removals: Mapping[str, Planned]) -> dict[str, Planned]:
    """Forget, instead of deleting, what `contains` something that the removal does not list.

    Only the whole removal can tell: a CRD's objects often belong to another of its nodes.
    """
    listed = {c.address for each in removals.values() for c in each.plan.changes if c.destroys}

    def decided(change: Change) -> Change:
        others = [each for each in change.contains if each not in listed]
        if not (change.destroys and others):
            return change
        reason = f"it is kept, because it holds {some_of(others)}, which this removal does not own"
        return Change(address=change.address, type=change.type, action="forget", reason=reason)

    result = {
        slot: with_plan(planned, changes=tuple(map(decided, planned.plan.changes)))
        for slot, planned in removals.items()
    }
    # What is kept may lie in a namespace that was to go.
    return result if result == removals else keep_shared(result)
