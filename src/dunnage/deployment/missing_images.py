"""The images that the selected parts are known to run, and that the package lacks."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from dunnage.definition.image_names import images_lacking, images_listed
from dunnage.deployment.graph import Node
from dunnage.errors import Problem


def missing_images(nodes: Iterable[Node]) -> Iterator[Problem]:
    """They are warnings, as a cluster may have a mirror of its own."""
    for node in (each for each in nodes if each.part.images and not each.tree.connected):
        top = node.tree
        while top.outer:
            top = top.outer
        definitions = (tree.package.definition.document.data for tree in top.with_inner())
        held = [image for each in definitions for image in images_listed(each)]
        lacking = images_lacking(node.part.images, held)
        for image in lacking:
            yield _warning(node, image, "which the package lacks")
        components = node.tree.package.definition.document.data["components"]
        after = list(node.tree.components).index(node.component.name) + 1
        later, so_far = (
            images_listed({"components": c}) for c in (components[after:], components[:after])
        )
        not_yet = set(images_lacking(node.part.images, so_far))
        for image in sorted(not_yet.difference(images_lacking(not_yet, later))):
            yield _warning(node, image, "which only a later component pushes")


def _warning(node: Node, image: str, why: str) -> Problem:
    return Problem(
        f"{node.part.images[image]} needs the image {image}, {why}",
        remedy="Unless the cluster can pull it, add it to the component's `images`, and create the "
        "package again. `dunnage dev find-images` lists them all.",
        severity="warning",
        node=node.name,
    )
