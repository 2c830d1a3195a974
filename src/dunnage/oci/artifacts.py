"""Pulls an image or any other artifact from a registry into the content store."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from dunnage.definition.image_names import ImageName
from dunnage.errors import DunnageError, Interrupted
from dunnage.oci.connection import RegistryConnection
from dunnage.oci.manifests import Descriptor, OciManifest
from dunnage.oci.options import RegistryOptions
from dunnage.oci.registry import Repository
from dunnage.oci.transfers import CONCURRENCY, TransferTotal, together
from dunnage.sources.fetcher import Fetcher

# However many components and images are fetched at once.
_DOWNLOADS = threading.Semaphore(2 * CONCURRENCY)


class CachedRepository:
    """A repository behind the cache. Content named by digest is fetched only once."""

    def __init__(self, name: ImageName, fetcher: Fetcher, options: RegistryOptions) -> None:
        def connect() -> RegistryConnection:
            connection = RegistryConnection(name.host, options, fetcher.stop)
            weakref.finalize(fetcher, connection.close)
            return connection

        self.name, self._fetcher = name, fetcher
        connection = fetcher.once(("registry", name.host, options), connect)
        self._repository = Repository(connection, name.path)

    def top(self) -> OciManifest:
        """Return the manifest that the name refers to. A tag is resolved once per build."""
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
            with _DOWNLOADS:
                self._repository.fetch_into(blob, self._fetcher.content, partial(tally.reach, blob))

        self._fetcher.once(("blob", blob.digest), download)
        tally.reach(blob, blob.size)


@contextmanager
def explained(failed: str) -> Iterator[None]:
    """Prefix any error in the block with `failed`. The error keeps its class."""
    try:
        yield
    except DunnageError as error:
        if not isinstance(error, Interrupted):
            error.problems = tuple(
                replace(each, summary=f"{failed}: {each.summary}") for each in error.problems
            )
        raise
