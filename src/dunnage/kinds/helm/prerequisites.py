"""What has to be in the cluster before Helm runs: namespaces, pull secrets and CRDs."""

from __future__ import annotations

from collections.abc import Container, Sequence
from functools import partial

from dunnage.cluster.api import ApiError
from dunnage.cluster.documents import Object
from dunnage.cluster.objects import dig, group_kind, is_definition, list_at, name_of, namespace_of
from dunnage.cluster.wait import wait_ready
from dunnage.cluster.zarf.state import ZarfState
from dunnage.errors import Problem, raise_errors
from dunnage.kinds.helm.converge import Convergence
from dunnage.kinds.helm.crd_schemas import misfits, stranded_versions
from dunnage.kinds.helm.deletions import masked
from dunnage.kinds.helm.diff import Comparison, differences
from dunnage.kinds.helm.dry_runs import try_create
from dunnage.kinds.helm.live import LiveObjects, defined_by, unless_forbidden
from dunnage.kinds.helm.namespaces import Namespaces, is_namespace
from dunnage.kinds.helm.post_render import Edits
from dunnage.kinds.helm.render import Rendered
from dunnage.kinds.helm.shared_crds import Decision, SharedCrds, is_outgrown, value_losses
from dunnage.kinds.helm.spellings import comparable
from dunnage.kinds.helm.standing import keep_standing, read_standing
from dunnage.kinds.helm.verdicts import change_of, refusal_problem
from dunnage.protocol.changes import Change
from dunnage.protocol.destroy_rule import some_of
from dunnage.protocol.steps import Run


class PlannedPrerequisites:
    """Finds what they need, and changes nothing."""

    def __init__(self, run: Run, live: LiveObjects, *, refusing: bool = True) -> None:
        """With `refusing`, it raises what applying them is sure to fail on."""
        self._refusing = refusing
        self._run, self._live, self._cluster = run, live, live.cluster
        self.absent_namespaces: set[str] = set()
        self.objects: list[Object] = []
        """What to write. For a Namespace that exists, it is a merge patch."""
        self.changes: list[Change] = []
        self.notes: list[str] = []
        self.unread: list[str] = []
        """The standing objects that these credentials may not read."""
        self.standing: list[Object] = []
        """The declared Namespaces and the chart's `crds`, changed or not."""
        self.redefined: set[tuple[str, str]] = set()
        """The group and kind of each CRD that the deploy creates or changes."""
        self.defines = False
        """It changes the cluster's kinds, which a chart may look at."""

    def listed_in(self, addresses: Container[str]) -> list[Object]:
        """The objects to write, without those whose change an earlier plan did not show."""
        mask = self._run.redactor.text
        return [each for each in self.objects if mask(self._live.address(each)) in addresses]

    def add_namespaces(
        self, namespaces: Namespaces, rendered: Rendered, state: ZarfState | None, edits: Edits
    ) -> None:
        placed = [o for o in (*rendered.crds, *rendered.objects) if self._live.namespace(o)]
        named = set(map(namespace_of, placed))
        for name in namespaces.used_by(placed):
            self.add_namespace(namespaces, name)
            if state and (name in named or namespaces.is_managed(name) or edits.registry):
                for secret in state.pull_secrets(name):
                    live = None if name in self.absent_namespaces else self._live.get(secret)
                    if live is None:
                        self._add(secret, None, secret)
                    elif not state.is_withheld(secret):
                        after = self._cluster.apply(secret, dry_run=True, force=True)
                        self._add(secret, live, after)

    def add_namespace(self, namespaces: Namespaces, name: str) -> None:
        live, address = namespaces.live(name), f"Namespace/{name}"
        if live is None:
            self.absent_namespaces.add(name)
        if declared := namespaces.declared.get(name):
            self.standing.append(declared)
            if namespaces.is_hidden(name):
                self._leave_unread(address)
        if not (written := namespaces.to_write(name)):
            return
        context, taken = self._run.context, sorted(namespaces.conflicts(name))
        if taken and not (context.force_conflicts or context.take_ownership):
            remedy = "Add --force-conflicts to overwrite them."
            summary = f"someone else has set fields of {address}"
            self._refuse(Problem(summary, "\n".join(taken), remedy))
        after = namespaces.as_written(name)
        # The server validates it before it finds that the name is taken.
        metadata = comparable(after)["metadata"] | {"name": name}
        refusal = try_create(self._cluster, after | {"metadata": metadata}, live)
        if refusal and refusal.status in (400, 422):
            self._refuse(Problem(f"the cluster refuses {address}", str(refusal), "Correct it."))
        self._add(written, live, after)

    def add_definitions(self, rendered: Rendered) -> None:
        """Plan the chart's `crds`, and check the release's own CRDs. Namespaces come first."""
        self._live.absent_namespaces = self.absent_namespaces
        templated = set(map(self._live.address, rendered.objects))
        crds = self._live.distinct(
            [o for o in rendered.crds if self._live.address(o) not in templated]
        )
        self.standing += crds
        earlier = _recorded(self._run, self._live) if crds else {}
        shared = SharedCrds(self._run, self._live)

        def decide(obj: Object) -> Decision | None:
            stored = earlier.get(self._live.address(obj))
            return unless_forbidden(partial(shared.decide, obj, stored), None)

        decisions = []
        for obj, decision in zip(crds, self._live.for_each(decide, crds), strict=True):
            if decision is None:
                self._leave_unread(self._live.address(obj))
            else:
                decisions.append(decision)
        self._refuse(*map(_problem_with, decisions))
        for each in decisions:
            self.notes += filter(None, [each.note])
            if each.write:
                self._add_compared(each.write)
        self._add_templated(rendered)

    def _add_compared(self, found: Comparison) -> None:
        self.objects.append(self._live.placed(found.wanted))
        self.changes.append(change_of(found, self._live))
        if is_definition(found.wanted):
            self.redefined.add(defined_by(found.wanted))
            self.defines |= _versions(found.wanted) != _versions(found.live)
            self._add_losses(found.wanted, found.live)

    def _add_losses(self, crd: Object, live: Object | None) -> None:
        self.changes += (masked(self._run, c) for c in value_losses(self._live, crd, live))

    def _add_templated(self, rendered: Rendered) -> None:
        """Apply a CRD of the release ahead of Helm, if an object of the release needs that.

        Helm cannot install a definition together with an object of its kind, but adopts one.
        """
        crds = list(filter(is_definition, rendered.objects))
        pairs = list(zip(crds, self._live.for_each(self._live.get, crds), strict=True))
        self._refuse(*(stranded_versions(crd, live) for crd, live in pairs))
        for crd, live in pairs:
            kind = defined_by(crd)
            if dig(crd, "spec", "versions") == dig(live, "spec", "versions"):
                continue
            self.redefined.add(kind)
            self._add_losses(crd, live)
            users = (o for o in (*rendered.objects, *rendered.hooks) if group_kind(o) == kind)
            if any(not live or misfits(o, live, strict=True, defaulted=True) for o in users):
                self.objects.append(self._live.as_helm_sends(crd))

    def _add(self, written: Object, live: Object | None, after: Object) -> None:
        attributes = differences(live, after, self._run.redactor)
        if live is None or attributes:
            self.objects.append(written)
            self.changes.append(
                Change(
                    address=self._live.address(written),
                    type=written["kind"],
                    action="update" if live else "create",
                    attributes=attributes,
                )
            )

    def _leave_unread(self, address: str) -> None:
        self.unread.append(address)
        self.notes.append(f"{address} is left as it is, since these credentials may not read it.")

    def _refuse(self, *problems: Problem | None) -> None:
        if self._refusing:
            raise_errors(map(self._run.redactor.problem, filter(None, problems)))


