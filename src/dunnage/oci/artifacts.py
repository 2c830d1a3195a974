"""Fetching an image, a chart or any other artifact from a registry into the content store."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from dunnage.archive.content_store import Blob, ChecksumMismatch
from dunnage.definition.image_names import ImageName, parse_image
from dunnage.errors import DunnageError, Interrupted
from dunnage.oci.connection import RegistryAccess, RegistryConnection
from dunnage.oci.manifests import Descriptor, OciManifest, for_platform
from dunnage.oci.options import RegistryOptions
from dunnage.oci.registry import Repository
from dunnage.oci.transfers import CONCURRENCY, TransferTotal, together
from dunnage.sources.fetcher import Fetcher

# However many components and images are fetched at once.
_DOWNLOADS = threading.Semaphore(2 * CONCURRENCY)


class CachedRepository:
    """A repository, seen through the cache. What is asked for by digest is fetched only once."""

    def __init__(
        self, name: ImageName, fetcher: Fetcher, access: RegistryOptions | RegistryAccess
    ) -> None:
        def connect() -> RegistryConnection:
            connection = RegistryConnection(name.host, access, fetcher.stop)
            weakref.finalize(fetcher, connection.close)
            return connection

        self.name, self._fetcher = name, fetcher
        connection = fetcher.once(("registry", name.host, access), connect)
        self._repository = Repository(connection, name.path)

    def top(self) -> OciManifest:
        """What the name stands for. A tag is looked up once in a build."""
        return self._manifest(self.name.version)

    def read(self, descriptor: Descriptor) -> OciManifest:
        return self._manifest(descriptor.digest)

    def fetch(self, blobs: Iterable[Descriptor], label: str) -> None:
        missing = [each for each in dict.fromkeys(blobs) if not self._fetcher.content.has(each.hex)]
        if missing:
            with TransferTotal(self._fetcher.emit, label, missing) as tally:
                together(partial(self._fetch_once, tally), missing)

    def _manifest(self, version: str) -> OciManifest:
        content, digest = self._fetcher.content, version.partition(":")[2]
        if digest and content.has(digest):
            return OciManifest(content.path(digest).read_bytes())
        key = ("manifest", self.name.repository, version)
        manifest = self._fetcher.once(key, partial(self._repository.manifest, version))
        content.add_bytes(manifest.data)
        return manifest

    def _fetch_once(self, tally: TransferTotal, blob: Descriptor) -> None:
        def download() -> None:
            chunks = self._repository.download(blob, partial(tally.reach, blob))
            try:
                with _DOWNLOADS:
                    self._fetcher.content.add(chunks, expected=blob.hex)
            except ChecksumMismatch as error:
                raise self._repository.damaged(blob.digest, f"sha256:{error.found}") from error

        self._fetcher.once(("blob", blob.digest), download)
        tally.reach(blob, blob.size)


@dataclass(frozen=True)
class Artifact:
    manifest: dict[str, Any]
    digest: str
    """With its `sha256:`."""
    _origin: CachedRepository
    _fetcher: Fetcher

    def blob(self, descriptor: Mapping[str, Any]) -> Blob:
        """Fetch a layer or the configuration, unless the cache has it."""
        with explained(f"cannot pull {self._origin.name}"):
            wanted = Descriptor.read(descriptor)
            self._origin.fetch([wanted], str(self._origin.name))
        return Blob(digest=wanted.hex, size=self._fetcher.content.path(wanted.hex).stat().st_size)


def fetch_artifact(
    reference: str,
    *,
    fetcher: Fetcher,
    plain_http: bool = False,
    insecure: bool = False,
    registry: RegistryOptions | None = None,
    platform: tuple[str, str] | None = None,
) -> Artifact:
    """With `platform`, such as `("linux", "amd64")`, an index gives way to that entry of it."""
    name = parse_image(reference)
    with explained(f"cannot pull {name}"):
        origin = CachedRepository(name, fetcher, registry or RegistryOptions(plain_http, insecure))
        manifest = origin.top()
        if platform:
            manifest = for_platform(manifest, platform, origin.read)
        return Artifact(manifest.document, manifest.descriptor.digest, origin, fetcher)


@contextmanager
def explained(failed: str) -> Iterator[None]:
    """Say what was being done, before the cause. The error keeps its class."""
    try:
        yield
    except DunnageError as error:
        if not isinstance(error, Interrupted):
            error.problems = tuple(
                replace(each, summary=f"{failed}: {each.summary}") for each in error.problems
            )
        raise
