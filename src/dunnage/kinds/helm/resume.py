"""Which install hooks are still to run, when a first install is taken up again."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from dunnage.cluster.documents import Object, load_objects, unshared
from dunnage.cluster.objects import HOOK, dig, hook_events, list_at, name_of, without_source
from dunnage.kinds.helm.deletions import delete_policies
from dunnage.kinds.helm.inventory import Inventory
from dunnage.kinds.helm.live import LiveObjects
from dunnage.kinds.helm.releases import HelmRevision, History, created

_PRE, _POST = "pre-install", "post-install"
_WORKLOADS = ("Job", "Pod")


@dataclass(frozen=True)
class _Attempt:
    """A hook as one revision recorded it."""

    hook: Object
    events: Sequence[str]
    phase: str
    """That of its last run. Empty if it never started."""


def still_due(inventory: Inventory, history: History, hooks: Sequence[Object]) -> list[Object]:
    """Return the hooks, without the install events for which they have already succeeded."""
    live = inventory.live
    done = {(event, live.address(hook)): hook for event, hook in _successes(inventory, history)}

    def has_succeeded(hook: Object, event: str) -> bool:
        if (earlier := done.get((event, live.address(hook)))) is None:
            return False
        if hook["kind"] in _WORKLOADS:
            # One that also runs on upgrades, like a migration, is due for each new version of it.
            is_repeated = event.replace("install", "upgrade") in hook_events(hook)
            return not is_repeated or _body(earlier) == _body(hook)
        # Other hooks are what the Jobs need, such as an account or a script.
        is_there = _is_transient(hook) or live.get(hook) is not None
        return is_there and _body(earlier) == _body(hook)

    result = list(hooks)
    for event in (_PRE, _POST):
        due = [event in hook_events(h) and not has_succeeded(h, event) for h in result]
        result = [
            hook if is_due or (any(due) and _is_transient(hook)) else without_events(hook, event)
            for hook, is_due in zip(result, due, strict=True)
        ]
    return [each for each in result if any(hook_events(each))]


def later_hooks(hooks: Sequence[Object]) -> list[Object]:
    """The hooks as far as an installed release can still run them, other than in a test."""
    others = (without_events(h, _PRE, _POST, "test", "test-success") for h in hooks)
    return [without_source(each) for each in others if any(hook_events(each))]


def without_events(hook: Object, *events: str) -> Object:
    if not set(events).intersection(hook_events(hook)):
        return hook
    copy: Object = unshared(hook)
    copy["metadata"]["annotations"][HOOK] = ",".join(
        e for e in hook_events(hook) if e not in events
    )
    return copy


def _is_transient(hook: Object) -> bool:
    """Whether it only serves the other hooks of its event, and Helm deletes it after them."""
    return hook["kind"] not in _WORKLOADS and "hook-succeeded" in delete_policies(hook)


def _body(hook: Object) -> Object:
    body = without_source(hook)
    del body["metadata"]["annotations"][HOOK]
    return body


def _successes(inventory: Inventory, history: History) -> Iterator[tuple[str, Object]]:
    """Yield each install event and hook that an unfinished revision is known to have completed."""
    if not (revisions := history.unfinished):
        return
    made = [
        created(each.live)
        for each in inventory.unwanted(())
        # Such a definition may have been created before Helm ran.
        if not each.entry.adopted and each.entry.kind != "CustomResourceDefinition"
    ]
    for revision, later in zip(revisions, (*revisions[1:], None), strict=True):
        began, ended = created(revision.secret), later and created(later.secret)
        applied = any(began <= time and (not ended or time < ended) for time in made)
        yield from _successes_in(_attempts(inventory.live, revision), applied=applied)


def _successes_in(attempts: Sequence[_Attempt], *, applied: bool) -> Iterator[tuple[str, Object]]:
    """`applied` says that Helm reached the manifest, which it does after every pre-install hook."""
    post = [each for each in attempts if _POST in each.events]
    # Helm records only a hook's last run, which for a hook with both events may be either.
    started = [
        index
        for index, each in enumerate(post)
        if (each.phase if _PRE not in each.events else applied and each.phase == "Failed")
    ]
    for each in attempts:
        if _PRE in each.events and (applied or started or each.phase == "Succeeded"):
            yield _PRE, each.hook
    if started:
        yield from ((_POST, each.hook) for each in post[: started[-1]])
        if post[started[-1]].phase == "Succeeded":
            yield _POST, post[started[-1]].hook


def _attempts(live: LiveObjects, revision: HelmRevision) -> list[_Attempt]:
    """A revision's hooks in the order in which Helm runs them."""
    records = revision.data.get("hooks") or ()
    attempts = []
    for record in sorted(records, key=lambda r: (r.get("weight", 0), r.get("name", ""))):
        for hook in load_objects(record["manifest"], name_of(revision.secret)):
            phase = dig(record, "last_run", "phase") or ""
            # It may have finished after Helm stopped watching.
            if phase not in ("", "Succeeded") and _has_finished(live.get(hook), revision):
                phase = "Succeeded"
            attempts.append(_Attempt(hook, record.get("events") or (), phase))
    return attempts


def _has_finished(found: Object | None, revision: HelmRevision) -> bool:
    if found is None or created(found) < created(revision.secret):
        return False
    if found["kind"] == "Pod":
        return bool(dig(found, "status", "phase") == "Succeeded")
    conditions = list_at(found, "status", "conditions") if found["kind"] == "Job" else ()
    return any((each["type"], each["status"]) == ("Complete", "True") for each in conditions)
