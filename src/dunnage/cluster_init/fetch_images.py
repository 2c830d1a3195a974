"""Fetching the images that init runs: from an archive, from a registry, or by building the kit."""

from __future__ import annotations

from pathlib import Path

from dunnage import host
from dunnage.cluster_init.images import StoredImage, read_archive
from dunnage.cluster_init.settings import is_archive
from dunnage.definition.image_names import parse_image
from dunnage.errors import DunnageError, Interrupted
from dunnage.oci.artifacts import explained
from dunnage.oci.manifests import OciManifest, for_platform
from dunnage.oci.options import RegistryOptions
from dunnage.protocol.pinning import find_pinned
from dunnage.sources.fetcher import Fetcher
from dunnage.sources.lock import Pin

DEFAULT_IMAGES = {
    "registry": "docker.io/library/registry:3.0.0",
    "git": "docker.io/gitea/gitea:1.25.5-rootless",
}
_ALTERNATIVES = {
    "kit": "Or run `dunnage kit --image` on such a Linux machine with a network, and give the "
    "file as --image or as init's `image`.",
    "registry": "Or give an archive of it as --registry-image or as init's `registry.image`.",
    "git": "Or give an archive of it as --git-image or as init's `git.image`.",
}


def fetch_image(
    role: str,
    given: str,
    folder: Path,
    architecture: str,
    fetching: RegistryOptions,
    fetcher: Fetcher,
) -> StoredImage:
    """Fetch an image into the content store, and lock it. A path is relative to `folder`."""
    if is_archive(given):
        file = folder / host.typed_path(given)
        image = _pinned(read_archive(file, fetcher.content, architecture, role), fetcher)
    elif given:
        image = _pulled(given, architecture, fetching, fetcher)
    else:
        image = _default(role, architecture, fetching, fetcher)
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


def _default(
    role: str, architecture: str, fetching: RegistryOptions, fetcher: Fetcher
) -> StoredImage:
    try:
        if role in DEFAULT_IMAGES:
            return _pulled(DEFAULT_IMAGES[role], architecture, fetching, fetcher)
        return _pinned(_kit(architecture, fetcher), fetcher)
    except Interrupted:
        raise
    except DunnageError as error:
        first = error.problems[0]
        remedy = f"{first.remedy} {_ALTERNATIVES[role]}".strip()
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