def _recorded(run: Run, live: LiveObjects) -> dict[str, Object]:
    return {live.address(each): each for each in read_standing(run)}


def _versions(crd: Object | None) -> list[tuple[str, bool]]:
    return [(dig(v, "name"), dig(v, "served")) for v in list_at(crd, "spec", "versions")]


def _problem_with(decision: Decision) -> Problem | None:
    if (found := decision.write) is None:
        return decision.problem
    if stranded := stranded_versions(found.wanted, found.live):
        return stranded
    if found.immutable:
        return Problem(
            f"the cluster cannot change {some_of(found.immutable)} of {found.address} in place",
            "dunnage never deletes what a chart has in `crds`, since its objects would go with it.",
            "Leave that as it is, or save those objects and delete it yourself.",
        )
    is_invalid = isinstance(found.refusal, ApiError) and found.refusal.status not in (403, 500, 503)
    return refusal_problem(found) if is_invalid else None


def apply_prerequisites(
    run: Run, live: LiveObjects, objects: Sequence[Object], standing: Sequence[Object] | None = None
) -> None:
    """Write the planned objects, and wait for the new kinds. Record `standing`, if given."""
    cluster, writer = live.cluster, Convergence(run, live, server_side=True, in_release=False)
    earlier = _recorded(run, live) if objects else {}
    wanted = earlier.values() if standing is None else standing
    declared = {name_of(each) for each in wanted if is_namespace(each)}
    for each in objects:
        run.stop.check()
        found = live.get(each)
        if is_namespace(each) and found:
            # Another part may have created it since the plan, with labels that it declares.
            if run.context.take_ownership or name_of(each) in declared:
                cluster.patch("v1", "Namespace", name_of(each), "", {"metadata": each["metadata"]})
        elif found is None or group_kind(each) == ("", "Secret"):
            cluster.apply(each, force=True)
        elif not is_outgrown(each, found):  # by an earlier part, since the plan was made
            writer.apply(each, earlier.get(live.address(each)), ())
    if standing is not None:
        keep_standing(run, standing)
    if definitions := list(filter(is_definition, objects)):
        wait_ready(cluster, definitions, timeout=run.context.timeout_seconds, stop=run.stop)
        live.forget_kinds()
