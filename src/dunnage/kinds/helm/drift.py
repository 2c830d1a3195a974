"""Comparing a live release with the revision that was deployed. It only reads and dry-runs."""

from __future__ import annotations

import base64
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from dunnage.cluster.api import Cause
from dunnage.cluster.client import ApiError, describe
from dunnage.cluster.documents import Object
from dunnage.cluster.objects import dig, group_kind, name_of, version_of, without_source
from dunnage.kinds.helm.chart import release_of
from dunnage.kinds.helm.diff import Comparer, comparable, less_removed, may_vanish
from dunnage.kinds.helm.field_manager import ZARF, manager_of
from dunnage.kinds.helm.live import LiveObjects, owner_of, retry_on_conflict
from dunnage.kinds.helm.recorded_releases import read_released, shown_health
from dunnage.kinds.helm.releases import read_history
from dunnage.kinds.helm.render import hide_secrets
from dunnage.kinds.helm.uninstall import RELEASE
from dunnage.kinds.shared.cluster import cluster_of
from dunnage.kinds.shared.drift_fix import unignored
from dunnage.process.redaction import MASK
from dunnage.protocol.object_diff import Field, changed_by, differing, leaves, value_at, with_value
from dunnage.protocol.steps import Observed, Run
from dunnage.state.drift import Difference, Finding, ignores

_TEXT_MAPS = ("data", "stringData", "labels", "annotations", "matchLabels", "nodeSelector")


def observe_release(run: Run) -> Observed:
    drift = ReleaseDrift(run)
    objects, inspections = drift.released.objects, drift.inspections()
    findings = [drift.record, *(each.finding for each in (*inspections, *drift.extras()))]
    health = {
        drift.live.address(obj): found
        for obj, each in zip(objects, inspections, strict=True)
        if (found := shown_health(run, obj, each.live))
    }
    return Observed(findings=tuple(filter(None, findings)), health=health)


class ReleaseDrift:
    def __init__(self, run: Run) -> None:
        self._run, self.release, self.cluster = run, release_of(run), cluster_of(run)
        self.released = read_released(run)
        self.history = read_history(self.cluster, self.release)
        self.live = LiveObjects(self.cluster, self.release, self.released.objects)
        self._inspector = Inspector(run, self.live)
        self.record = unignored(run, self._of_record())
        """What is wrong with Helm's own record of the release."""
        later = (self.history.current, self.history.last) if self.record else ()
        self._theirs = {self.live.address(o): o for each in later if each for o in each.objects}
        hide_secrets(run, list(self._theirs.values()))

    def inspect(self, obj: Object) -> ObjectDrift:
        self._run.stop.check()
        return self._inspector.inspect(obj, self._theirs.get(self.live.address(obj)))

    def inspections(self) -> list[ObjectDrift]:
        return self.live.for_each(self.inspect, self.released.objects)

    def extras(self) -> list[ObjectDrift]:
        """The objects that someone else's revision has added."""
        ours, extras = set(map(self.live.address, self.released.objects)), []
        for address, obj in self._theirs.items():
            live = None if address in ours else self.live.get(obj)
            if live and owner_of(live) == self.release:
                shown, reason = self._run.redactor.text(address), "a later revision added it"
                finding = Finding(address=shown, type=obj["kind"], state="extra", reason=reason)
                if unignored(self._run, finding):
                    extras.append(ObjectDrift(shown, self.live.placed(obj), live, finding))
        return extras

    def _of_record(self) -> Finding | None:
        address, last, ours = f"{RELEASE}/{self.release}", self.history.last, self.released
        if last is None:
            reason = "it was uninstalled"
            return Finding(address=address, type=RELEASE, state="missing", reason=reason)
        # A rollback to our revision has a new number, and is as good.
        same = list(map(without_source, last.objects)) == list(map(without_source, ours.objects))
        if same and last.status == "deployed":
            return None
        pairs = {
            "revision": (ours.number, last.number),
            "status": ("deployed", last.status),
            "version": (ours.chart_version, last.chart_version),
        }
        differences = tuple(
            Difference(path=path, wanted=wanted, found=found)
            for path, (wanted, found) in pairs.items()
            if wanted != found
        )
        return Finding(
            address=address,
            type=RELEASE,
            state="changed",
            differences=differences,
            reason="someone else has changed the release",
        )


