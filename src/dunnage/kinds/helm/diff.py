"""The one comparer of live objects with a manifest, for a plan, a deploy, drift and its fix.

The API server's dry run says what applying would give, with its defaults and its webhooks. A
three-way merge with the last applied manifest says what has to go besides. `converge.py` makes the
verdict true. Nothing here changes the cluster.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from dunnage.cluster.api import ApiError
from dunnage.cluster.client import describe
from dunnage.cluster.documents import Object
from dunnage.cluster.objects import (
    dig,
    group_kind,
    is_definition,
    name_of,
    version_of,
    without_source,
)
from dunnage.kinds.helm import dry_runs
from dunnage.kinds.helm.controller_fields import REPLICAS, ControllerFields
from dunnage.kinds.helm.field_manager import manager_of
from dunnage.kinds.helm.field_owners import Owners, managed_paths
from dunnage.kinds.helm.live import LiveObjects, retry_on_conflict
from dunnage.kinds.helm.merge import Merge
from dunnage.kinds.helm.spellings import as_stored, comparable, is_default, without_overridden_env
from dunnage.process.redaction import Redactor
from dunnage.protocol.changes import AttributeChange, Versions, attribute_changes
from dunnage.protocol.object_diff import Field, FieldPath, differing, value_at, with_value

Additions = Callable[[FieldPath], bool]
"""Says whether a field that someone added by hand is to go."""


@dataclass(frozen=True)
class Comparison:
    address: str
    wanted: Object
    """What to apply. It leaves the fields that are a controller's as the cluster has them."""
    live: Object | None
    after: Object | None = None
    """What the live object becomes, in comparable form."""
    attributes: tuple[AttributeChange, ...] = ()
    """From what is live to what is wanted, with secrets masked."""
    conflicts: dict[str, str] = field(default_factory=dict)
    """Each field that someone else has set otherwise, and their field manager."""
    taken_back: frozenset[str] = frozenset()
    """Those of them that the release has set before, or that hold only a default."""
    restated: bool = False
    """The stored manifest says it differently, which may or may not change the object."""
    is_new: bool = False
    """The stored manifest lacks it."""
    removals: tuple[FieldPath, ...] = ()
    """The fields that have to go, and that applying alone may not remove."""
    obstacles: tuple[FieldPath, ...] = ()
    """The parts that a client-side apply would fail to merge."""
    immutable: tuple[str, ...] = ()
    """The fields that cannot be changed in place, so that the object has to be replaced."""
    refusal: ApiError | None = None
    """Why the server gave no result. `after` is then an estimate."""

    @property
    def fields(self) -> list[Field]:
        if self.live is None or self.after is None:
            return []
        return list(differing(self.after, comparable(self.live)))

    @property
    def missing(self) -> bool:
        return self.live is None and (self.restated or not may_vanish(self.wanted))

    @property
    def differs(self) -> bool:
        return self.missing or bool(self.attributes)


