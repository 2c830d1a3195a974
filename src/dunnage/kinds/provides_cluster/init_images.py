"""Getting the images that init runs, and putting them in a package."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from dunnage import host
from dunnage.archive.content_store import Blob, ContentStore
from dunnage.archive.manifest import Packed
from dunnage.archive.sbom_items import Ingredient
from dunnage.cluster_init.checks import image_key, is_archive
from dunnage.cluster_init.images import StoredImage, read_archive
from dunnage.cluster_init.settings import InitSettings
from dunnage.definition.image_names import parse_image
from dunnage.errors import DunnageError, Interrupted
from dunnage.kinds.images.pack import claim
from dunnage.kinds.images.sbom import image_ingredients
from dunnage.oci.artifacts import explained
from dunnage.oci.layout import add_to_layout, find_in_layout
from dunnage.oci.manifests import Descriptor, OciManifest, PackedImages, for_platform
from dunnage.oci.options import RegistryOptions
from dunnage.protocol.kind import ExpandContext, Part, Stage
from dunnage.protocol.pack import PackContext
from dunnage.protocol.pinned_images import find_pinned
from dunnage.protocol.sbom import Inventory
from dunnage.sources.fetcher import Fetcher
from dunnage.sources.lock import Pin

MAKERS_IMAGES = {
    "registry": "docker.io/library/registry:3.0.0",
    "git": "docker.io/gitea/gitea:1.25.5-rootless",
}
_INSTEAD = {
    "kit": "Or run `dunnage kit --image` on such a Linux machine with a network, and give the "
    "file as --image or as init's `image`.",
    "registry": "Or give an archive of it as --registry-image or as init's `registry.image`.",
    "git": "Or give an archive of it as --git-image or as init's `git.image`.",
}


def obtain(
    role: str,
    given: str,
    folder: Path,
    architecture: str,
    fetching: RegistryOptions,
    fetcher: Fetcher,
) -> StoredImage:
    """Bring one into the fetcher's store and its lock. A path starts from `folder`."""
    if is_archive(given):
        file = folder / host.typed_path(given)
        image = _pinned(read_archive(file, fetcher.content, architecture, role), fetcher)
    elif given:
        image = _pulled(given, architecture, fetching, fetcher)
    else:
        image = _usual(role, architecture, fetching, fetcher)
    try:
        built = image.config(fetcher.content)["architecture"]
    except (ValueError, KeyError, TypeError):
        built = "no named architecture"
    if built != architecture:
        raise DunnageError(
            f"{image.name} is built for {built}, and the cluster is {architecture}",
            remedy="Use a build for the cluster's architecture, or pass --architecture.",
        )
    return image


def _usual(
    role: str, architecture: str, fetching: RegistryOptions, fetcher: Fetcher
) -> StoredImage:
    try:
        if role in MAKERS_IMAGES:
            return _pulled(MAKERS_IMAGES[role], architecture, fetching, fetcher)
        return _pinned(_kit(architecture, fetcher), fetcher)
    except Interrupted:
        raise
    except DunnageError as error:
        first = error.problems[0]
        remedy = f"{first.remedy} {_INSTEAD[role]}".strip()
        raise DunnageError(first.summary, detail=first.detail, remedy=remedy) from error


def _kit(architecture: str, fetcher: Fetcher) -> StoredImage:
    from dunnage.kit.build import kit_image
    from dunnage.kit.image import NAME

    if (here := host.this_platform()) != f"linux/{architecture}":
        raise DunnageError(
            f"init needs the kit image for linux/{architecture}, which {here} cannot build",
            remedy=f"Run this on linux/{architecture}.",
        )
    index = fetcher.content.path(kit_image(fetcher)["index.json"].digest).read_bytes()
    return StoredImage(NAME, OciManifest(index).children()[0])


def _pulled(
    given: str, architecture: str, fetching: RegistryOptions, fetcher: Fetcher
) -> StoredImage:
    name = parse_image(given)
    with explained(f"cannot pull {name}"):
        origin, top = find_pinned(fetcher, fetching, name)
        top = for_platform(top, ("linux", architecture), origin.read)
        origin.fetch(top.blobs(), str(name))
    # Of an index only one build is kept, and the name must not promise the whole.
    kept = f"{name.repository}@{top.descriptor.digest}" if name.digest else str(name)
    return StoredImage(kept, top.descriptor)


def _pinned(image: StoredImage, fetcher: Fetcher) -> StoredImage:
    name = parse_image(image.name)
    fetcher.lock.add(
        Pin(role="image", name=name.repository, version=name.tag, digest=image.top.digest)
    )
    return image


def pack_images(settings: InitSettings, context: PackContext) -> Packed:
    images: dict[str, Any] = {}
    # The kit takes longest, so a mistake in the others shows first.
    for role, given in reversed(settings.images().items()):
        folder, architecture = context.definition.folder, context.architecture
        try:
            image = obtain(role, given, folder, architecture, context.fetching, context.fetcher)
            claim(parse_image(image.name), image.top, context)
        except DunnageError as error:
            place = context.locate("providesCluster", "init", *image_key(role))
            raise error.about(location=place) from error
        images[role] = {"name": image.name, "top": image.top.as_json()}
    return Packed(data={"images": images})


def carried(packed: Packed) -> Mapping[str, StoredImage]:
    """By role."""
    listed = packed.data.get("images", {})
    return {k: StoredImage(v["name"], Descriptor.read(v["top"])) for k, v in listed.items()}


def add_images(packed: Sequence[Packed], entries: dict[str, Blob], content: ContentStore) -> None:
    images = {image.name: image.top for each in packed for image in carried(each).values()}
    add_to_layout(PackedImages(images=images), entries, content)


def listed_images(inventory: Inventory) -> list[Ingredient]:
    names = [image.name for image in carried(inventory.packed).values()]
    return list(image_ingredients(names, inventory))


def part_with_images(settings: InitSettings, context: ExpandContext) -> Part:
    names = (parse_image(image.name) for image in carried(context.packed).values())
    return Part(
        settings.model_dump(mode="json"),
        context.packed,
        Stage.CLUSTER,
        name="init",
        entries=find_in_layout(names, context.contents)[1],
        needs_cluster=True,
        fleeting=True,
    )
