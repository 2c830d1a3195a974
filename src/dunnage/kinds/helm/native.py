"""The objects of a release's plan as a native form: each as it is, and as it will be applied."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from dunnage.cluster.documents import Object
from dunnage.cluster.objects import group_kind, hook_events
from dunnage.kinds.helm.chart import release_of
from dunnage.kinds.helm.drift import ReleaseDrift
from dunnage.kinds.helm.inventory import Inventory, releases_of
from dunnage.kinds.helm.live import LiveObjects, unless_forbidden
from dunnage.kinds.helm.planned_release import PlannedRelease
from dunnage.kinds.helm.releases import ReleaseId
from dunnage.kinds.helm.standing import read_standing
from dunnage.kinds.shared.cluster import cluster_of
from dunnage.kinds.shared.drift_fix import is_fix
from dunnage.process.redaction import MASK
from dunnage.process.secret_settings import without_secret_settings
from dunnage.protocol.native import NativeForm
from dunnage.protocol.steps import Run

_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
_TESTS = {"test", "test-success"}
Wanted = dict[str, list[Object]]
"""By role: `object`, `hook`, `standing` for CRDs and declared Namespaces, and `generated`."""


def native_form(run: Run) -> NativeForm:
    """The form of `run.planned`, which is a plan to deploy, to fix or to remove."""
    release, wanted = _wanted(run)
    everything = [obj for objects in wanted.values() for obj in objects]
    live = LiveObjects(cluster_of(run), release, everything)
    roles = [role for role, objects in wanted.items() for _ in objects]
    found = live.for_each(lambda obj: unless_forbidden(lambda: live.get(obj), None), everything)
    actions = {each.address: each.action for each in run.planned.plan.changes}

    def entry(address: str, role: str, before: Object | None, after: Object | None) -> Any:
        action = actions.get(run.redactor.text(address), "no-op")
        sides = {"before": before and _without_bookkeeping(before), "after": after}
        return {"address": address, "role": role, "action": action, **sides}

    entries: list[Any] = []
    addresses: set[str] = set()
    for role, obj, before in zip(roles, everything, found, strict=True):
        address = live.address(obj)
        if role in ("object", "hook") or address not in addresses:
            entries.append(entry(address, role, before, live.placed(obj)))
            addresses.add(address)
    deleted = {address for address, action in actions.items() if action == "delete"}
    if deleted:
        inventory = Inventory.read(run, live)
        going = (a for a in inventory.entries if run.redactor.text(a) in deleted - addresses)
        entries += (entry(e.address, e.entry.role, e.live, None) for e in inventory.held(going))
    masked = [each | dict(_masked(run, each)) for each in entries]
    return NativeForm(format="kubernetes-objects", real=entries, masked=masked)


def _wanted(run: Run) -> tuple[ReleaseId, Wanted]:
    if run.planned.plan.destroy:
        return next(iter(releases_of(run.facts)), ReleaseId("default", "")), {}
    if is_fix(run):
        objects = ReleaseDrift(run).objects
        return release_of(run), {"object": list(objects), "standing": list(read_standing(run))}
    planned = PlannedRelease.model_validate_json(run.planned.artifact)
    return release_of(run), {
        "object": planned.objects,
        "hook": [each for each in planned.hooks if set(hook_events(each)) - _TESTS],
        "standing": planned.standing,
        "generated": planned.groundwork,
    }


def _without_bookkeeping(live: Object) -> Object:
    """kubectl's annotation repeats the whole object, with secrets that it may have had."""
    metadata = {key: each for key, each in live["metadata"].items() if key != "managedFields"}
    if _LAST_APPLIED in (notes := metadata.get("annotations") or {}):
        metadata["annotations"] = {key: text for key, text in notes.items() if key != _LAST_APPLIED}
    return live | {"metadata": metadata}


def _masked(run: Run, entry: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    yield "address", run.redactor.text(entry["address"])
    for side in ("before", "after"):
        obj = entry[side]
        if obj and group_kind(obj) == ("", "Secret"):
            obj = obj | {
                key: dict.fromkeys(obj[key], MASK) if isinstance(obj[key], dict) else MASK
                for key in ("data", "stringData")
                if obj.get(key)
            }
        yield side, without_secret_settings(run.redactor.data(obj), "", run.named_secrets)
