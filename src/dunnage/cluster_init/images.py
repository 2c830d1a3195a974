"""Reading the images that init runs, and pushing them to the cluster's registry."""

from __future__ import annotations

import json
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dunnage.archive.content_store import ContentStore
from dunnage.cluster.client import Cluster
from dunnage.cluster.zarf.state import ZarfState
from dunnage.definition.image_names import ImageName, parse_image
from dunnage.errors import DunnageError
from dunnage.events import Emit, Note
from dunnage.oci.artifacts import explained
from dunnage.oci.destination import Destination
from dunnage.oci.docker_archive import SavedImages
from dunnage.oci.manifests import Descriptor, OciManifest, for_platform, stored_manifest
from dunnage.oci.options import RegistryOptions
from dunnage.oci.push import ManifestUpload, Pusher
from dunnage.process.retry import retry
from dunnage.process.stop import Stop
from dunnage.protocol.cluster_registry import open_registry
from dunnage.sources.fetcher import Fetcher

_DEFAULTS = RegistryOptions()


@dataclass(frozen=True)
class StoredImage:
    """One platform's build. Its manifest, configuration and layers are in a content store."""

    name: str
    """In full, such as `docker.io/library/registry:3.0.0`."""
    top: Descriptor
    """The descriptor of its manifest, which is never an index."""

    def manifest(self, content: ContentStore) -> OciManifest:
        return stored_manifest(content, self.top)

    def config(self, content: ContentStore) -> dict[str, Any]:
        """Return the image's configuration, with `architecture`, `config` and `rootfs`."""
        return dict(json.loads(content.path(self.manifest(content).blobs()[0].hex).read_bytes()))

    def layers(self, content: ContentStore) -> list[Descriptor]:
        """Return the layers, lowest first. Each is the file `content.path(layer.hex)`."""
        return self.manifest(content).blobs()[1:]

    def pushed(self, address: str) -> ImageName:
        """Return the name to push. Each build has its own tag, since tags may be immutable."""
        host, _, prefix = address.rstrip("/").partition("/")
        name = parse_image(self.name)
        path = f"{prefix}/{name.path}" if prefix else name.path
        return ImageName(host, path, f"{name.tag[:100] or 'build'}-{self.top.hex[:12]}")

    def reference(self, address: str) -> str:
        """Return the reference, by digest, that a pod pulls from the registry at `address`."""
        return f"{self.pushed(address).repository}@{self.top.digest}"


def read_archive(
    file: Path, content: ContentStore, architecture: str = "amd64", unnamed: str = "image"
) -> StoredImage:
    """Read the one image in an OCI archive or a file from `docker save`."""
    if not file.is_file():
        raise DunnageError(
            f"there is no file {file}",
            remedy="Make it with `docker save -o`, or for the kit with `dunnage kit --image`.",
        )
    with tempfile.TemporaryDirectory(prefix="dunnage-") as scratch:
        fetcher = Fetcher(cache=Path(scratch), scratch=Path(scratch))
        fetcher.content = content
        saved = SavedImages(file, fetcher)
    name, top = saved.only()
    with explained(f"cannot read {file.name}"):
        top = for_platform(top, ("linux", architecture), saved.read)
    saved.fetch(top.blobs(), "")
    return StoredImage(str(name or parse_image(unnamed)), top.descriptor)


def is_pushed(
    image: StoredImage,
    cluster: Cluster,
    state: ZarfState,
    stop: Stop,
    options: RegistryOptions = _DEFAULTS,
) -> bool:
    """Whether the registry has the image. Raises if it lacks it, and would refuse the push."""
    name = image.pushed(state.registry.address)
    with ExitStack() as stack:
        with explained(f"cannot read the registry {state.registry.address}"):
            connection = stack.enter_context(open_registry(cluster, state, stop, options))
            registry = Destination(connection)
            held = registry.digest_of(name.path, name.tag)
        registry.check(repositories=not state.registry.internal)
    return held == image.top.digest


def push(
    image: StoredImage,
    cluster: Cluster,
    state: ZarfState,
    content: ContentStore,
    emit: Emit,
    stop: Stop,
    options: RegistryOptions = _DEFAULTS,
) -> str:
    """Push what the cluster's registry lacks of the image, and return its reference there."""
    address = state.registry.address
    name = image.pushed(address)
    upload = ManifestUpload(image.name, name.path, (name.tag,), image.top)

    def attempt() -> None:
        with open_registry(cluster, state, stop, options) as connection:
            pusher = Pusher(connection, content, emit, address)
            pusher.push([upload], f"pushing {image.name}", lambda _: None)

    def note(error: DunnageError) -> None:
        emit(Note(text=f"{error.problems[0].summary}; trying again"))

    retry(attempt, [0] * (options.attempts - 1), stop, on_retry=note)
    return image.reference(address)
