"""Reads image archives, such as those of `docker save`: an OCI layout, or Docker's older format."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from dunnage import limits
from dunnage.archive.content_store import Blob
from dunnage.definition.image_names import ImageName, parse_image
from dunnage.errors import DunnageError, suggest
from dunnage.oci.layout import annotations_of
from dunnage.oci.manifests import (
    LARGEST_MANIFEST,
    OCI_MANIFEST,
    REF_NAME,
    Descriptor,
    OciManifest,
    compact_json,
    stored_manifest,
)
from dunnage.sources.extract import unpack_file
from dunnage.sources.fetcher import Fetcher

_CONTAINERD_NAME = "io.containerd.image.name"
_CONFIG = "application/vnd.oci.image.config.v1+json"
_LAYER = "application/vnd.oci.image.layer.v1.tar"
_COMPRESSIONS = {b"\x1f\x8b": "+gzip", b"\x28\xb5": "+zstd"}
_SAVE_AGAIN = "Save it again, with `docker save` or as an OCI archive."


class SavedImages:
    """The images of one archive. Its files are hashed as they enter the content store."""

    def __init__(self, path: Path, fetcher: Fetcher) -> None:
        self._label, self._content = path.name, fetcher.content
        bundle = unpack_file(path, fetcher=fetcher)
        self._files = bundle.flattened()
        if len(roots := {name.split("/")[0] for name in self._files}) == 1:
            self._files = bundle.flattened(roots.pop())
        self._digests = {blob.digest for blob in self._files.values()}
        self._named: dict[ImageName, Descriptor] = {}
        self._bare_tags: dict[str, Descriptor] = {}
        self._all: dict[str, Descriptor] = {}
        self._listed: list[Descriptor] = []
        if not self._files.keys() & {"index.json", "manifest.json"}:
            raise DunnageError(
                f"{self._label} has no index.json or manifest.json, so it holds no images",
                remedy=f"{_SAVE_AGAIN} `docker export` writes only a container's files.",
            )
        if "index.json" in self._files:
            self._read_index()
        if "manifest.json" in self._files and not self._named:
            self._read_docker_listing()

    def top(self, name: ImageName) -> OciManifest:
        if name.digest:
            found = self._all.get(name.digest)
        else:
            found = self._named.get(name) or self._bare_tags.get(name.tag)
        if found is None:
            known = self._all if name.digest else [*map(str, self._named), *self._bare_tags]
            raise DunnageError(
                f"{self._label} does not hold it",
                remedy=suggest(name.digest or str(name), known, noun="named images in it"),
            )
        return self.read(found)

    def only(self) -> tuple[ImageName | None, OciManifest]:
        """Return the archive's only image, and its name if it has one."""
        tops = set(self._named.values() or self._bare_tags.values() or self._listed)
        if len(tops) != 1:
            raise DunnageError(
                f"{self._label} holds {len(tops)} images, and one is needed",
                remedy="Save that image by itself.",
            )
        return next(iter(self._named), None), self.read(tops.pop())

    def read(self, descriptor: Descriptor) -> OciManifest:
        self.fetch([descriptor], "")
        return stored_manifest(self._content, descriptor)

    def fetch(self, blobs: Iterable[Descriptor], label: str) -> None:
        for blob in blobs:
            if blob.hex not in self._digests:
                raise DunnageError(
                    f"{self._label} lacks {blob.digest}, or holds a damaged copy",
                    remedy=f"{_SAVE_AGAIN} Docker saves only the platforms that it has pulled.",
                )

    def _read_index(self) -> None:
        index = OciManifest(self._bytes("index.json"))
        unread = set(self._digests)  # an index may list one manifest many times
        for top, entry in zip(index.children(), index.document.get("manifests", ()), strict=True):
            self._all[top.digest] = top
            self._listed.append(top)
            if top.hex in unread:
                unread.remove(top.hex)
                self._all |= {child.digest: child for child in self.read(top).children()}
            notes = annotations_of(entry)
            written = notes.get(_CONTAINERD_NAME) or notes.get(REF_NAME, "")
            if set(written) & set("/:"):
                self._remember(written, top)
            elif written:  # as skopeo and buildah write it, with no repository
                self._bare_tags[written] = top

    def _read_docker_listing(self) -> None:
        try:
            for image in limits.load_json(self._bytes("manifest.json"), self._label):
                document = {
                    "schemaVersion": 2,
                    "mediaType": OCI_MANIFEST,
                    "config": Descriptor.of(_CONFIG, self._files[image["Config"]]).as_json(),
                    "layers": [self._layer(self._files[name]) for name in image["Layers"] or ()],
                }
                manifest = OciManifest(compact_json(document))
                self._digests.add(self._content.add_bytes(manifest.data).digest)
                self._listed.append(manifest.descriptor)
                for name in image.get("RepoTags") or ():
                    self._remember(name, manifest.descriptor)
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise DunnageError(
                f"the manifest.json in {self._label} does not describe the files beside it",
                remedy=_SAVE_AGAIN,
            ) from error

    def _layer(self, blob: Blob) -> dict[str, Any]:
        with self._content.path(blob.digest).open("rb") as stream:
            return Descriptor.of(_LAYER + _COMPRESSIONS.get(stream.read(2), ""), blob).as_json()

    def _remember(self, written: str, top: Descriptor) -> None:
        with suppress(DunnageError):  # no definition could ask for it by that name
            self._named.setdefault(replace(parse_image(written), digest=""), top)

    def _bytes(self, name: str) -> bytes:
        path = self._content.path(self._files[name].digest)
        return limits.read_file(path, LARGEST_MANIFEST, f"{name} in {self._label}")
