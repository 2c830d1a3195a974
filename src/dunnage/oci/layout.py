"""`images/`: the one OCI layout in an archive, which all of its components share."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import Any

from dunnage.archive.content_store import Blob, ContentStore
from dunnage.archive.package import Contents
from dunnage.definition.image_names import ImageName, parse_image
from dunnage.errors import DunnageError
from dunnage.oci.manifests import (
    OCI_INDEX,
    REF_NAME,
    Descriptor,
    OciManifest,
    PackedImages,
    compact_json,
    stored_manifest,
    walk,
)

_BASE_NAME = "org.opencontainers.image.base.name"
_INDEX = "images/index.json"
_FRESH_COPY = "Get a complete copy of the package, or deploy with --connected to push no images."


def add_to_layout(packed: PackedImages, entries: dict[str, Blob], content: ContentStore) -> None:
    if not packed.images:
        return
    earlier = entries.get(_INDEX)
    images = _listed(content.path(earlier.digest).read_bytes()) if earlier else {}
    read = partial(stored_manifest, content)
    for top in packed.images.values():
        for each in _all_of(walk(read(top), read)):
            size = content.path(each.hex).stat().st_size
            entries[_entry(each)] = Blob(digest=each.hex, size=size)
    listing = [
        top.as_json() | {"annotations": {_BASE_NAME: name, REF_NAME: name}}
        for name, top in sorted(
            (images | packed.images).items(), key=lambda item: (item[1].digest, item[0])
        )
    ]
    index = {"schemaVersion": 2, "mediaType": OCI_INDEX, "manifests": listing}
    entries[_INDEX] = content.add_bytes(compact_json(index))
    entries["images/oci-layout"] = content.add_bytes(compact_json({"imageLayoutVersion": "1.0.0"}))


def images_held(contents: Contents) -> dict[str, Descriptor]:
    """Return all of a package's images, by full name."""
    return _listed(contents.read(_INDEX)) if _INDEX in contents.checksums else {}


def find_in_layout(
    names: Iterable[ImageName], contents: Contents
) -> tuple[PackedImages, tuple[str, ...]]:
    """Return these images, and the archive entries that they consist of."""

    def held(descriptor: Descriptor) -> str:
        if contents.checksums.get(entry := _entry(descriptor)) != descriptor.hex:
            raise DunnageError(f"the package's {entry} is missing or wrong", remedy=_FRESH_COPY)
        return entry

    def read(descriptor: Descriptor) -> OciManifest:
        return OciManifest(contents.read(held(descriptor)))

    listed = images_held(contents)
    images: dict[str, Descriptor] = {}
    entries: set[str] = set()
    for name in map(str, names):
        if name not in listed:
            raise DunnageError(
                f"the package lists {name}, and does not hold it", remedy=_FRESH_COPY
            )
        images[name] = listed[name]
        entries.update(map(held, _all_of(walk(read(listed[name]), read))))
    return PackedImages(images=images), tuple(sorted(entries))


def annotations_of(entry: dict[str, Any]) -> dict[str, str]:
    found = entry.get("annotations")
    return {key: str(text) for key, text in found.items()} if isinstance(found, dict) else {}


def _listed(data: bytes) -> dict[str, Descriptor]:
    """Map names to images. Old packages have only the base name, and may omit `docker.io`."""
    index, images = OciManifest(data), {}
    for top, entry in zip(index.children(), index.document.get("manifests", ()), strict=True):
        notes = annotations_of(entry)
        with suppress(DunnageError):  # the children of an index are listed too, with no name
            images[str(parse_image(notes.get(REF_NAME) or notes.get(_BASE_NAME, "")))] = top
    return images


def _all_of(manifests: Iterable[OciManifest]) -> list[Descriptor]:
    return [each for manifest in manifests for each in (manifest.descriptor, *manifest.blobs())]


def _entry(descriptor: Descriptor) -> str:
    return f"images/blobs/sha256/{descriptor.hex}"
