"""A package in a registry, in Zarf's layout: each entry of the archive is a layer."""

from __future__ import annotations

import tempfile
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path

from dunnage.archive import checksums, errors
from dunnage.archive.catalog import check_readable, some
from dunnage.archive.content_store import ContentStore
from dunnage.archive.differential import copy_from_local_stores
from dunnage.archive.names import CHECKSUMS, DEFINITION, SIGNATURES, UNCHECKSUMMED
from dunnage.definition.image_names import ImageName, parse_image
from dunnage.errors import DunnageError
from dunnage.events import Emit, ignore
from dunnage.oci.artifacts import explained
from dunnage.oci.connection import RegistryConnection
from dunnage.oci.manifests import Descriptor, for_platform
from dunnage.oci.registry import Repository
from dunnage.oci.transfers import TransferTotal, together

ANY_SYSTEM = "multi"
TITLE = "org.opencontainers.image.title"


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
            for layer in manifest.document.get("layers") or ():
                match layer:
                    case {"annotations": {"org.opencontainers.image.title": str(title)}}:
                        self._layers[title] = Descriptor.read(layer)
        if not {DEFINITION, CHECKSUMS} <= self._layers.keys():
            raise DunnageError(
                f"{self._label} is not a package",
                detail=f"It has no layers named {DEFINITION} and {CHECKSUMS}.",
                remedy="Name what `dunnage publish` or `zarf package publish` put there.",
            )
        self.definition, self.checksums_text = self._read(DEFINITION), self._read(CHECKSUMS)
        with errors.naming(self._label):
            self.checksums = checksums.read_checksums(self.checksums_text, self.definition)
            if missing := sorted(self.checksums.keys() - self._layers.keys()):
                raise errors.unsafe(f"It lacks {some(missing)}, listed in {CHECKSUMS}.")
            for entry, digest in self.checksums.items():
                if self._layers[entry].hex != digest:
                    raise errors.unsafe(f"Its {entry} is not the one that {CHECKSUMS} lists.")

    def size(self, name: str) -> int:
        return self._listed(name).size

    def read(self, name: str) -> bytes:
        self._listed(name)
        return self._read(name)

    def provenance(self, name: str) -> bytes | None:
        is_there = name in self._layers and (name in SIGNATURES or name in self._exempt())
        return self._read(name) if is_there else None

    def unpack(self, names: Iterable[str], content: ContentStore, emit: Emit) -> None:
        layers = map(self._listed, names)
        self._fetch(
            [e for e in layers if not copy_from_local_stores(e.hex, content)], content, emit
        )

    def verify(self, emit: Emit) -> None:
        """Download and check every layer, including those that are cached."""
        unlisted = self._layers.keys() - {*self.checksums, *UNCHECKSUMMED, *self._exempt()}
        with errors.naming(self._label):
            if unlisted:
                raise errors.unsafe(f"{CHECKSUMS} does not list {some(sorted(unlisted))}.")
        with tempfile.TemporaryDirectory(dir=self._cache.root, prefix=".partial-") as scratch:
            self._fetch(map(self._listed, self.checksums), ContentStore(Path(scratch)), emit)

    def _exempt(self) -> set[str]:
        return checksums.exempt(self.definition, self._layers, self.checksums)

    def _listed(self, name: str) -> Descriptor:
        if name not in self.checksums:
            summary = f"{self._label} has no entry {errors.quoted(name)}"
            raise DunnageError(summary, remedy=errors.DISTRUST)
        return self._layers[name]

    def _read(self, name: str) -> bytes:
        layer = self._layers[name]
        with errors.naming(self._label):
            check_readable(name, layer.size)
        self._fetch([layer], self._cache, ignore)
        return self._cache.path(layer.hex).read_bytes()

    def _fetch(self, layers: Iterable[Descriptor], content: ContentStore, emit: Emit) -> None:
        def download(layer: Descriptor) -> None:
            self._repository.fetch_into(layer, content, partial(tally.reach, layer))

        lacking = {each.hex: each for each in layers if not content.has(each.hex)}.values()
        if lacking:
            with (
                explained(f"cannot pull {self._label}"),
                TransferTotal(emit, f"Pulling {self._label}", lacking) as tally,
            ):
                stop = self._repository.connection.stop
                together(download, sorted(lacking, key=lambda each: -each.size), stop=stop)