# The API server says what applying the object again would give. So its defaults and spellings, and
# fields that the release never set, are no difference.
@dataclass(frozen=True)
class ObjectDrift:
    address: str
    wanted: Object
    """To be applied. Fields that are another's to set are as the cluster has them."""
    live: Object | None
    finding: Finding | None = None
    edited: Object | None = None
    """The live object with the fields put back, where applying could not merge them."""
    immutable: bool = False
    """Only deleting and recreating it will restore it."""
    resets: tuple[str, ...] = ()
    """The fields under `ignoreDrift` that putting it back would change all the same."""


class Inspector:
    def __init__(self, run: Run, live: LiveObjects) -> None:
        self._live, self._redactor, self._rules = live, run.redactor, run.step.desired.ignore_drift
        self._comparer = Comparer(live, run.redactor, server_side=True)

    def inspect(self, obj: Object, theirs: Object | None = None) -> ObjectDrift:
        """`theirs` is the object in someone else's later revision, whose additions count too."""
        return retry_on_conflict(lambda: self._inspect(obj, theirs))

    def _inspect(self, obj: Object, theirs: Object | None) -> ObjectDrift:
        address, live = self._redactor.text(self._live.address(obj)), self._live.get(obj)
        wanted = _without_nulls(
            self._live.as_helm_sends(self._comparer.with_controller_fields(obj, live))
        )
        if ignores(self._rules, address) or (live is None and may_vanish(obj)):
            return ObjectDrift(address, wanted, live)
        if live is None:
            missing = Finding(address=address, type=obj["kind"], state="missing")
            return ObjectDrift(address, wanted, None, missing)
        theirs = theirs and self._live.as_helm_sends(theirs)
        fields, conflicting = self._compare(wanted, live, theirs)
        if spared := [each for each in fields if self._is_spared(address, each)]:
            for each in spared:
                wanted = _leaving(wanted, each)
            fields, conflicting = self._compare(wanted, live, theirs)
        if not (fields := [each for each in fields if not self._is_spared(address, each)]):
            return ObjectDrift(address, wanted, live)
        differences = tuple(self._difference(live, each) for each in fields)
        finding = Finding(
            address=address, type=obj["kind"], state="changed", differences=differences
        )
        if conflicting is None:
            # Applying cannot take away what another revision added with a client-side patch.
            added = [each for each in fields if each.wanted is None]
            edited = self._edited(live, added) if theirs and added else None
            resets = self._resets(address, fields)
            return ObjectDrift(address, wanted, live, finding, edited, resets=resets)
        conflicting = [each for each in conflicting if not self._is_spared(address, each)]
        for written in (fields, fields + conflicting):
            if edited := self._edited(live, written):
                resets = self._resets(address, written)
                return ObjectDrift(address, wanted, live, finding, edited, resets=resets)
        whole = Field((), comparable(self._as_recreated(_as_stored(wanted))), comparable(live))
        resets = self._resets(address, [whole])
        return ObjectDrift(address, wanted, live, finding, immutable=True, resets=resets)

    def _resets(self, address: str, written: Sequence[Field]) -> tuple[str, ...]:
        """Find the ignored values inside what is written whole, such as a list or the object."""
        changed = (
            Field((*each.path, *below), None, None)
            for each in (written if self._rules else ())
            for below in leaves(each.found)
            if value_at(each.wanted, below) != value_at(each.found, below)
        )
        paths = (self._redactor.text(str(each)) for each in changed)
        return tuple(path for path in paths if ignores(self._rules, address, path))

    def _compare(
        self, wanted: Object, live: Object, theirs: Object | None
    ) -> tuple[list[Field], list[Field] | None]:
        """What differs. If it cannot be applied, also the foreign fields that may be in its way."""
        cluster = self._live.cluster
        try:
            after = cluster.apply(wanted, dry_run=True, force=True, manager=manager_of(live))
        except ApiError as error:
            if not is_invalid(error):
                raise
        else:
            if version_of(after) != version_of(live):
                raise ApiError(f"{describe(live)} keeps changing", status=409)
            if theirs:
                after = less_removed(after, _as_stored(theirs), _as_stored(wanted))
            return list(differing(comparable(after), comparable(live))), None
        stated = _as_stored(wanted)
        found = list(differing(comparable(self._as_recreated(stated)), comparable(live)))
        fields = [f for f in found if f.wanted is not None and value_at(stated, f.path) is not None]
        # Such as `valueFrom` where the release has `value`.
        parents = {each.path[:-1] for each in fields if each.path[2:]}
        conflicting = [
            each
            for each in found
            if each.wanted is None and any(each.path[: len(p)] == p for p in parents)
        ]
        return fields, conflicting

    def _as_recreated(self, obj: Object) -> Object:
        """The object as the server would store it, found by a dry run under another name."""
        name = f"dry-{name_of(obj)}"[:48].rstrip("-.")
        with suppress(ApiError):
            twin = with_value(obj, ("metadata", "name"), name)
            return self._live.cluster.write(twin, new=True, dry_run=True)
        return obj

    def _edited(self, live: Object, fields: Sequence[Field]) -> Object | None:
        for each in fields:
            path = each.path
            while each.wanted is None and path[1:] and len(value_at(live, path[:-1]) or ()) == 1:
                path = path[:-1]  # an empty `valueFrom` is as much in the way as a full one
            live = with_value(live, path, each.wanted)
        try:
            self._live.cluster.write(live, dry_run=True)
        except ApiError as error:
            if not is_invalid(error):
                raise
            return None
        return live

    def _is_spared(self, address: str, field: Field) -> bool:
        # Charts leave it empty for an injector to fill.
        placeholder = field.path[-1] == "caBundle" and not field.wanted
        return placeholder or ignores(self._rules, address, self._redactor.text(str(field)))

    def _difference(self, live: Object, field: Field) -> Difference:
        secret = group_kind(live) == ("", "Secret") and field.path[0] == "data"
        wanted, found = (
            MASK if secret and each is not None else self._redactor.data(each)
            for each in (field.wanted, field.found)
        )
        return Difference(
            path=self._redactor.text(str(field)),
            wanted=wanted,
            found=found,
            sensitive=secret or (wanted, found) != (field.wanted, field.found),
            manager=changed_by(live, field, ZARF),
        )


