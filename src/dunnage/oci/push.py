"""Pushes images from the content store, and skips what the registry already has."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from dunnage.archive.content_store import ContentStore
from dunnage.events import Emit
from dunnage.oci.artifacts import explained
from dunnage.oci.connection import RegistryConnection
from dunnage.oci.errors import Denied
from dunnage.oci.manifests import Descriptor, OciManifest, stored_manifest, walk
from dunnage.oci.registry import Repository
from dunnage.oci.transfers import TransferTotal, together


@dataclass(frozen=True)
class ManifestUpload:
    label: str
    path: str
    versions: tuple[str, ...]
    """Tags, or the digest."""
    top: Descriptor


@dataclass
class _BlobLocation:
    path: str = ""
    """A repository that held the blob. If it no longer does, a mount becomes an upload."""
    guard: threading.Lock = field(default_factory=threading.Lock)


# Kept for the process, so that components which share a layer send it once between them.
_SEEN: dict[tuple[str, str], _BlobLocation] = {}


@dataclass(frozen=True)
class Pusher:
    connection: RegistryConnection
    content: ContentStore
    emit: Emit
    registry: str
    """Its lasting address, which that of a port-forward is not."""

    def push(
        self, uploads: Sequence[ManifestUpload], label: str, done: Callable[[ManifestUpload], None]
    ) -> None:
        """Push the images. An image is tagged only after all of its content is there."""
        users: dict[Descriptor, dict[str, ManifestUpload]] = {}
        for upload in uploads:
            for manifest in self._manifests(upload):
                for blob in manifest.blobs():
                    users.setdefault(blob, {}).setdefault(upload.path, upload)
        largest_first = sorted(users, key=lambda blob: -blob.size)
        with TransferTotal(self.emit, label, users) as tally:
            together(
                lambda blob: self._send(blob, users[blob], tally),
                largest_first,
                stop=self.connection.stop,
            )

        def name_all(path: str) -> None:
            # In order, so that the last image to claim a tag has it every time.
            for upload in (each for each in uploads if each.path == path):
                self._name(upload)
                done(upload)

        together(name_all, dict.fromkeys(each.path for each in uploads))

    def _manifests(self, upload: ManifestUpload) -> list[OciManifest]:
        read = partial(stored_manifest, self.content)
        return list(walk(read(upload.top), read))

    def _send(
        self, blob: Descriptor, users: dict[str, ManifestUpload], tally: TransferTotal
    ) -> None:
        seen = _SEEN.setdefault((self.registry, blob.digest), _BlobLocation())
        with seen.guard:
            lacking = []
            for path, upload in users.items():
                with explained(f"cannot push {upload.label}"):
                    if Repository(self.connection, path).has_blob(blob):
                        seen.path = path
                    else:
                        lacking.append(path)
            file, progress = self.content.path(blob.hex), partial(tally.reach, blob)
            for path in lacking:
                mount = "" if seen.path == path else seen.path
                with explained(f"cannot push {users[path].label}"):
                    Repository(self.connection, path).upload(blob, file, progress, mount=mount)
                seen.path = path
        tally.reach(blob, blob.size)

    def _name(self, upload: ManifestUpload) -> None:
        repository = Repository(self.connection, upload.path, for_push=True)
        *children, top = self._manifests(upload)
        wanted = [(child, child.descriptor.digest) for child in children]
        # The first version tells that an image is there, so it is written last.
        wanted += [(top, version) for version in reversed(upload.versions)]
        with explained(f"cannot push {upload.label}"):
            for manifest, version in wanted:
                # A registry with immutable tags refuses even the same manifest twice.
                with suppress(Denied):  # which is how some say that it is absent
                    if repository.digest_of(version) == manifest.descriptor.digest:
                        continue
                repository.put_manifest(manifest, version)
