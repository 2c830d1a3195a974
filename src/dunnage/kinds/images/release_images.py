"""Leading the pods of Terraform's `helm_release`s to the images in the cluster's registry.

Their manifests cannot be edited, since the state must stay the same, so only the webhook can do it.
It skips `kube-system` and the namespaces that are older than it, where most add-ons go. For those,
the part that pushes the images registers it again, for these images alone.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import suppress

from pydantic import Field

from dunnage.archive.manifest import PackageManifest
from dunnage.cluster.api import ApiError, ApiUnavailable
from dunnage.cluster.client import Cluster, Object
from dunnage.cluster.objects import label, list_at
from dunnage.cluster.zarf.state import ZarfState
from dunnage.definition.image_names import parse_image
from dunnage.errors import DunnageError, Problem
from dunnage.events import Warned
from dunnage.kinds.terraform.downloads import PackedDownloads, Release
from dunnage.oci.manifests import PackedImages
from dunnage.protocol.changes import Action, Change
from dunnage.protocol.steps import Run
from dunnage.state.records import digest_of
from dunnage.webhook import scoped
from dunnage.webhook.names import AGENT, CONFIGURATION, CONFIGURATION_KIND, ZARF_CONFIGURATION

TYPE = CONFIGURATION_KIND[1]
FACT = "webhook"
"""It is true while the part has a registration."""


class PartImages(PackedImages):
    """The settings of a part that pushes images."""

    of_releases: dict[str, list[str]] = Field({}, exclude_if=lambda images: not images)
    """Those that a `helm_release` runs, as its chart spells them, by its namespace."""


def used_by_releases(manifest: PackageManifest, names: Collection[str]) -> dict[str, list[str]]:
    found: dict[str, set[str]] = {}
    for release in _releases(manifest):
        for image in release.images:
            with suppress(DunnageError):  # a chart may render anything
                if str(parse_image(image)) in names:
                    found.setdefault(release.namespace or scoped.ANY_NAMESPACE, set()).add(image)
    return {namespace: sorted(images) for namespace, images in found.items()}


def _releases(manifest: PackageManifest) -> Iterator[Release]:
    for component in manifest.components:
        units = manifest.packed(component, "terragrunt").data.get("units", ())
        for root in (manifest.packed(component, "terraform").data, *units):
            charts = PackedDownloads.model_validate(root.get("served", {})).charts
            yield from (release for chart in charts for release in chart.releases)


class Registration:
    """The part's own MutatingWebhookConfiguration."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._images = PartImages.model_validate(run.step.desired.settings).of_releases
        self._name = f"{CONFIGURATION}-{digest_of([run.step.deployment, run.step.slot])[:12]}"
        self.address = f"{TYPE}/{self._name}"

    def changes(self, cluster: Cluster, state: ZarfState) -> list[Change]:
        """What a deploy does to it. If that cannot be done, a plan warns, as nodes may mirror."""
        if not (self._images or self._run.facts.get(FACT)):
            return []
        try:
            wanted, live = self._wanted(cluster, state), self._live(cluster)
            after = wanted and cluster.apply(wanted, dry_run=True, force=True)
        except ApiUnavailable:
            raise
        except ApiError as error:
            self._warn(error.problems[0].summary, f"Deploy with the right to write a {TYPE}.")
            return []
        if list_at(after, "webhooks") == list_at(live, "webhooks"):
            return []
        return [self._change("delete" if not wanted else "update" if live else "create")]

    def removal(self) -> list[Change]:
        return [self._change("delete")] if self._run.facts.get(FACT) else []

    def apply(self, cluster: Cluster, state: ZarfState) -> bool:
        """Make the planned change, and return whether there is a registration now."""
        if (change := self._run.planned.plan.by_address.get(self.address)) is None:
            return bool(self._run.facts.get(FACT))
        if change.action != "delete" and (wanted := self._wanted(cluster, state)):
            cluster.apply(wanted, force=True)
            return True
        self.delete(cluster)
        return False

    def delete(self, cluster: Cluster) -> None:
        cluster.delete(*CONFIGURATION_KIND, self._name)

    def _live(self, cluster: Cluster) -> Object | None:
        return cluster.get(*CONFIGURATION_KIND, self._name)

    def _wanted(self, cluster: Cluster, state: ZarfState) -> Object | None:
        if cluster.get(*CONFIGURATION_KIND, ZARF_CONFIGURATION):
            remedy = "Copy the Secret private-registry from the namespace zarf into theirs."
            self._warn("Zarf's agent skips some namespaces, and supplies no pull Secret.", remedy)
            return None
        if not list_at(first := cluster.get(*CONFIGURATION_KIND, CONFIGURATION), "webhooks"):
            self._warn("The cluster has no webhook to rewrite them.", "Run `dunnage init`.")
            return None
        assert first is not None

        def is_skipped(name: str) -> bool:
            namespace = cluster.get("v1", "Namespace", name) if name else None
            return scoped.is_skipped(name, label(namespace, AGENT), state.agent_mutation_policy)

        skipped = {name: images for name, images in self._images.items() if is_skipped(name)}
        return scoped.configuration(self._name, first, skipped) if skipped else None

    def _change(self, action: Action) -> Change:
        reason = "it leads the pods of a helm_release to the cluster's registry"
        return Change(address=self.address, type=TYPE, action=action, reason=reason, stateless=True)

    def _warn(self, detail: str, remedy: str) -> None:
        if self._images and self._run.step.verb == "plan":
            summary = "the pods of a helm_release may not get their images from the package"
            self._run.emit(Warned(problem=Problem(summary, detail, remedy, severity="warning")))