def is_invalid(error: ApiError) -> bool:
    """Whether the server refuses the object, or takes it only by client-side apply."""
    return error.status == 422 or Cause.CLIENT_SIDE_ONLY in error.causes


def _leaving(wanted: Object, field: Field) -> Object:
    if field.path[0] == "data" and dig(wanted, "stringData"):
        wanted = with_value(wanted, ("stringData", *field.path[1:]), None)
    left: Object = with_value(wanted, field.path, field.found)
    return left


def _as_stored(obj: Object) -> Object:
    if group_kind(obj) != ("", "Secret") or not obj.get("stringData"):
        return obj
    texts = obj["stringData"].items()
    data = {key: base64.b64encode(str(text or "").encode()).decode() for key, text in texts}
    rest = {key: value for key, value in obj.items() if key != "stringData"}
    return rest | {"data": (obj.get("data") or {}) | data}


def _without_nulls(value: Any) -> Any:
    """A template that prints `annotations:` and nothing more has set nothing."""
    if isinstance(value, list):
        return list(map(_without_nulls, value))
    if not isinstance(value, dict):
        return value
    return {
        # In these, the server takes null for an empty text.
        key: item if key in _TEXT_MAPS and isinstance(item, dict) else _without_nulls(item)
        for key, item in value.items()
        if item is not None
    }
