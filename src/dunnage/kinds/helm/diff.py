"""How live objects differ from a release's manifest, stored or new. It changes nothing.

The API server says what applying would give, so its defaults, and fields that the manifest never
set, are no difference.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from dunnage.cluster.client import ApiError
from dunnage.cluster.documents import Object, unshared
from dunnage.cluster.objects import (
    dig,
    group_kind,
    is_definition,
    name_of,
    version_of,
    without_source,
)
from dunnage.kinds.helm.field_manager import HELM, ZARF, manager_of
from dunnage.kinds.helm.live import LiveObjects, unless_forbidden
from dunnage.process.redaction import Redactor
from dunnage.protocol.changes import AttributeChange, Versions, attribute_changes

_CONFLICT = re.compile(r'conflicts? with "([^"]*)"[^:\n]*:((?: \S[^\n]*)|(?:\n- [^\n]+)+)')
# It repeats the whole object, a Secret's values included.
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


@dataclass(frozen=True)
class Comparison:
    address: str
    wanted: Object
    """With the fields that are a controller's to set as the cluster has them."""
    live: Object | None
    attributes: tuple[AttributeChange, ...] = ()
    """From what is live to what is wanted, with secrets masked."""
    conflicts: dict[str, str] = field(default_factory=dict)
    """Each field that someone else has set otherwise, and their field manager."""
    taken_back: frozenset[str] = frozenset()
    """Those of them that the stored manifest sets too."""
    restated: bool = False
    """The stored manifest says it differently, which may or may not change the object."""
    is_new: bool = False
    """The stored manifest lacks it."""
    refusal: ApiError | None = None

    @property
    def missing(self) -> bool:
        return self.live is None and (self.restated or not may_vanish(self.wanted))

    @property
    def differs(self) -> bool:
        return self.missing or bool(self.attributes or self.refusal)


class Comparer:
    def __init__(self, live: LiveObjects, redactor: Redactor, *, server_side: bool) -> None:
        self._live, self._redactor, self._server_side = live, redactor, server_side
        self._autoscalers: dict[str, list[Object]] = {}

    def compare(self, wanted: Sequence[Object], stored: Sequence[Object]) -> list[Comparison]:
        before = {self._live.address(each): each for each in stored}
        return self._live.for_each(
            lambda obj: self._one(obj, before.get(self._live.address(obj))), wanted
        )

    def _one(self, obj: Object, recorded: Object | None, *, again: bool = False) -> Comparison:
        address, live = self._live.address(obj), self._live.get(obj)
        wanted = self.with_controller_fields(obj, live)
        stored = recorded and self.with_controller_fields(recorded, live)
        restated = stored is None or without_source(stored) != without_source(wanted)
        if live is None and not restated and may_vanish(obj):
            return Comparison(address, wanted, None)
        after, conflicts, refusal = self._try(wanted, live)
        if live and after and version_of(live) != version_of(after) and not again:
            # What someone wrote since it was read would pass for a change of ours.
            return self._one(obj, recorded, again=True)
        taken_back = set(conflicts) if stored else set()
        if stored and conflicts and restated:
            taken_back &= self._try(stored, live)[1].keys()
        if live is None or after is None:
            before, after = live and stored, wanted
        else:
            before = live
            if stored and not self._server_side:
                after = less_removed(after, without_source(stored), without_source(wanted))
        attributes = differences(before, after, self._redactor)
        return Comparison(
            address=address,
            wanted=wanted,
            live=live,
            attributes=attributes,
            conflicts=conflicts,
            taken_back=frozenset(taken_back),
            restated=restated,
            is_new=stored is None,
            refusal=refusal,
        )

    def _try(
        self, obj: Object, live: Object | None
    ) -> tuple[Object | None, dict[str, str], ApiError | None]:
        if not self._live.could_exist(obj):
            return None, {}, None
        sent, manager, cluster = self._live.as_helm_sends(obj), manager_of(live), self._live.cluster
        conflicts: dict[str, str] = {}
        try:
            try:
                return cluster.apply(sent, dry_run=True, manager=manager), {}, None
            except ApiError as error:
                if error.status != 409:
                    raise
                conflicts = conflicts_in(str(error))
            return cluster.apply(sent, dry_run=True, force=True, manager=manager), conflicts, None
        except ApiError as error:
            return None, conflicts, error

    def with_controller_fields(self, obj: Object, live: Object | None) -> Object:
        if live is None:
            return obj
        if obj.get("aggregationRule") and "rules" in obj:
            return obj | {"rules": live.get("rules")}
        replicas = dig(live, "spec", "replicas")
        if dig(obj, "spec", "replicas") not in (None, replicas) and self._is_autoscaled(obj):
            # An autoscaler leaves alone what stands at 0, so it is not the one who did that.
            return obj | {"spec": obj["spec"] | {"replicas": replicas}} if replicas else obj
        return obj

    def _is_autoscaled(self, obj: Object) -> bool:
        namespace = self._live.namespace(obj)
        if namespace not in self._autoscalers:
            kind = ("autoscaling/v1", "HorizontalPodAutoscaler")
            read = partial(self._live.cluster.list, *kind, namespace)
            self._autoscalers[namespace] = unless_forbidden(read, [])
        targets = (each["spec"]["scaleTargetRef"] for each in self._autoscalers[namespace])
        return any((each["kind"], each["name"]) == (obj["kind"], name_of(obj)) for each in targets)


