"""Drift of a part's declared Namespaces and of its chart's `crds`, and the plan that undoes it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from dunnage.cluster.client import Cluster
from dunnage.cluster.documents import Object
from dunnage.cluster.objects import dig, name_of
from dunnage.cluster.zarf.state import load_state
from dunnage.errors import DunnageError
from dunnage.kinds.helm.chart import ChartRecipe, entry_of, read_recipe, release_of
from dunnage.kinds.helm.chart_crds import chart_crds
from dunnage.kinds.helm.live import LiveObjects
from dunnage.kinds.helm.namespaces import Namespaces, is_namespace
from dunnage.kinds.helm.post_render import choose_edits
from dunnage.kinds.helm.prerequisites import PlannedPrerequisites
from dunnage.kinds.helm.render import Rendered, RenderedFrom
from dunnage.kinds.helm.settings import Chart
from dunnage.kinds.helm.standing import read_standing
from dunnage.kinds.shared.drift_fix import unignored
from dunnage.protocol.changes import Change, spell
from dunnage.protocol.steps import Run
from dunnage.state.drift import Difference, Finding, ignores
from dunnage.templating.templater import Templater


class StandingDrift:
    def __init__(self, run: Run, cluster: Cluster) -> None:
        # Flags that the last deploy had are no permission to take anything from others now.
        flags = {"take_ownership": False, "force_conflicts": False}
        desired = run.step.desired.model_copy(
            update={"context": run.context.model_copy(update=flags)}
        )
        self._run = run = replace(run, step=run.step.model_copy(update={"desired": desired}))
        self._rules, standing = desired.ignore_drift, read_standing(run)
        recorded = [each for each in standing if not is_namespace(each)]
        self.crds = recorded or _unrecorded(run, cluster)
        self._live = LiveObjects(cluster, release_of(run), self.crds)
        declared = list(filter(is_namespace, standing))
        home = self._live.release.namespace
        self._namespaces = Namespaces(cluster, home, declared, declared, take_ownership=False)

    def findings(self) -> tuple[list[Finding], list[str]]:
        """Return what a deploy would change, and the objects that may not be read."""
        planned = self._planned((), refusing=False)
        writes = (each for each in planned.changes if not each.destroys)
        findings = (unignored(self._run, self._finding(each)) for each in writes)
        unread = map(self._run.redactor.text, planned.unread)
        return list(filter(None, findings)), [a for a in unread if not ignores(self._rules, a)]

    def restoring(self, missing: Sequence[Object]) -> PlannedPrerequisites:
        """Plan the fix, with the namespaces and pull secrets that went with `missing` objects."""
        planned = self._planned(missing, refusing=True)
        pairs = zip(planned.objects, (c for c in planned.changes if not c.destroys), strict=True)
        kept = list(filter(None, (self._unless_ignored(*each) for each in pairs)))
        written = {change.address for _, change in kept}
        losses = [
            c for c in planned.changes if c.destroys and c.address.rpartition("/")[0] in written
        ]
        planned.objects, planned.changes = [o for o, _ in kept], [*(c for _, c in kept), *losses]
        return planned

    def _planned(self, missing: Sequence[Object], *, refusing: bool) -> PlannedPrerequisites:
        run, cluster, namespaces = self._run, self._live.cluster, self._namespaces
        planned = PlannedPrerequisites(run, self._live, refusing=refusing)
        if missing and not all(map(namespaces.live, namespaces.used_by(missing))):
            state = load_state(cluster) if cluster.target.initialised else None
            run.redactor.add(state.secrets() if state else [])
            edits = choose_edits(run.context, cluster, state)
            planned.add_namespaces(
                namespaces, Rendered([*missing], [], RenderedFrom()), state, edits
            )
        else:
            for name in namespaces.declared:
                planned.add_namespace(namespaces, name)
        planned.add_definitions(Rendered([], [], RenderedFrom(), self.crds))
        return planned

    def _finding(self, change: Change) -> Finding:
        address = self._run.redactor.text(change.address)
        if change.action == "create":
            return Finding(address=address, type=change.type, state="missing")
        differences = tuple(
            Difference(path=a.path, wanted=a.after, found=a.before, sensitive=a.sensitive)
            for a in change.attributes
        )
        return Finding(
            address=address,
            type=change.type,
            state="changed",
            differences=differences,
            reason=change.reason,
        )

    def _unless_ignored(self, obj: Object, change: Change) -> tuple[Object, Change] | None:
        address = self._run.redactor.text(change.address)
        change = change.model_copy(update={"address": address})
        if is_namespace(obj) and name_of(obj) not in self._namespaces.declared:
            return obj, change  # the missing objects need it
        if unignored(self._run, self._finding(change)) is None:
            return None
        spared = [a.path for a in change.attributes if ignores(self._rules, address, a.path)]
        if change.action == "create" or not spared:
            return obj, change
        if not is_namespace(obj):
            raise DunnageError(
                f"fixing {address} would reset fields that ignoreDrift covers",
                detail="\n".join(spared),
                remedy="Correct its other drift by hand, or deploy the package again.",
            )
        for section in ("labels", "annotations"):
            for key in list(dig(obj, "metadata", section) or ()):
                if spell(("metadata", section, key)) in spared:
                    del obj["metadata"][section][key]
        attributes = tuple(each for each in change.attributes if each.path not in spared)
        return obj, change.model_copy(update={"attributes": attributes})


def _unrecorded(run: Run, cluster: Cluster) -> list[Object]:
    """Read the CRDs from the chart, if this machine has it, for a record of 0.1.0."""
    entry, content = entry_of(run), run.step.desired.content
    if not (isinstance(entry, Chart) and content and run.content.has(content.digest)):
        return []
    if entry.patches or not ChartRecipe(entry, run.files() / entry.archive_entry, []).has_crds:
        return []
    return chart_crds(run, cluster, read_recipe(entry, run, Templater(run)))
