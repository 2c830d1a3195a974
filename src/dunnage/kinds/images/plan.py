"""Comparing a component's images with the cluster's registry."""

from __future__ import annotations

from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass

from dunnage.cluster.api import ApiError
from dunnage.cluster.client import Cluster
from dunnage.cluster.zarf.rewrites import pushed_names
from dunnage.cluster.zarf.state import ZarfState
from dunnage.definition.built_definition import built_document
from dunnage.definition.image_names import ImageName, parse_image
from dunnage.errors import DunnageError
from dunnage.kinds.images.release_images import Registration
from dunnage.kinds.shared.cluster import initialised_cluster
from dunnage.kinds.shared.effect import effect_of
from dunnage.oci.artifacts import explained
from dunnage.oci.connection import RegistryConnection
from dunnage.oci.destination import Destination
from dunnage.oci.errors import CannotPush
from dunnage.oci.manifests import INDEXES, Descriptor, PackedImages
from dunnage.oci.push import ManifestUpload
from dunnage.oci.transfers import together
from dunnage.protocol.changes import AttributeChange, Change
from dunnage.protocol.cluster_registry import open_registry, registry_options, require_pull_access
from dunnage.protocol.steps import Planned, Run


@dataclass(frozen=True)
class _Image:
    name: str
    top: Descriptor
    pushed: list[ImageName]

    @property
    def upload(self) -> ManifestUpload:
        versions = tuple(each.version for each in self.pushed)
        return ManifestUpload(self.name, self.pushed[0].path, versions, self.top)


def plan_images(run: Run) -> Planned:
    if run.step.verb == "plan-destroy":
        notes = ["Its images stay in the registry."]
        return Planned(plan=run.node_plan(Registration(run).removal(), notes=notes))
    cluster, state = initialised_cluster(run)
    images, address = images_of(run, state), state.registry.address
    _check_architecture(run, cluster, images)
    try:
        changes = _needed_pushes(run, cluster, state, images)
    except CannotPush as error:
        if run.step.verb != "plan" or run.step.its_turn or not run.step.follows_others:
            raise
        # An earlier part may yet create the repositories.
        obstacles = tuple(map(run.redactor.problem, error.problems))
        return Planned(plan=run.node_plan(), obstacles=obstacles)
    plan = run.node_plan([*changes, *Registration(run).changes(cluster, state)])
    if changes and run.step.verb == "plan":  # a check for drift only looks
        state.require_whole(f"push {changes[0].address}, which the registry lacks")
        require_pull_access(
            cluster, state, images[0].pushed[0].path, run.stop, registry_options(run)
        )
    effect = effect_of(plan)
    return Planned(plan=plan, effect=effect, facts={"registry": address})


def images_of(run: Run, state: ZarfState) -> list[_Image]:
    if not (address := state.registry.address):
        raise DunnageError(
            "the cluster's zarf-state names no registry",
            remedy="Run `dunnage init`, or deploy with --connected to push nothing.",
        )
    packed = PackedImages.model_validate(run.step.desired.settings)
    return [
        _Image(name, top, pushed_names(address, parse_image(name)))
        for name, top in packed.images.items()
    ]


def _check_architecture(run: Run, cluster: Cluster, images: list[_Image]) -> None:
    """Refuse images for another architecture, which would take the tags of running ones."""
    if any(image.top.media_type in INDEXES for image in images):
        return
    try:
        nodes = cluster.list("v1", "Node")
    except ApiError:
        return  # deploying does not need the right to list nodes
    present = {node.get("status", {}).get("nodeInfo", {}).get("architecture") for node in nodes}
    names = sorted(filter(None, present))
    text = run.definition_text()
    built = built_document(text, "zarf.yaml").data["metadata"].get("architecture")
    if built and names and built not in names:
        raise DunnageError(
            f"its images are for {built}, and the cluster's nodes are {', '.join(names)}",
            remedy=f"Create the package with --architecture {names[0]}.",
        )


def _needed_pushes(
    run: Run, cluster: Cluster, state: ZarfState, images: list[_Image]
) -> list[Change]:
    with ExitStack() as stack:
        with explained(f"cannot read the registry {state.registry.address}"):
            registry = Destination(stack.enter_context(open_cluster_registry(run, cluster, state)))
            changes = together(lambda image: _compare(image, registry), images)
        pushing = run.step.verb != "observe" and not state.pull_only
        registry.check(repositories=pushing and not state.registry.internal)
    return list(filter(None, changes))


def _compare(image: _Image, registry: Destination) -> Change | None:
    own, *shared = image.pushed
    held = registry.digest_of(own.path, own.version)
    if held != image.top.digest:
        digest = AttributeChange(path="digest", before=held, after=image.top.digest)
        return Change(address=image.name, type="image", action="push", attributes=(digest,))
    # Another origin's image may hold the plain tag, and the two must not take it in turns.
    if any(registry.digest_of(own.path, each.version) is None for each in shared):
        return Change(address=image.name, type="image", action="push", reason="its tag is missing")
    return None


def open_cluster_registry(
    run: Run, cluster: Cluster | None, state: ZarfState
) -> AbstractContextManager[RegistryConnection]:
    return open_registry(cluster, state, run.stop, registry_options(run))
