"""Making the comparer's verdict true, around Helm's apply or in place of it.

A server-side apply removes only the fields that its manager applied before. So whatever else has
to go is first recorded as that manager's, and the one apply then makes the whole change, after any
hooks. A client-side apply has no such lever, so edits before and after it do what it cannot.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from dunnage.cluster.documents import Object
from dunnage.cluster.objects import dig, without_source
from dunnage.errors import DunnageError, raise_errors
from dunnage.kinds.helm.controller_fields import REPLICAS, filled_in
from dunnage.kinds.helm.deletions import masked
from dunnage.kinds.helm.diff import Comparer, Comparison
from dunnage.kinds.helm.dry_runs import edit, try_edit
from dunnage.kinds.helm.field_manager import (
    disown_edits,
    hand_back_to_zarf,
    manager_of,
    set_managed_fields,
    take_as_baseline,
)
from dunnage.kinds.helm.field_owners import BEFORE_ADOPTION, Owners, claiming
from dunnage.kinds.helm.live import LiveObjects, owner_of, retry_on_conflict
from dunnage.kinds.helm.replacement import delete_for_replacement
from dunnage.kinds.helm.spellings import comparable
from dunnage.kinds.helm.verdicts import change_of, kept_from_replacement, refusal_problem
from dunnage.protocol.changes import Change
from dunnage.protocol.destroy_rule import describe, needing_permission
from dunnage.protocol.object_diff import value_at, with_value
from dunnage.protocol.steps import Run


class Convergence:
    def __init__(
        self, run: Run, live: LiveObjects, *, server_side: bool, in_release: bool = True
    ) -> None:
        self._run, self._live, self._cluster = run, live, live.cluster
        self._server_side = server_side
        self._comparer = Comparer(
            live, run.redactor, server_side=server_side, in_release=in_release
        )
        self._unsettled: list[Object] = []
        self._earlier: tuple[Sequence[Object], Sequence[Object]] = ((), ())
        self._filled: list[tuple[Object, Object]] = []
        self.scaled: list[Object] = []
        """What a rollback makes anew with its live replica count, which its manifest lacks."""

    def prepare(
        self,
        wanted: Sequence[Object],
        stored: Sequence[Object],
        approved: Sequence[Change],
        unfinished: Sequence[Object] = (),
    ) -> None:
        """Clear the way for Helm's install or upgrade. `approved` are the plan's changes."""
        address, mask = self._live.address, self._run.redactor.text
        listed = {each.address for each in approved if each.action != "create"}
        before = {address(each): without_source(each) for each in stored}
        due = [
            each
            for each in wanted
            if mask(address(each)) in listed
            or before.get(address(each)) not in (None, without_source(each))
        ]
        compared = self._comparer.compare(due, stored, unfinished)
        self._check_approved(compared, approved)
        for each in compared:
            if each.live and each.is_new and owner_of(each.live) != self._live.release:
                take_as_baseline(self._live, each.wanted)
        self._make_way(compared, stored, unfinished)

    def prepare_rollback(
        self, good: Sequence[Object], failed: Sequence[Object], approved: Sequence[Change]
    ) -> None:
        """Clear the way for Helm's rollback. It replaces only what the upgrade was to replace."""
        compared = self._comparer.compare(good, failed)
        allowed = [each for each in compared if not self._unapproved([each], approved)]
        self._make_way(allowed, failed, ())
        unscaled = {self._live.address(each) for each in good if dig(each, *REPLICAS) is None}
        self.scaled = [
            with_value(each.wanted, REPLICAS, replicas)
            for each in allowed
            if each.immutable and each.address in unscaled
            if (replicas := dig(each.live, *REPLICAS)) is not None
        ]
        # Helm applies the revision as it was stored, with the blanks that others have filled since.
        pairs = zip(self._live.distinct(good), compared, strict=True)
        self._filled = [(obj, c.live) for obj, c in pairs if c.live and not c.immutable]

    def finish(self) -> None:
        """Do what Helm has left undone."""
        for obj, before in self._filled:
            retry_on_conflict(partial(self._refill, obj, before))
        for obj in self.scaled:
            retry_on_conflict(partial(self._disown_replicas, obj))
        for obj in self._unsettled:
            retry_on_conflict(partial(self._settle, obj))

    def apply(self, obj: Object, stored: Object | None, approved: Sequence[Change]) -> None:
        """Write one object without Helm."""
        retry_on_conflict(lambda: self.write(self._comparer.one(obj, stored), approved))

    def write(self, found: Comparison, approved: Sequence[Change]) -> None:
        """Make the object what the comparison says. It is a 409 if it has changed since."""
        sent, live = self._comparer.as_sent(found.wanted), found.live
        self._check_approved([found], approved)
        if live and found.refusal:
            raise_errors([self._run.redactor.problem(refusal_problem(found))])
        if live and found.immutable:
            delete_for_replacement(self._run, self._live, live, found.wanted)
        if self._server_side:
            if live and not found.immutable:
                self._claim(found)
                hand_back_to_zarf(self._live, [sent])
                disown_edits(self._live, sent)
            self._cluster.apply(sent, force=True)
        elif live and found.after and not found.immutable:
            edit(self._cluster, live, found.after)
        else:
            self._cluster.write(sent, new=True)

    def _unapproved(
        self, compared: Sequence[Comparison], approved: Sequence[Change]
    ) -> list[Change]:
        replaced = (change_of(each, self._live) for each in compared if each.immutable)
        listed = [each for each in approved if each.action == "replace"]
        return needing_permission((masked(self._run, each) for each in replaced), listed)

    def _check_approved(self, compared: Sequence[Comparison], approved: Sequence[Change]) -> None:
        raise_errors(problem for each in compared for problem in kept_from_replacement(each))
        if unapproved := self._unapproved(compared, approved):
            raise DunnageError(
                "an object now has to be replaced in a way that the plan did not show",
                detail=describe(unapproved),
                remedy="Run the command again, to see that in the plan.",
            )

    def _make_way(
        self, compared: Sequence[Comparison], stored: Sequence[Object], unfinished: Sequence[Object]
    ) -> None:
        self._earlier = (stored, unfinished)
        changing = [each for each in compared if each.live and each.differs and not each.refusal]
        for each in changing:
            if each.removals or each.obstacles:
                retry_on_conflict(partial(self._unblock, each.wanted))
        for each in changing:  # last, since it cannot be undone
            if each.immutable and each.live:
                self._run.stop.check()
                delete_for_replacement(self._run, self._live, each.live, each.wanted)
        if not self._server_side:
            self._unsettled = [each.wanted for each in changing if not each.immutable]

    def _again(self, obj: Object) -> Comparison:
        stored, unfinished = (
            [each for each in objects if self._live.address(each) == self._live.address(obj)]
            for objects in self._earlier
        )
        return self._comparer.one(obj, stored[-1] if stored else None, unfinished)

    def _unblock(self, obj: Object) -> None:
        found = self._again(obj)
        if found.live is None or found.after is None or found.immutable or found.refusal:
            return
        if self._server_side:
            self._claim(found)
        elif found.obstacles:
            # Only these parts, if they are valid alone: the rest is for Helm, after its hooks.
            target = comparable(found.live)
            for path in found.obstacles:
                target = with_value(target, path, value_at(found.after, path))
            is_valid = isinstance(try_edit(self._cluster, found.live, target), dict)
            edit(self._cluster, found.live, target if is_valid else found.after)

    def _claim(self, found: Comparison) -> None:
        if found.live and found.removals:
            entries = claiming(found.live, found.removals, manager_of(found.live))
            set_managed_fields(self._cluster, found.live, entries)

    def _disown_replicas(self, obj: Object) -> None:
        """Or else the next apply, which does not state them, would remove them."""
        if live := self._live.get(obj):
            set_managed_fields(self._cluster, live, claiming(live, [REPLICAS], BEFORE_ADOPTION))

    def _settle(self, obj: Object) -> None:
        found = self._again(obj)
        if found.live and found.after and found.differs and not (found.immutable or found.refusal):
            edit(self._cluster, found.live, found.after)

    def _refill(self, obj: Object, before: Object) -> None:
        for blank in filled_in(obj, before):
            path, value = blank.stored_at, blank.found
            manager = Owners.of(before, path).last_other
            if manager and (live := self._live.get(obj)) and value_at(live, path) != value:
                target = with_value(comparable(live), path, value)
                edit(self._cluster, live, target, manager=manager)
