"""What Helm or a fix would delete, and which of it holds data.

These functions only describe. `protocol/destroy_rule.py` decides what needs permission.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence

from dunnage.cluster.documents import Object
from dunnage.cluster.objects import (
    HOOK,
    annotation,
    dig,
    group_kind,
    hook_events,
    is_definition,
    is_kept,
    name_of,
)
from dunnage.kinds.helm.dependents import CLAIM, Dependents
from dunnage.kinds.helm.field_owners import Owners
from dunnage.kinds.helm.inventory import Held, Inventory
from dunnage.kinds.helm.live import LiveObjects
from dunnage.protocol.changes import Action, Change
from dunnage.protocol.destroy_rule import some_of
from dunnage.protocol.steps import Run

_NAMESPACE, _STATEFUL_SET = ("", "Namespace"), ("apps", "StatefulSet")
_STORAGE = {
    ("", CLAIM): "the data on its volume is lost",
    ("", "PersistentVolume"): "the data on it may be lost",
}
_REPLICAS = ("spec", "replicas")
_RETENTION = ("spec", "persistentVolumeClaimRetentionPolicy")


def with_data_loss(change: Change, found: Object, contents: Dependents) -> Change:
    """Say on a change that deletes this live object whether data goes with it, and which."""
    held: list[str] = []
    lost = _STORAGE.get(group_kind(found), "")
    if is_definition(found):
        held = contents.of_definition(found)
    elif group_kind(found) == _NAMESPACE:
        held, lost = contents.of_namespace(name_of(found)), "everything in it is deleted too"
    elif claims := contents.owned_claims(found):
        lost = f"it owns {some_of(claims)}, whose data is lost"
    elif group_kind(found) == _STATEFUL_SET and dig(found, *_RETENTION, "whenDeleted") == "Delete":
        lost = "its retention policy deletes its claims too"
    if held:
        lost = f"it holds {some_of(held)}, which would be deleted too"
    if not lost:
        return change
    reason = "; ".join(filter(None, (change.reason, lost)))
    update = {"holds_data": True, "stateless": False, "contains": tuple(held), "reason": reason}
    return change.model_copy(update=update)


def deletions(inventory: Inventory, leaving: Sequence[Held]) -> list[Change]:
    """Plan what becomes of objects that leave the deployment: each is deleted or forgotten.

    One is forgotten too if Kubernetes would delete with it something that has to stay.
    """
    if not leaving:
        return []
    live, contents = inventory.live, Dependents(inventory.live)
    spared = inventory.protected() | {each.address for each in leaving if each.why_spared}

    def planned(each: Held) -> Change:
        if each.why_spared:
            return _change(live, each.live, "forget", each.why_spared)
        change = with_data_loss(_change(live, each.live, "delete"), each.live, contents)
        within = (*change.contains, *contents.owned_claims(each.live)) if change.holds_data else ()
        if inside := sorted((spared | contents.kept).intersection(within)):
            reason = f"it is kept, because it holds {some_of(inside)}, which has to stay"
            return _change(live, each.live, "forget", reason)
        return change

    return list(map(planned, leaving))


def upgrade_deletions(
    inventory: Inventory,
    wanted: Sequence[Object],
    standing: Sequence[Object],
    passes: Mapping[str, str],
) -> list[Change]:
    """Plan what becomes of the part's other objects when it deploys `wanted`.

    `standing` is what it declares outside the release, and `passes` what other parts take over.
    """
    live = inventory.live
    # Plain Helm keeps a Namespace in the release and dunnage does not. That is no reason to
    # delete it.
    namespaces = {live.release.namespace, *map(live.namespace, wanted)}
    used = {*map(live.address, standing), *(f"Namespace/{each}" for each in namespaces)}
    used.update(address for address, taker in passes.items() if not taker)
    changes = [
        Change(address=a, type=entry.kind, action="move", reason=f"it passes to {taker}")
        for a, taker in passes.items()
        if taker and (entry := inventory.entries.get(a))
    ]
    leaving = [each for each in inventory.unwanted(wanted) if not passes.get(each.address)]
    changes += deletions(inventory, [each for each in leaving if each.address not in used])
    reason = "the package still uses it"
    changes += (_change(live, e.live, "forget", reason) for e in leaving if e.address in used)
    # What Helm no longer lists was dealt with earlier, unless it is still to be deleted.
    settled = {
        each.address
        for each in leaving
        if each.address not in inventory.listed
        if each.why_spared or each.terminating
    }
    return [each for each in changes if each.address not in settled]


def scaled_away_claims(live: LiveObjects, wanted: Iterable[Object]) -> list[Change]:
    """Plan the deletion of the claims that StatefulSets with `whenScaled: Delete` give up."""
    changes, contents = [], Dependents(live)
    for obj in (each for each in wanted if group_kind(each) == _STATEFUL_SET):
        if (found := live.get(obj)) is None:
            continue
        policy = dig(obj, *_RETENTION, "whenScaled") or dig(found, *_RETENTION, "whenScaled")
        if policy != "Delete":
            continue
        templates = "|".join(
            re.escape(name_of(each)) for each in dig(found, "spec", "volumeClaimTemplates") or ()
        )
        going = set(_ordinals(found, found)) - set(_ordinals(obj, found))
        reason = f"{live.address(obj)} is scaled down, and its retention policy deletes the data"
        for claim in contents.claims_in(live.namespace(obj)):
            named = re.fullmatch(
                rf"(?:{templates})-{re.escape(name_of(obj))}-(\d+)", name_of(claim)
            )
            if named and int(named[1]) in going:
                change = _change(live, claim, "delete", reason)
                changes.append(change.model_copy(update={"holds_data": True, "stateless": False}))
    return changes


def hook_runs(live: LiveObjects, hooks: Sequence[Object], operation: str) -> list[Change]:
    """Plan the hooks of an operation. One whose delete policy destroys data is no mere run."""
    contents = Dependents(live)
    return [
        _hook_change(live, each, event, contents)
        for event in (f"pre-{operation}", f"post-{operation}")
        for each in hooks
        if event in hook_events(each)
    ]


def delete_policies(hook: Object) -> set[str]:
    written = annotation(hook, "helm.sh/hook-delete-policy") or "before-hook-creation"
    return {each.strip().lower() for each in str(written).split(",")}


def masked(run: Run, change: Change) -> Change:
    """Hide the secrets that the names of objects may hold."""
    text = run.redactor.text
    update = {"address": text(change.address), "reason": text(change.reason)}
    return change.model_copy(update=update | {"contains": tuple(map(text, change.contains))})


def _hook_change(live: LiveObjects, hook: Object, event: str, contents: Dependents) -> Change:
    run = Change(
        address=live.address(hook), type=hook["kind"], action="run", reason=f"{event} hook"
    )
    policies = delete_policies(hook)
    # `hook-failed` takes only Jobs and Pods, since nothing else fails. Helm never deletes a CRD
    # that is a hook.
    policy = next((p for p in ("hook-succeeded", "before-hook-creation") if p in policies), None)
    if not policy or is_definition(hook) or hook["kind"] in ("Job", "Pod"):
        return run
    if (found := live.get(hook)) is None:
        return run
    action: Action = "delete" if policy == "hook-succeeded" else "replace"
    change = _change(live, hook, action, f"a {event} hook with the delete policy {policy}")
    change = with_data_loss(change, found, contents)
    if is_kept(found) or not annotation(found, HOOK):  # Helm heeds neither for a hook
        return change.model_copy(update={"stateless": False})
    return change if change.holds_data else run


def _ordinals(stateful_set: Object, found: Object) -> range:
    replicas, start = dig(stateful_set, "spec", "replicas"), dig(stateful_set, "spec", "ordinals")
    if not isinstance(replicas, int):
        # A count that nobody else has set goes back to its default when the manifest drops it.
        replicas = found["spec"]["replicas"] if Owners.of(found, _REPLICAS).has_others else 1
    first = dig(start, "start")
    first = first if isinstance(first, int) else 0
    return range(first, first + replicas)


def _change(live: LiveObjects, obj: Object, action: Action, reason: str = "") -> Change:
    return Change(
        address=live.address(obj), type=obj["kind"], action=action, reason=reason, stateless=True
    )