def conflicts_in(message: str) -> dict[str, str]:
    return {
        path.strip().removeprefix("- "): manager
        for manager, paths in _CONFLICT.findall(message)
        for path in paths.strip().splitlines()
        if manager not in (ZARF, HELM)
    }


def differences(
    before: Object | None, after: Object, redactor: Redactor
) -> tuple[AttributeChange, ...]:
    old, new = comparable(before) if before else {}, comparable(after)
    if before is None and is_definition(after):
        new["spec"] = {k: v for k, v in new.get("spec", {}).items() if k != "versions"}
    mask: Any = False
    if group_kind(after) == ("", "Secret"):
        mask = {key: _each_key(old.get(key), new.get(key)) for key in ("data", "stringData")}
    return attribute_changes(Versions(old, new, False, mask, mask), redactor)


def _each_key(*values: Any) -> Any:
    if not all(isinstance(each, dict | None) for each in values):
        return True
    return {key: True for each in values for key in each or ()}


def comparable(obj: Object) -> Object:
    """The object without its identity, its status and the metadata that the server sets."""
    copy = without_source(obj)
    kept = ("labels", "annotations", "finalizers", "ownerReferences")
    copy["metadata"] = {key: value for key, value in copy["metadata"].items() if key in kept}
    copy["metadata"].get("annotations", {}).pop(_LAST_APPLIED, None)
    copy["metadata"] = {key: value for key, value in copy["metadata"].items() if value} or None
    return {k: v for k, v in copy.items() if k not in ("apiVersion", "kind", "status")}


def less_removed(after: Any, stored: Any, wanted: Any) -> Any:
    """Client-side apply removes what left the manifest, which a server's dry run cannot know."""
    if all(isinstance(each, dict) for each in (after, stored, wanted)):
        return {
            key: less_removed(value, stored.get(key), wanted.get(key))
            for key, value in after.items()
            if key in wanted or key not in stored
        }
    if all(isinstance(each, list) for each in (after, stored, wanted)):
        old, new = ({dig(item, "name"): item for item in each} for each in (stored, wanted))
        return [
            less_removed(item, old.get(name), new.get(name)) if name else item
            for item in after
            if (name := dig(item, "name")) in new or name not in old
        ]
    return unshared(after)


def may_vanish(obj: Object) -> bool:
    return not name_of(obj) or dig(obj, "spec", "ttlSecondsAfterFinished") is not None
