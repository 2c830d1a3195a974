"""Restoring a release's objects as they were released. Nothing is rendered, and no hook runs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from dunnage.cluster.documents import Object
from dunnage.cluster.objects import is_definition
from dunnage.cluster.pod_failures import explain_pods
from dunnage.cluster.wait import NotReady, wait_ready
from dunnage.errors import DunnageError, Problem, raise_errors
from dunnage.kinds.helm.chart import entry_of
from dunnage.kinds.helm.converge import Convergence
from dunnage.kinds.helm.deletions import masked, scaled_away_claims, with_data_loss
from dunnage.kinds.helm.dependents import Dependents
from dunnage.kinds.helm.diff import may_vanish
from dunnage.kinds.helm.drift import ReleaseDrift
from dunnage.kinds.helm.drift_objects import ObjectDrift
from dunnage.kinds.helm.field_manager import hand_back_to_zarf
from dunnage.kinds.helm.live import defined_by, retry_on_conflict
from dunnage.kinds.helm.prerequisites import apply_prerequisites
from dunnage.kinds.helm.recorded_releases import keep_released, resources_of
from dunnage.kinds.helm.releases import HelmRevision
from dunnage.kinds.helm.sweep import delete_objects
from dunnage.kinds.helm.uninstall import check_data_losses
from dunnage.kinds.helm.verdicts import as_replacement, check_applicable
from dunnage.kinds.shared.drift_fix import change_undoing, fix_plan
from dunnage.kinds.shared.progress import reporting
from dunnage.protocol.changes import Change
from dunnage.protocol.steps import Applied, Planned, Run
from dunnage.state.drift import Finding


class ReleaseFixer:
    def __init__(self, run: Run) -> None:
        self._run, self._drift = run, ReleaseDrift(run)
        self._cluster, self._live = self._drift.cluster, self._drift.live
        self._timeout = run.context.timeout_seconds
        last = self._drift.history.last
        if last and last.pending and last.age_seconds < self._timeout:
            raise DunnageError(
                f"the release {self._drift.release} is {last.status}, so a deploy may be running",
                remedy="Wait for them. Once it is older than --timeout, a fix takes it over.",
            )

    def plan(self) -> Planned:
        drift = self._drift
        drifted = [e for e in self._live.for_each(drift.inspect, drift.objects) if e.finding]
        compared = [each.comparison for each in drifted]
        missing = [each.wanted for each in compared if each.live is None]
        for each in missing:
            if not (self._live.is_served(each) or self._live.definition_of(each)):
                raise DunnageError(
                    f"the cluster no longer has the kind {each['kind']} ({each['apiVersion']})",
                    remedy="Put its CustomResourceDefinition back, or deploy the package again.",
                )
        raise_errors(problem for each in drifted for problem in _resets(each))
        prerequisites = drift.standing.restoring(missing)
        redefined = {defined_by(each.wanted) for each in compared if is_definition(each.wanted)}
        redefined |= prerequisites.redefined
        server_side = drift.released.server_side
        taken = [replace(each, conflicts={}) for each in compared]  # a fix takes every field back
        check_applicable(self._run, taken, server_side=server_side, redefined=redefined)
        changes = [*prerequisites.changes, *self._changes(drifted)]
        changes += (self._deletion(*each) for each in drift.extras())
        if record := drift.record:
            changes.append(
                change_undoing(record, "create" if record.state == "missing" else "update")
            )
        return fix_plan(self._run, changes)

    def _changes(self, drifted: Sequence[ObjectDrift]) -> list[Change]:
        changes = [self._change(each) for each in drifted]
        updated = [e.comparison.wanted for e in drifted if e.comparison.live]
        changes += scaled_away_claims(self._live, updated)
        return [masked(self._run, each) for each in changes]

    def _change(self, each: ObjectDrift) -> Change:
        assert each.finding is not None
        if each.finding.state == "missing":
            return change_undoing(each.finding, "create", "it was deleted from the cluster")
        change = change_undoing(each.finding, "update")
        if each.comparison.immutable:
            return as_replacement(change, each.comparison, self._live)
        return change

    def _deletion(self, extra: Finding, found: Object) -> Change:
        change = change_undoing(extra, "delete").model_copy(update={"stateless": True})
        return masked(self._run, with_data_loss(change, found, Dependents(self._live)))

    def fix(self) -> Applied:
        drift, changes = self._drift, self._run.planned.plan.changes
        planned = self._run.planned.plan.by_address
        due = [
            (obj, change)
            for obj in drift.objects
            if (change := planned.get(self._run.redactor.text(self._live.address(obj))))
        ]
        with reporting(self._run, changes):
            missing = [obj for obj, change in due if change.action == "create"]
            prerequisites = drift.standing.restoring(missing).listed_in(planned)
            apply_prerequisites(self._run, self._live, prerequisites)
            for obj, _ in sorted(due, key=lambda each: not is_definition(each[0])):
                retry_on_conflict(partial(self._restore, obj))
            for extra, found in drift.extras():
                if extra.address in planned:
                    check_data_losses(self._run, [self._deletion(extra, found)], changes)
                    delete_objects(self._run, self._live, [found], wait=True)
            if drift.record and drift.record.address in planned:
                hand_back_to_zarf(self._live, drift.objects)
                self._restore_record()
            if not entry_of(self._run).no_wait:
                self._wait([self._live.placed(obj) for obj, _ in due if not may_vanish(obj)])
        resources = resources_of(self._run, self._live, drift.objects)
        return Applied(outputs={}, resources=resources, done=changes)

    def _restore(self, obj: Object) -> None:
        # It is looked at again, since an autoscaler may have moved on while the plan was read.
        found, approved = self._drift.inspect(obj), self._run.planned.plan.changes
        if found.finding is None:
            return
        raise_errors(_resets(found))
        check_data_losses(self._run, self._changes([found]), approved)
        server_side = self._drift.released.server_side
        Convergence(self._run, self._live, server_side=server_side).write(
            found.comparison, approved
        )
        if is_definition(obj):
            self._wait([self._live.placed(obj)])
            self._live.forget_kinds()

    def _restore_record(self) -> None:
        """As a rollback would: our revision becomes the latest, under the next number."""
        drift = self._drift
        revisions = drift.history.revisions
        secret = drift.released.renumbered(revisions[-1].number + 1 if revisions else 1)
        keep_released(self._run, HelmRevision(self._cluster.write(secret, new=True)))
        for each in revisions:
            if each.status == "deployed" or each.pending:
                each.patch(
                    self._cluster, each.as_failed() if each.pending else each.as_superseded()
                )

    def _wait(self, objects: Sequence[Object]) -> None:
        try:
            wait_ready(self._cluster, objects, timeout=self._timeout, stop=self._run.stop)
        except NotReady as error:
            problem, namespace = error.problems[0], self._drift.release.namespace
            pods = explain_pods(self._cluster, namespace, error.objects)
            raise DunnageError(
                f"it was restored, but {problem.summary}",
                detail="\n".join(filter(None, (problem.detail, pods))),
                remedy="Correct the cause and fix it again, or allow more time with --timeout.",
            ) from None


def _resets(each: ObjectDrift) -> list[Problem]:
    if not each.resets:
        return []
    how = "replacing" if each.comparison.immutable else "fixing"
    return [
        Problem(
            f"{how} {each.address} would reset fields that ignoreDrift covers",
            "\n".join(each.resets),
            "Correct its other drift by hand, or deploy the package again to reset these fields.",
        )
    ]
