"""Comparing a live release with the revision that was deployed. It only reads and dry-runs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial

from dunnage.cluster.documents import Object
from dunnage.cluster.objects import without_source
from dunnage.errors import DunnageError
from dunnage.kinds.helm.api_versions import served
from dunnage.kinds.helm.chart import release_of
from dunnage.kinds.helm.drift_objects import Inspector, ObjectDrift
from dunnage.kinds.helm.inventory import Inventory
from dunnage.kinds.helm.live import LiveObjects, unless_forbidden
from dunnage.kinds.helm.ownership import not_handed_over
from dunnage.kinds.helm.recorded_releases import read_released, shown_health
from dunnage.kinds.helm.releases import RELEASE, History, read_history
from dunnage.kinds.helm.render import hide_secrets
from dunnage.kinds.helm.standing_drift import StandingDrift
from dunnage.kinds.shared.cluster import cluster_of
from dunnage.kinds.shared.drift_fix import unignored
from dunnage.protocol.destroy_rule import some_of
from dunnage.protocol.steps import Observed, Run
from dunnage.state.drift import Difference, Finding

_ESTIMATE = "compared with the deployed manifest and the managed fields, without a dry run"


def observe_release(run: Run) -> Observed:
    drift = ReleaseDrift(run, partly=True)

    def inspect(obj: Object) -> ObjectDrift | None:
        return unless_forbidden(partial(drift.inspect, obj), None)

    pairs = list(zip(drift.objects, drift.live.for_each(inspect, drift.objects), strict=True))
    inspections = [each for _, each in pairs if each]
    standing, unread = drift.standing.findings()
    unread += [run.redactor.text(drift.live.address(obj)) for obj, each in pairs if not each]
    found = (drift.record, *(e.finding for e in inspections), *(e for e, _ in drift.extras()))
    findings = (*standing, *filter(None, found))
    if unread and not findings:
        raise DunnageError(
            f"these credentials may not read {some_of(unread)}",
            detail="The release's other objects are in sync.",
            remedy="Ask for the right to get them, or list them in ignoreDrift.",
        )
    health = {
        drift.live.address(obj): state
        for obj, each in pairs
        if each and (state := shown_health(run, obj, each.comparison.live))
    }
    notes = tuple(map(run.redactor.text, _methods(drift, inspections, unread)))
    return Observed(findings=findings, health=health, notes=notes)


def _methods(
    drift: ReleaseDrift, inspections: Sequence[ObjectDrift], unread: Sequence[str]
) -> Iterator[str]:
    """Say how the verdict was reached, wherever that was not by the server's dry run."""
    refused = {
        e.address: r for e in inspections if e.comparison.live and (r := e.comparison.refusal)
    }
    if any(each.lacks_permission for each in refused.values()):
        yield f"These credentials are read-only, so objects were {_ESTIMATE}."
    for address, refusal in refused.items():
        if not refusal.lacks_permission:
            yield f"{address} was {_ESTIMATE}: {refusal}"
    if not drift.has_history:
        yield "These credentials may not list Secrets, so Helm's revisions were not checked."
    if unread:
        yield f"These credentials may not read {some_of(unread)}."


class ReleaseDrift:
    def __init__(self, run: Run, *, partly: bool = False) -> None:
        """With `partly`, it does without Helm's records if the user may not read them."""
        self._run, self.release, self.cluster = run, release_of(run), cluster_of(run)
        self.released = read_released(run, self.cluster, self.release)
        read = partial(read_history, self.cluster, self.release)
        history = unless_forbidden(read, None) if partly else read()
        self.has_history, self.history = history is not None, history or History(())
        objects = served(self.cluster, self.released.objects)
        self.standing = StandingDrift(run, self.cluster)
        self.live = LiveObjects(self.cluster, self.release, [*self.standing.crds, *objects])
        self.objects = not_handed_over(run, self.live, self.live.distinct(objects))
        self._inspector = Inspector(run, self.live, server_side=self.released.server_side)
        self.record = unignored(run, self._of_record()) if self.has_history else None
        """What is wrong with Helm's own record of the release."""
        self._theirs: dict[str, list[Object]] = {}
        for revision in (self.history.current, self.history.last) if self.record else ():
            for obj in served(self.cluster, revision.objects if revision else ()):
                hide_secrets(run, [obj])
                self._theirs.setdefault(self.live.address(obj), []).append(obj)

    def inspect(self, obj: Object) -> ObjectDrift:
        self._run.stop.check()
        return self._inspector.inspect(obj, self._theirs.get(self.live.address(obj), ()))

    def extras(self) -> list[tuple[Finding, Object]]:
        """The live objects that a deploy would delete, such as those of another's revision."""
        if not self.has_history:
            return []
        extras = []
        for live in Inventory.read(self._run, self.live, self.history).strays(self.objects):
            address = self.live.address(live)
            reason = "a later revision added it" if address in self._theirs else "it was left over"
            shown = self._run.redactor.text(address)
            finding = Finding(address=shown, type=live["kind"], state="extra", reason=reason)
            if unignored(self._run, finding):
                extras.append((finding, live))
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
