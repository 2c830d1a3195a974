"""Bundling the images that init runs in a package."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from dunnage.archive.content_store import Blob, ContentStore
from dunnage.archive.manifest import Packed
from dunnage.archive.sbom_items import Ingredient
from dunnage.cluster_init.fetch_images import fetch_image
from dunnage.cluster_init.images import StoredImage
from dunnage.cluster_init.settings import InitSettings, image_key
from dunnage.definition.image_names import parse_image
from dunnage.errors import DunnageError
from dunnage.kinds.images.pack import claim
from dunnage.kinds.images.sbom import image_ingredients
from dunnage.oci.layout import add_to_layout, find_in_layout
from dunnage.oci.manifests import Descriptor, PackedImages
from dunnage.protocol.kind import ExpandContext, Part, Stage
from dunnage.protocol.pack import Inventory, PackContext


def pack_images(settings: InitSettings, context: PackContext) -> Packed:
    images: dict[str, Any] = {}
    # The kit takes longest, so a mistake in the others shows first.
    for role, given in reversed(settings.images().items()):
        folder, architecture = context.definition.folder, context.architecture
        try:
            image = fetch_image(
                role, given, folder, architecture, context.fetching, context.fetcher
            )
            claim(parse_image(image.name), image.top, context)
        except DunnageError as error:
            place = context.locate("providesCluster", "init", *image_key(role))
            raise error.about(location=place) from error
        images[role] = {"name": image.name, "top": image.top.as_json()}
    return Packed(data={"images": images})


def bundled_images(packed: Packed) -> Mapping[str, StoredImage]:
    """The package's images for init, by role."""
    listed = packed.data.get("images", {})
    return {k: StoredImage(v["name"], Descriptor.read(v["top"])) for k, v in listed.items()}


def add_images(packed: Sequence[Packed], entries: dict[str, Blob], content: ContentStore) -> None:
    images = {image.name: image.top for each in packed for image in bundled_images(each).values()}
    add_to_layout(PackedImages(images=images), entries, content)


def listed_images(inventory: Inventory) -> list[Ingredient]:
    names = [image.name for image in bundled_images(inventory.packed).values()]
    return list(image_ingredients(names, inventory))


def part_with_images(settings: InitSettings, context: ExpandContext) -> Part:
    names = (parse_image(image.name) for image in bundled_images(context.packed).values())
    return Part(
        settings.model_dump(mode="json"),
        context.packed,
        Stage.CLUSTER,
        name="init",
        entries=find_in_layout(names, context.contents)[1],
        needs_cluster=True,
        fleeting=True,
    )
