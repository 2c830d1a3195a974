"""Restoring a release's objects as they were released. Nothing is rendered, and no hook runs."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from dunnage.cluster.client import ApiError
from dunnage.cluster.documents import Object
from dunnage.cluster.objects import dig, is_definition, is_kept, name_of, namespace_of
from dunnage.cluster.pod_failures import explain_pods
from dunnage.cluster.wait import NotReady, wait_ready
from dunnage.cluster.zarf.state import load_state
from dunnage.errors import DunnageError, Problem, raise_errors
from dunnage.kinds.helm.chart import entry_of
from dunnage.kinds.helm.deletions import masked, scaled_away_claims, with_data_loss
from dunnage.kinds.helm.dependents import Dependents
from dunnage.kinds.helm.diff import may_vanish
from dunnage.kinds.helm.drift import ObjectDrift, ReleaseDrift, is_invalid
from dunnage.kinds.helm.field_manager import disown_edits, hand_back_to_zarf
from dunnage.kinds.helm.live import retry_on_conflict
from dunnage.kinds.helm.namespaces import Namespaces
from dunnage.kinds.helm.post_render import choose_edits
from dunnage.kinds.helm.prerequisites import Prerequisites
from dunnage.kinds.helm.recorded_releases import keep_released, resources_of
from dunnage.kinds.helm.releases import HelmRevision
from dunnage.kinds.helm.render import MEMORY, Rendered, RenderedFrom
from dunnage.kinds.helm.uninstall import check_data_losses
from dunnage.kinds.shared.drift_fix import change_undoing, fix_plan
from dunnage.kinds.shared.progress import reporting
from dunnage.process.retry import poll
from dunnage.protocol.changes import Change
from dunnage.protocol.steps import Applied, Planned, Run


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
        drifted = [each for each in drift.inspections() if each.finding]
        missing = [each.wanted for each in drifted if each.live is None]
        for each in missing:
            if not (self._live.is_served(each) or self._live.definition_of(each)):
                raise DunnageError(
                    f"the cluster no longer has the kind {each['kind']} ({each['apiVersion']})",
                    remedy="Put its CustomResourceDefinition back, or deploy the package again.",
                )
        raise_errors(problem for each in drifted for problem in _resets(each))
        changes = [*self._prerequisites(missing).changes, *self._changes(drifted + drift.extras())]
        if record := drift.record:
            changes.append(
                change_undoing(record, "create" if record.state == "missing" else "update")
            )
        return fix_plan(self._run, changes)

    def _changes(self, drifted: Sequence[ObjectDrift]) -> list[Change]:
        changes, contents = [], Dependents(self._live)
        for each in drifted:
            change = _change(each)
            if change.destroys and each.live:
                change = with_data_loss(change, each.live, contents)
            changes.append(change)
        updated = [e.wanted for e, c in zip(drifted, changes, strict=True) if c.action == "update"]
        changes += scaled_away_claims(self._live, updated)
        return [masked(self._run, each) for each in changes]

    def _check_again(self, found: ObjectDrift) -> None:
        """Stop if the object has changed since the plan, so that fixing it would lose more."""
        raise_errors(_resets(found))
        check_data_losses(self._run, self._changes([found]), self._run.planned.plan.changes)

    def fix(self) -> Applied:
        drift, changes = self._drift, self._run.planned.plan.changes
        planned = self._run.planned.plan.by_address
        due = [
            (obj, change)
            for obj in drift.released.objects
            if (change := planned.get(self._run.redactor.text(self._live.address(obj))))
        ]
        with reporting(self._run, changes):
            missing = [obj for obj, change in due if change.action == "create"]
            for each in self._prerequisites(missing).objects:
                self._cluster.apply(each, force=True)
            for obj, change in sorted(due, key=lambda each: not is_definition(each[0])):
                retry_on_conflict(partial(self._restore, obj, change))
            for extra in drift.extras():
                if extra.address in planned and planned[extra.address].destroys:
                    self._check_again(extra)
                    self._delete(extra.wanted)
            if drift.record and drift.record.address in planned:
                hand_back_to_zarf(self._live, drift.released.objects)
                self._restore_record()
            if not entry_of(self._run).no_wait:
                self._wait([self._live.placed(obj) for obj, _ in due if not may_vanish(obj)])
        resources = resources_of(self._run, self._live, drift.released.objects)
        return Applied(outputs={}, resources=resources, done=changes)

    def _prerequisites(self, missing: Sequence[Object]) -> Prerequisites:
        """The namespaces that went with the objects, and their pull secrets."""
        run, prerequisites = self._run, Prerequisites(self._live, self._run.redactor)
        memory = RenderedFrom.model_validate(run.facts.get(MEMORY, {}))
        home = self._drift.release.namespace
        namespaces = Namespaces(self._cluster, home, memory.namespaces, take_ownership=False)
        if not all(map(namespaces.live, namespaces.used_by(missing))):
            state = load_state(self._cluster) if self._cluster.target.initialised else None
            run.redactor.add(state.secrets() if state else [])
            edits = choose_edits(run.context, self._cluster, state)
            prerequisites.add_namespaces(namespaces, Rendered([*missing], [], memory), state, edits)
        return prerequisites

    def _restore(self, obj: Object, change: Change) -> None:
        # It is looked at again, since an autoscaler may have moved on while the plan was read.
        found = self._drift.inspect(obj)
        if found.finding is None:
            return
        self._check_again(found)
        if found.immutable:
            if not change.destroys:
                raise DunnageError(
                    f"{found.address} now has to be replaced, which the plan did not list",
                    remedy="Fix it again, to see that in the plan.",
                )
            self._delete(found.wanted)
        elif found.edited:
            self._cluster.write(found.edited)
        # What plain Helm has set becomes ours, so that applying takes its additions away.
        hand_back_to_zarf(self._live, [obj])
        try:
            self._cluster.apply(found.wanted, force=True)
        except ApiError as error:
            if not is_invalid(error):
                raise
            if not found.edited:
                self._cluster.write(found.wanted, new=True)
        else:
            disown_edits(self._live, obj)
        if is_definition(obj):
            self._wait([found.wanted])
            self._live.forget_kinds()

    def _delete(self, obj: Object) -> None:
        old = dig(self._live.get(obj), "metadata", "uid")
        self._cluster.delete(obj["apiVersion"], obj["kind"], name_of(obj), namespace_of(obj))
        for _ in poll(self._timeout, self._run.stop):
            if old is None or dig(self._live.get(obj), "metadata", "uid") != old:
                return
        raise DunnageError(
            f"{self._live.address(obj)} is still there after {self._timeout:g} s",
            remedy="Remove what blocks it, such as a finalizer, and fix it again.",
        )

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
    how = "replacing" if each.immutable else "fixing"
    return [
        Problem(
            f"{how} {each.address} would reset fields that ignoreDrift covers",
            "\n".join(each.resets),
            "Correct its other drift by hand, or deploy the package again to reset these fields.",
        )
    ]


def _change(each: ObjectDrift) -> Change:
    finding = each.finding
    assert finding is not None
    if finding.state == "extra":
        change = change_undoing(finding, "forget" if is_kept(each.live) else "delete")
        return change.model_copy(update={"stateless": True})
    if finding.state == "missing":
        return change_undoing(finding, "create", "it was deleted from the cluster")
    if each.immutable:  # Helm would never do this, so it is not `stateless`
        return change_undoing(finding, "replace", "the cluster cannot change that in place")
    return change_undoing(finding, "update")
