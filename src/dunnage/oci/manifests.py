"""Manifests, indexes, and the descriptors by which they point at content."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from typing import Any

from dunnage import limits
from dunnage.archive.content_store import Blob, ContentStore
from dunnage.errors import DunnageError
from dunnage.frozen import Frozen

OCI_INDEX = "application/vnd.oci.image.index.v1+json"
OCI_MANIFEST = "application/vnd.oci.image.manifest.v1+json"
INDEXES = (OCI_INDEX, "application/vnd.docker.distribution.manifest.list.v2+json")
MANIFEST_TYPES = (*INDEXES, OCI_MANIFEST, "application/vnd.docker.distribution.manifest.v2+json")
REF_NAME = "org.opencontainers.image.ref.name"
LARGEST_MANIFEST = 8 << 20
_DEEPEST_INDEX = 8
_MOST_MANIFESTS = 10_000
# Their licence forbids copying, so a node fetches them from the address in their descriptor.
_FOREIGN = (".layer.nondistributable.", ".rootfs.foreign.")
_REBUILD = "Build or copy the image again with a current tool."


@dataclass(frozen=True)
class Descriptor:
    media_type: str
    digest: str
    """With its `sha256:`."""
    size: int

    @classmethod
    def read(cls, data: Any) -> Descriptor:
        match data:
            case {"digest": str(digest), "size": int(size)} if size >= 0:
                if not re.fullmatch(r"sha256:[0-9a-f]{64}", digest):
                    raise DunnageError(f"{digest[:80]!r} is not a SHA-256 digest", remedy=_REBUILD)
                return cls(str(data.get("mediaType", "")), digest, size)
        raise DunnageError("a manifest has an entry with no digest or size", remedy=_REBUILD)

    @classmethod
    def of(cls, media_type: str, blob: Blob) -> Descriptor:
        return cls(media_type, f"sha256:{blob.digest}", blob.size)

    @property
    def hex(self) -> str:
        return self.digest.removeprefix("sha256:")

    def as_json(self) -> dict[str, Any]:
        return {"mediaType": self.media_type, "digest": self.digest, "size": self.size}


class PackedImages(Frozen):
    """The images of one component, as the package manifest lists them."""

    images: dict[str, Descriptor]
    """By full name."""


@dataclass(frozen=True)
class OciManifest:
    """An image manifest or an index. Its exact bytes are kept, since they give its digest."""

    data: bytes

    @cached_property
    def document(self) -> dict[str, Any]:
        try:
            document = limits.load_json(self.data, "a manifest")
        except ValueError:
            document = None
        match document:
            case {"schemaVersion": 1}:
                raise DunnageError("the manifest has Docker's retired schema 1", remedy=_REBUILD)
            case {"manifests": list()} | {"config": dict()}:
                if isinstance(document.get("layers") or [], list):
                    return dict(document)
        raise DunnageError(
            "what should be a manifest is something else",
            remedy="Check that the name is that of an image in an OCI registry.",
        )

    @property
    def is_index(self) -> bool:
        return "config" not in self.document

    @cached_property
    def descriptor(self) -> Descriptor:
        media_type = self.document.get("mediaType") or (
            OCI_INDEX if self.is_index else OCI_MANIFEST
        )
        digest = f"sha256:{hashlib.sha256(self.data).hexdigest()}"
        return Descriptor(str(media_type), digest, len(self.data))

    def children(self) -> list[Descriptor]:
        entries = self.document["manifests"] if self.is_index else ()
        return [Descriptor.read(each) for each in entries]

    def blobs(self) -> list[Descriptor]:
        """Return the configuration, and then the layers."""
        if self.is_index:
            return []
        entries = [self.document["config"], *(self.document.get("layers") or ())]
        found = map(Descriptor.read, entries)
        return [each for each in found if not any(mark in each.media_type for mark in _FOREIGN)]


ReadManifest = Callable[[Descriptor], OciManifest]


def compact_json(document: Any) -> bytes:
    return json.dumps(document, separators=(",", ":")).encode()


def stored_manifest(content: ContentStore, descriptor: Descriptor) -> OciManifest:
    name = f"the manifest {descriptor.digest}"
    return OciManifest(limits.read_file(content.path(descriptor.hex), LARGEST_MANIFEST, name))


def walk(manifest: OciManifest, read: ReadManifest) -> Iterator[OciManifest]:
    """Yield a manifest and all below it, children first, as a registry requires for a push."""
    seen = count(1)

    def below(parent: OciManifest, depth: int) -> Iterator[OciManifest]:
        _check_index_depth(depth)
        if next(seen) > _MOST_MANIFESTS:
            raise limits.over_limit("an image", f"has more than {_MOST_MANIFESTS:,} manifests")
        for child in parent.children():
            yield from below(read(child), depth + 1)
        yield parent

    return below(manifest, 0)


def _check_index_depth(depth: int) -> None:
    if depth > _DEEPEST_INDEX:
        raise limits.too_deep("an image's index", _DEEPEST_INDEX)


def for_platform(
    manifest: OciManifest, platform: tuple[str, str], read: ReadManifest, depth: int = 0
) -> OciManifest:
    """Return the first entry of an index that matches this OS and architecture."""
    _check_index_depth(depth)
    if not manifest.is_index:
        return manifest
    offered, unlabelled = [], []
    for child, entry in zip(manifest.children(), manifest.document["manifests"], strict=True):
        match entry.get("platform"):
            case {"os": str(system), "architecture": str(architecture)}:
                if (system, architecture) == platform:
                    return for_platform(read(child), platform, read, depth + 1)
                offered.append(f"{system}/{architecture}")
            case _:
                unlabelled.append(child)
    if len(unlabelled) == 1:
        return for_platform(read(unlabelled[0]), platform, read, depth + 1)
    builds = ", ".join(sorted(set(offered) - {"unknown/unknown"})) or "no named platform"
    raise DunnageError(
        f"there is no build for {'/'.join(platform)}",
        detail=f"It is built for {builds}.",
        remedy="Use another version, or choose the architecture with --architecture.",
    )