class Comparer:
    def __init__(
        self, live: LiveObjects, redactor: Redactor, *, server_side: bool, in_release: bool = True
    ) -> None:
        """Objects that are not `in_release` are applied without Helm's label and annotations."""
        self._live, self._cluster, self._redactor = live, live.cluster, redactor
        self._server_side = server_side
        self.as_sent = live.as_helm_sends if in_release else live.placed
        self.controllers = ControllerFields(live, server_side=server_side)

    def compare(
        self, wanted: Sequence[Object], stored: Sequence[Object], unfinished: Sequence[Object] = ()
    ) -> list[Comparison]:
        """`stored` was applied last. `unfinished` are the objects of any later revisions."""
        address = self._live.address
        before = {address(each): each for each in stored}
        later: dict[str, list[Object]] = {}
        for each in unfinished:
            later.setdefault(address(each), []).append(each)
        staying = set(map(address, wanted))
        self.controllers.disregard([obj for key, obj in before.items() if key not in staying])
        return self._live.for_each(
            lambda obj: self.one(obj, before.get(address(obj)), later.get(address(obj), ())),
            self._live.distinct(wanted),
        )

    def one(
        self,
        obj: Object,
        recorded: Object | None,
        unfinished: Sequence[Object] = (),
        additions: Additions | None = None,
    ) -> Comparison:
        # What someone writes between the read and a dry run would pass for a change of ours.
        return retry_on_conflict(partial(self._one, obj, recorded, unfinished, additions))

    def with_controller_fields(
        self, obj: Object, live: Object | None, recorded: Object | None = None
    ) -> Object:
        obj = without_overridden_env(obj) if self._server_side else obj
        return self.controllers.left_to_them(obj, live, recorded) if live else obj

    def _one(
        self,
        obj: Object,
        recorded: Object | None,
        unfinished: Sequence[Object],
        additions: Additions | None,
    ) -> Comparison:
        live = self._live.get(obj)
        wanted = self.with_controller_fields(obj, live, recorded)
        stored = recorded and self.with_controller_fields(recorded, live)
        restated = stored is None or without_source(stored) != without_source(wanted)
        found = Comparison(
            self._live.address(obj), wanted, live, restated=restated, is_new=stored is None
        )
        if live is None:
            return self._absent(found) if found.missing else found
        later = (self.with_controller_fields(each, live) for each in unfinished)
        earlier = [self.as_sent(each) for each in (stored, *later) if each]
        merge = partial(Merge, live, self.as_sent(wanted), earlier, removes_addition=additions)
        found = self._tried(found, live, merge())
        if found.after is None:
            found = self._refused(found, live, merge(estimating=True).result)
        elif found.fields:
            found = self._without_stamps(found, live, stored)
        assert found.after is not None
        attributes = _attributes(live, comparable(live), found.after, self._redactor)
        return replace(found, attributes=attributes, taken_back=_taken_back(found, live, earlier))

    def _absent(self, found: Comparison) -> Comparison:
        sent = self.as_sent(found.wanted)
        after: Object | ApiError | None = None
        if self._live.could_exist(sent) and self._server_side:
            after = dry_runs.try_apply(self._cluster, sent, manager_of(None))[0]
        elif self._live.could_exist(sent):
            after = dry_runs.try_create(self._cluster, sent)
        shown = after if isinstance(after, dict) else found.wanted
        refusal = after if isinstance(after, ApiError) else None
        return replace(found, attributes=differences(None, shown, self._redactor), refusal=refusal)

    def _tried(self, found: Comparison, live: Object, merge: Merge) -> Comparison:
        """Ask the server. The result has either `after` or a `refusal`."""
        after: Object | ApiError = live
        removals, in_the_way = merge.removed, list[FieldPath]()
        if self._server_side:
            sent = self.as_sent(found.wanted)
            after, conflicts = dry_runs.try_apply(self._cluster, sent, manager_of(live))
            found = replace(found, conflicts=conflicts)
        if isinstance(after, ApiError):
            if dry_runs.refused_fields(after):
                refusal = after
                after, in_the_way = self._edited(live, merge)
                if not (removals or in_the_way or isinstance(after, ApiError)):
                    after = refusal  # nothing can be done that would change the apply's outcome
        elif not self._server_side:
            after, in_the_way = self._edited(live, merge)
        elif version_of(after) != version_of(live):
            raise ApiError(f"{describe(live)} keeps changing", status=409)
        elif removals := [each for each in removals if value_at(after, each) is not None]:
            target = dry_runs.without(comparable(after), removals)
            after, in_the_way = dry_runs.clear_the_way(self._cluster, live, target, merge.unstated)
        obstacles = (*merge.awkward, *(each[:-1] or each for each in in_the_way))
        found = replace(found, removals=(*removals, *in_the_way), obstacles=obstacles)
        if isinstance(after, ApiError):
            return replace(found, refusal=after)
        return replace(found, after=comparable(after))

    def _edited(self, live: Object, merge: Merge) -> tuple[Object | ApiError, list[FieldPath]]:
        if merge.result == comparable(live) and not self._server_side:
            return live, []
        return dry_runs.clear_the_way(self._cluster, live, merge.result, merge.unstated)

    def _refused(self, found: Comparison, live: Object, estimate: Object) -> Comparison:
        """Turn a refusal into a replacement, if the server would take the object as a new one."""
        assert found.refusal is not None
        fields, found = dry_runs.refused_fields(found.refusal), replace(found, after=estimate)
        if not (fields and found.fields) or any(each.startswith("status") for each in fields):
            return found
        refusal = dry_runs.try_create(self._cluster, self.as_sent(found.wanted), live)
        if refusal and not refusal.lacks_permission:
            return replace(found, refusal=refusal)
        if group_kind(live) == ("apps", "StatefulSet") and dig(found.wanted, *REPLICAS) is None:
            # A new one would have one replica, and give up the other pods.
            scaled = with_value(found.wanted, REPLICAS, dig(estimate, *REPLICAS))
            found = replace(found, wanted=found.wanted if dig(estimate, *REPLICAS) == 1 else scaled)
        return replace(found, immutable=tuple(dict.fromkeys(fields)), refusal=None)

    def _without_stamps(self, found: Comparison, live: Object, stored: Object | None) -> Comparison:
        """Leave out what any write at all would change, such as a webhook's timestamp."""
        before, after = comparable(live), found.after
        idle = dry_runs.try_edit(self._cluster, live, before)
        if isinstance(idle, ApiError):
            return found
        old, new = (each and as_stored(self.as_sent(each)) for each in (stored, found.wanted))
        for stamp in differing(comparable(idle), before):
            if value_at(old, stamp.path) == value_at(new, stamp.path):
                after = with_value(after, stamp.path, stamp.found)
        return replace(found, after=after and comparable(after))


def _taken_back(found: Comparison, live: Object, earlier: Sequence[Object]) -> frozenset[str]:
    def is_ours(path: FieldPath) -> bool:
        was_stated = any(value_at(each, path) is not None for each in earlier)
        is_unset = is_default(path, value_at(live, path), value_at(live, path[:-1]))
        return was_stated or (is_unset and not Owners.of(live, path).controllers)

    paths = managed_paths(live) if found.conflicts and earlier else {}
    return frozenset(each for each in found.conflicts if each in paths and is_ours(paths[each]))


def differences(
    before: Object | None, after: Object, redactor: Redactor
) -> tuple[AttributeChange, ...]:
    old, new = comparable(before) if before else {}, comparable(after)
    if before is None and is_definition(after):
        new["spec"] = {k: v for k, v in new.get("spec", {}).items() if k != "versions"}
    return _attributes(after, old, new, redactor)


def _attributes(
    obj: Object, old: Object, new: Object, redactor: Redactor
) -> tuple[AttributeChange, ...]:
    old, new = (each | {"metadata": each.get("metadata") or None} for each in (old, new))
    mask: Any = False
    if group_kind(obj) == ("", "Secret"):
        mask = {key: _each_key(old.get(key), new.get(key)) for key in ("data", "stringData")}
    return attribute_changes(Versions(old, new, False, mask, mask), redactor)


def _each_key(*values: Any) -> Any:
    if not all(isinstance(each, dict | None) for each in values):
        return True
    return {key: True for each in values for key in each or ()}


def may_vanish(obj: Object) -> bool:
    return not name_of(obj) or dig(obj, "spec", "ttlSecondsAfterFinished") is not None
