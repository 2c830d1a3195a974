"""Running the pre-upgrade hooks apart from their upgrade, before an object is deleted for it.

Helm has no step between those hooks and its apply. A hook may need the object that is to be
replaced, and if it fails, nothing should have been deleted. So Helm first runs them as the install
hooks of an empty release, whose record is deleted again, and the upgrade then passes them by.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from dunnage.cluster.client import address_of
from dunnage.cluster.documents import Object, dump_documents, load_objects, unshared
from dunnage.cluster.objects import HOOK, hook_events, name_of, without_source
from dunnage.kinds.helm.cli import Helm
from dunnage.kinds.helm.live import LiveObjects
from dunnage.kinds.helm.releases import ReleaseId, read_history
from dunnage.protocol.changes import Change
from dunnage.state.records import digest_of

_UPGRADE, _INSTALL = "pre-upgrade", "pre-install"
_EMPTY_CHART = {"apiVersion": "v2", "name": "hooks", "version": "0.0.0"}


class EarlyHooks:
    def __init__(
        self, live: LiveObjects, hooks: Sequence[Object], operation: str, changes: Sequence[Change]
    ) -> None:
        self._cluster, self._release = live.cluster, live.release
        name = f"dunnage-hooks-{digest_of(live.release.name)[:12]}"
        self._empty = ReleaseId(live.release.namespace, name)
        replaces = operation == "upgrade" and any(each.action == "replace" for each in changes)
        self._early = [each for each in hooks if replaces and _UPGRADE in hook_events(each)]
        self.remaining = [_postponed(each) if each in self._early else each for each in hooks]
        """The hooks to give to the upgrade itself."""

    def run(self, helm: Helm, flags: Sequence[str], on_tick: Callable[[], None]) -> str | None:
        """Return why they failed, if they did."""
        if not self._early:
            return None
        chart = helm.write("hooks/Chart.yaml", dump_documents([_EMPTY_CHART])).parent
        hooks = helm.post_rendering(dump_documents(_on(e, [_INSTALL]) for e in self._early))
        self._forget()  # an earlier run may have been killed
        try:
            failure = helm.change(["install", self._empty.name, chart, hooks, *flags], on_tick)
        finally:
            self._forget()
        return failure and failure.removeprefix("INSTALLATION FAILED: ").replace(
            _INSTALL, _UPGRADE, 1
        )

    def _forget(self) -> None:
        for each in read_history(self._cluster, self._empty).revisions:
            self._cluster.delete(*address_of(each.secret))

    def record(self) -> None:
        """Give the hooks their true events in the upgrade's revision."""
        cluster = self._cluster
        if not (self._early and (revision := read_history(cluster, self._release).last)):
            return
        true = {_identity(each): without_source(each) for each in self._early}

        def corrected(record: Object) -> Object:
            [stored] = load_objects(record["manifest"], name_of(revision.secret))
            if (hook := true.get(_identity(stored))) is None:
                return record
            return record | {"manifest": dump_documents([hook]), "events": hook_events(hook)}

        revision.patch(cluster, revision.holding(hooks=[*map(corrected, revision.data["hooks"])]))


def _postponed(hook: Object) -> Object:
    return _on(hook, [_INSTALL if each == _UPGRADE else each for each in hook_events(hook)])


def _on(hook: Object, events: Sequence[str]) -> Object:
    copy: Object = unshared(hook)
    copy["metadata"]["annotations"][HOOK] = ",".join(dict.fromkeys(events))
    return copy


def _identity(hook: Object) -> tuple[object, ...]:
    return hook["kind"], *map(hook["metadata"].get, ("namespace", "name", "generateName"))
