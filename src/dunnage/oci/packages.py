"""A package in a registry, in Zarf's layout: each entry of the archive is a layer."""

from __future__ import annotations

import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from dunnage.archive import checksums, errors
from dunnage.archive.catalog import check_readable, some
from dunnage.archive.content_store import Blob, ChecksumMismatch, ContentStore
from dunnage.archive.differential import copy_from_local_stores
from dunnage.archive.names import CHECKSUMS, DEFINITION, SIGNATURES, UNCHECKSUMMED
from dunnage.definition.image_names import ImageName, parse_image
from dunnage.errors import DunnageError, Interrupted
from dunnage.events import Emit, ignore
from dunnage.oci.artifacts import explained
from dunnage.oci.compressed_layers import file_in_layer
from dunnage.oci.connection import RegistryConnection
from dunnage.oci.manifests import Descriptor, for_platform
from dunnage.oci.programs_image import only_copies, programs_tag
from dunnage.oci.registry import Repository
from dunnage.oci.transfers import TransferTotal, together

ANY_SYSTEM = "multi"
TITLE = "org.opencontainers.image.title"
EXPANDED_SIZE = "dev.dunnage.size"
"""The annotation of a compressed layer that gives the size of its entry."""


def package_reference(source: str, shasum: str | None = None) -> ImageName:
    """Parse an `oci://` reference. As in Zarf, `shasum` is the digest of the manifest."""
    name = parse_image(source)
    if not source.removeprefix("oci://").startswith((name.host, f"index.{name.host}")):
        raise DunnageError(f"{source} names no registry", remedy="Write oci://HOST/PATH:TAG.")
    if not shasum:
        return name
    if name.digest not in ("", f"sha256:{shasum}"):
        raise DunnageError(f"the digest in {source} and the shasum differ", remedy="Give only one.")
    return replace(name, digest=f"sha256:{shasum}")


class RemotePackage:
    """A package in a registry. A layer is fetched on demand, if this machine lacks it."""

    def __init__(
        self,
        name: ImageName,
        architecture: str,
        connection: RegistryConnection,
        cache: ContentStore,
    ) -> None:
        self._label, self._cache = f"oci://{name}", cache
        self._repository = repository = Repository(connection, name.path)
        with explained(f"cannot pull {self._label}"):
            manifest = for_platform(
                repository.manifest(name.version),
                (ANY_SYSTEM, architecture),
                lambda child: repository.manifest(child.digest),
            )
            self.digest = manifest.descriptor.digest
            self._layers: dict[str, Descriptor] = {}
            self._expanded_sizes: dict[str, int] = {}
            for layer in manifest.document.get("layers") or ():
                match layer:
                    case {"annotations": {"org.opencontainers.image.title": str(title)}}:
                        self._layers[title] = Descriptor.read(layer)
                        size = str(layer["annotations"].get(EXPANDED_SIZE))
                        if size.isdecimal() and len(size) < 20:
                            self._expanded_sizes[title] = int(size)
        if not {DEFINITION, CHECKSUMS} <= self._layers.keys():
            raise DunnageError(
                f"{self._label} is not a package",
                detail=f"It has no layers named {DEFINITION} and {CHECKSUMS}.",
                remedy="Name what `dunnage publish` or `zarf package publish` put there.",
            )
        self.checksums: Mapping[str, str] = {}
        self.definition, self.checksums_text = self._read(DEFINITION), self._read(CHECKSUMS)
        with errors.naming(self._label):
            self.checksums = checksums.read_checksums(self.checksums_text, self.definition)
            if missing := sorted(self.checksums.keys() - self._layers.keys()):
                raise errors.unsafe(f"It lacks {some(missing)}, listed in {CHECKSUMS}.")
            for entry, digest in self.checksums.items():
                if self._blob(entry).digest != digest:
                    raise errors.unsafe(f"Its {entry} is not the one that {CHECKSUMS} lists.")

    def size(self, name: str) -> int:
        return self._blob(self._listed(name)).size

    def read(self, name: str) -> bytes:
        return self._read(self._listed(name))

    def provenance(self, name: str) -> bytes | None:
        is_there = name in self._layers and (name in SIGNATURES or name in self._exempt())
        return self._read(name) if is_there else None

    def unpack(self, names: Iterable[str], content: ContentStore, emit: Emit) -> None:
        digests = {name: self.checksums[name] for name in map(self._listed, names)}
        remote = [name for name in digests if not copy_from_local_stores(digests[name], content)]
        self._fetch(remote, content, emit)

    def verify(self, emit: Emit) -> None:
        """Download and check every layer, including those that are cached."""
        unlisted = self._layers.keys() - {*self.checksums, *UNCHECKSUMMED, *self._exempt()}
        with errors.naming(self._label):
            if unlisted:
                raise errors.unsafe(f"{CHECKSUMS} does not list {some(sorted(unlisted))}.")
        with tempfile.TemporaryDirectory(dir=self._cache.root, prefix=".partial-") as scratch:
            self._fetch(self.checksums, ContentStore(Path(scratch)), emit)

    def programs_image(self, architecture: str) -> str | None:
        """The digest of the image of its programs, if the registry has one that is safe to run."""
        try:
            image = self._repository.manifest(programs_tag(self.digest))
            is_safe = only_copies(self._repository, image, architecture)
        except Interrupted:
            raise
        except DunnageError:
            return None
        return image.descriptor.digest if is_safe else None

    def _exempt(self) -> set[str]:
        return checksums.exempt(self.definition, self._layers, self.checksums)

    def _listed(self, name: str) -> str:
        if name not in self.checksums:
            summary = f"{self._label} has no entry {errors.quoted(name)}"
            raise DunnageError(summary, remedy=errors.DISTRUST)
        return name

    def _is_compressed(self, name: str) -> bool:
        return name in self._expanded_sizes and name in self.checksums

    def _blob(self, name: str) -> Blob:
        if self._is_compressed(name):
            return Blob(digest=self.checksums[name], size=self._expanded_sizes[name])
        return Blob(digest=self._layers[name].hex, size=self._layers[name].size)

    def _read(self, name: str) -> bytes:
        blob = self._blob(name)
        with errors.naming(self._label):
            check_readable(name, blob.size)
        self._fetch([name], self._cache, ignore)
        return self._cache.path(blob.digest).read_bytes()

    def _fetch(self, names: Iterable[str], content: ContentStore, emit: Emit) -> None:
        def download(name: str) -> None:
            layer, blob = self._layers[name], self._blob(name)
            progress = partial(tally.reach, layer)
            if not self._is_compressed(name):
                return self._repository.fetch_into(layer, content, progress)
            errors.check_space(content.root, blob.size, f"unpack {errors.quoted(name)}")
            chunks = file_in_layer(self._repository.download(layer, progress), blob.size)
            try:
                with errors.naming(self._label):
                    content.add(chunks, expected=blob.digest)
            except ChecksumMismatch as error:
                raise self._repository.damaged(blob.digest, error.found) from error
            return progress(layer.size)

        by_digest = {self._blob(name).digest: name for name in names}
        if lacking := [name for digest, name in by_digest.items() if not content.has(digest)]:
            layers = [self._layers[name] for name in lacking]
            with (
                explained(f"cannot pull {self._label}"),
                TransferTotal(emit, f"Pulling {self._label}", layers) as tally,
            ):
                lacking.sort(key=lambda name: -self._layers[name].size)
                together(download, lacking, stop=self._repository.connection.stop)
