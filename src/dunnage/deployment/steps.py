"""Building the steps of a deployment's nodes, and running each on its runner."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from dunnage.definition.placeholders import holds_placeholder
from dunnage.definition.values import merge_values
from dunnage.deployment.clusters.select import cluster_of
from dunnage.deployment.zarf_secret import INSTALLED
from dunnage.errors import DunnageError, Interrupted
from dunnage.packager.request import check_passed, passed_to
from dunnage.process.stop import Stop
from dunnage.protocol.steps import Planned, Step, StepPaths, StepResult, Verb
from dunnage.state.leaves import from_leaves, leaves_of
from dunnage.state.records import INVENTORY, Desired, NodeRecord

if TYPE_CHECKING:
    from dunnage.deployment.session import Session


class Steps:
    def __init__(self, session: Session) -> None:
        self._session, self._settings = session, session.settings
        self._tmpdir = session.settings.opening.temp_root()
        self._pass_env: Sequence[str] = ()
        self.values: dict[str, Any] = {}
        """For a removal: laid over the recorded ones, which stay where they are ephemeral."""
        self.folder: str | None = None
        """For a removal: where actions start from, if not where the deploy was started."""

    def also_pass(self, pass_env: Sequence[str]) -> None:
        """Give steps on records these variables too, beyond the deploy's own --pass-env."""
        check_passed(pass_env, {each.component for each in self._session.ledger.nodes.values()})
        self._pass_env = pass_env

    def new(self, verb: Verb, *, slot: str, **fields: Any) -> Step:
        session = self._session
        places = StepPaths(
            store=session.ledger.store_of(slot).address,
            content=session.content.root,
            workspace=session.workspaces / slot,
            tmpdir=self._tmpdir,
            engine_lock=session.locks.held.engine_lock,
        )
        fields["retarget"] = self._settings.cluster.retarget
        if verb in ("plan", "plan-destroy", "plan-fix", "apply", "observe", "native"):
            fields["siblings"] = self._siblings(slot, fields["desired"])
        if verb in ("plan", "plan-destroy", "plan-fix", "apply", "destroy"):
            fields["native"] = session.gate.needs_forms
        return Step(verb=verb, deployment=session.name, slot=slot, places=places, **fields)

    def recorded(self, verb: Verb, record: NodeRecord, **fields: Any) -> Step:
        """A step on a node as its record has it, with this run's overrides."""
        session = self._session
        if record.kept_in:
            [record] = session.ledger.load_records([record])
        if not all(
            map(session.content.has, record.digests() - session.pins.unneeded([record.desired]))
        ):
            raise DunnageError(
                f"the code and programs that deployed {session.name} are not on this machine",
                remedy=f"Add --package PKG, or run `dunnage plan PKG --name {session.name}` first, "
                f"where PKG is {record.package} ({record.package.digest[:19]}).",
            )
        record = self.with_overrides(record)
        fields |= {"node": record.name, "kind": record.kind, "inherited": record.inherited}
        desired = session.runners.for_record(record)
        return self.new(verb, slot=record.slot, desired=desired, previous=record, **fields)

    def run(self, step: Step, stop: Stop | None = None) -> StepResult:
        """Run a step with the real values of its placeholders. Its result has none of them."""
        return self._session.revealer.run(step, lambda revealed: self._run(revealed, stop))

    def run_or_raise(self, step: Step) -> StepResult:
        result = self.run(step)
        if result.problems:
            raise (Interrupted if result.interrupted else DunnageError).of(result.problems)
        return result

    def plan(self, step: Step, **labels: Any) -> Planned:
        """Run a step that plans. `labels` are set in its `NodePlan`."""
        planned = self.run_or_raise(step).planned
        assert planned is not None
        return with_plan(planned, **labels)

    def with_overrides(self, record: NodeRecord) -> NodeRecord:
        """A copy for a step, with this run's kubeconfig, timeouts and --pass-env. Never save it."""
        record = self._session.clusters.as_reached(record)
        passed = (*record.desired.pass_env, *passed_to(record.name, self._pass_env))
        if context := record.desired.context:
            folder = {"folder": self.folder or context.folder}
            spelling = {"as_zarf": context.as_zarf and self._settings.opening.zarf_spelling}
            context = context.model_copy(update=self._settings.steps.timeouts | folder | spelling)
        if context and self.values and "/" not in record.owner:
            recorded = record.desired.values
            ephemeral = from_leaves(e for e in leaves_of(recorded) if holds_placeholder(e[1]))
            values = merge_values(merge_values(recorded, self.values), ephemeral)
            record = record.with_desired(values=values)
        return record.with_desired(context=context, pass_env=tuple(dict.fromkeys(passed)))

    def _siblings(self, slot: str, desired: Desired) -> dict[str, dict[str, Any]]:
        """What the other nodes have recorded of their objects in the same cluster."""
        if not (cluster := desired.context and desired.context.cluster):
            return {}
        return {
            each.name: {key: each.facts[key] for key in (INSTALLED, INVENTORY) if key in each.facts}
            for each in list(self._session.ledger.nodes.values())
            if each.slot != slot and INSTALLED in each.facts
            if (there := cluster_of(each)) and there.identity == cluster.identity
        }

    def _run(self, step: Step, stop: Stop | None) -> StepResult:
        session = self._session
        with session.clusters.provided.running(step):
            try:
                runner = session.runners.for_step(step)
            except DunnageError as error:
                return StepResult(problems=error.about(node=step.node).problems)
            if pod := self._settings.pod:
                secrets = (*step.desired.secrets, *pod.secrets)
                desired = step.desired.model_copy(update={"secrets": secrets})
                step = step.model_copy(update={"desired": desired})
            return runner.run(step, session.emit, stop or session.stop)


def with_plan(planned: Planned, **fields: Any) -> Planned:
    """A copy with these fields of its `NodePlan` changed."""
    return planned.model_copy(update={"plan": planned.plan.model_copy(update=fields)})
