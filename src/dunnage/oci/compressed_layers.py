"""A blob as a compressed layer: a tar of that one file, which a container runtime can use too."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import closing, suppress
from functools import partial
from itertools import chain
from pathlib import Path

from dunnage import disk, host
from dunnage.archive import errors, frames, tar
from dunnage.archive.content_store import Blob, ContentStore, changed_since_hashed
from dunnage.frozen import Frozen
from dunnage.oci.manifests import Descriptor
from dunnage.oci.registry import Repository
from dunnage.oci.transfers import together

COMPRESSED_LAYER = "application/vnd.oci.image.layer.v1.tar+zstd"
DIRECTORY = "blobs"
"""The layer's one file lies there."""


class Layer(Frozen):
    compressed: Blob
    diff_id: str
    """The digest of the tar, by which an image's configuration names a layer."""

    @property
    def descriptor(self) -> Descriptor:
        return Descriptor.of(COMPRESSED_LAYER, self.compressed)


class LayerMaker:
    """Makes layers in `scratch`, except those that the repository has already."""

    def __init__(
        self,
        repository: Repository,
        scratch: ContentStore,
        locate: Callable[[Collection[Blob]], ContentStore],
    ) -> None:
        """`locate` returns a store that holds the given blobs."""
        self._repository, self.scratch, self.locate = repository, scratch, locate
        self._made: dict[Blob, Layer] = {}

    def of(self, blobs: Collection[Blob]) -> dict[Blob, Layer]:
        unseen = list(set(blobs) - self._made.keys())
        pushed = together(self._already_pushed, unseen)
        self._made |= {blob: layer for blob, layer in zip(unseen, pushed, strict=True) if layer}
        content = self.locate(lacking := [each for each in unseen if each not in self._made])
        for blob in lacking:
            file = checked_frames(content, blob)
            self._made[blob] = layer = self.holding(blob.digest, blob.size, file)
            with suppress(OSError):  # the cache may be read-only
                disk.write_private(_note(blob), layer.model_dump_json().encode(), durable=False)
        return {blob: self._made[blob] for blob in blobs}

    def holding(self, name: str, size: int, chunks: Iterable[bytes]) -> Layer:
        """Make a layer with one file. Each of its `chunks` becomes a frame."""
        digest = hashlib.sha256()

        def jobs() -> Iterator[Callable[[], bytes]]:
            header = tar.Header(f"{DIRECTORY}/{name}", size, mode=0o555).encode()
            for chunk in chain([header], chunks, [tar.padding(size) + tar.END]):
                digest.update(chunk)
                yield partial(frames.compress, chunk)

        with closing(frames.in_order(jobs())) as compressed:
            blob = self.scratch.add(compressed)
        return Layer(compressed=blob, diff_id=f"sha256:{digest.hexdigest()}")

    def _already_pushed(self, blob: Blob) -> Layer | None:
        try:
            layer = Layer.model_validate_json(_note(blob).read_bytes())
        except (OSError, ValueError):
            return None
        return layer if self._repository.has_blob(layer.descriptor) else None


def checked_frames(content: ContentStore, blob: Blob) -> Iterator[bytes]:
    """Yield a blob, a frame at a time. A registry cannot check what is inside a layer."""
    path, digest = content.path(blob.digest), hashlib.sha256()
    with path.open("rb") as stream:
        for chunk in iter(partial(stream.read, frames.FRAME_SIZE), b""):
            digest.update(chunk)
            yield chunk
    if digest.hexdigest() != blob.digest:
        raise changed_since_hashed(path)


def _note(blob: Blob) -> Path:
    """It says what a blob compresses to, so that one which is in a registry need not be read."""
    return host.cache_folder() / "layers" / frames.SETTINGS / f"{blob.digest}.json"


def file_in_layer(compressed: Iterable[bytes], size: int) -> Iterator[tar.Chunk]:
    """Yield the content of a layer's file. The caller checks its digest."""
    cursor = tar.StreamCursor(frames.expand_stream(compressed))
    header = tar.read_header(cursor)
    if header is None or header.size != size:
        raise errors.damaged("A compressed layer does not hold what its manifest says.")
    yield from cursor.take(size)
