"""Comparing a live release with the revision that was deployed. It only reads and dry-runs."""

from __future__ import annotations

from dunnage.cluster.documents import Object
from dunnage.cluster.objects import without_source
from dunnage.kinds.helm.chart import release_of
from dunnage.kinds.helm.live import LiveObjects, owner_of
from dunnage.kinds.helm.object_drift import Inspector, ObjectDrift
from dunnage.kinds.helm.recorded_releases import read_released, shown_health
from dunnage.kinds.helm.releases import read_history
from dunnage.kinds.helm.render import hide_secrets
from dunnage.kinds.helm.uninstall import RELEASE
from dunnage.kinds.shared.cluster import cluster_of
from dunnage.kinds.shared.drift_fix import unignored
from dunnage.protocol.steps import Observed, Run
from dunnage.state.drift import Difference, Finding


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
