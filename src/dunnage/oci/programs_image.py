"""An image of the code and programs that a pod needs, so that its node keeps them between pods.

It runs as an init container, and copies its files into a volume. The pod takes each by its digest,
so a wrong image costs only a download. A node's images cannot be written to, by any tenant.
"""

from __future__ import annotations

import hashlib
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from dunnage import limits
from dunnage.archive import tar
from dunnage.archive.component_tar import PackedFile
from dunnage.archive.content_store import Blob, ContentStore, blob_of
from dunnage.archive.tarball import members_of
from dunnage.errors import DunnageError
from dunnage.oci.compressed_layers import DIRECTORY, LayerMaker, checked_frames
from dunnage.oci.manifests import OCI_MANIFEST, Descriptor, OciManifest, compact_json
from dunnage.oci.registry import Repository
from dunnage.oci.tiny_programs import LISTINGS, tiny_program

ARCHITECTURES = tuple(LISTINGS)
OWN_LAYER = 1 << 20
"""A blob of this size has a layer to itself, which other images share."""
_MOST_LAYERS = 60  # an overlay file system stacks about 125
_SMALL_BLOBS = "small.tar"
_CONFIG = "application/vnd.oci.image.config.v1+json"
_PLAIN_LAYER = "application/vnd.oci.image.layer.v1.tar"
_USER = "65532:65532"  # as in the kit's image, so that the pod may link to the copies


def programs_tag(package_digest: str) -> str:
    """The image's tag beside a package, named as cosign names what it attaches."""
    return f"{package_digest.replace(':', '-')}.programs"


def make_image(blobs: Collection[Blob], architecture: str, maker: LayerMaker) -> Descriptor:
    """Put the image, and the layers that the registry lacks, into the maker's scratch store."""
    by_size = sorted(set(blobs), key=lambda blob: (-blob.size, blob.digest))
    large = [blob for blob in by_size[:_MOST_LAYERS] if blob.size >= OWN_LAYER]
    layers = {blob.digest: layer for blob, layer in maker.of(large).items()}
    if small := by_size[len(large) :]:
        bundle = maker.scratch.add(_tar_of(small, maker.locate(small)))
        chunks = checked_frames(maker.scratch, bundle)
        layers[_SMALL_BLOBS] = maker.holding(_SMALL_BLOBS, bundle.size, chunks)
    copier = Descriptor.of(_PLAIN_LAYER, maker.scratch.add_bytes(_copier_layer(architecture)))
    files = [f"/{DIRECTORY}/{name}" for name in layers]
    config = _config(architecture, files, [each.diff_id for each in layers.values()])
    document = {
        "schemaVersion": 2,
        "mediaType": OCI_MANIFEST,
        "config": Descriptor.of(_CONFIG, maker.scratch.add_bytes(config)).as_json(),
        "layers": [*(each.descriptor.as_json() for each in layers.values()), copier.as_json()],
    }
    return Descriptor.of(OCI_MANIFEST, maker.scratch.add_bytes(compact_json(document)))


def only_copies(repository: Repository, image: OciManifest, architecture: str) -> bool:
    """Whether the image runs our copier and nothing else. No signature covers it."""
    if image.is_index or architecture not in ARCHITECTURES:
        return False
    config, *layers = image.blobs()
    if config.size > OWN_LAYER or not layers:
        return False
    data = b"".join(repository.download(config, lambda _: None))
    try:
        found = limits.load_json(data, "an image's configuration")
        wanted = _config(architecture, found["config"]["Cmd"], found["rootfs"]["diff_ids"][:-1])
    except (ValueError, LookupError, TypeError):
        return False
    copier = Descriptor.of(_PLAIN_LAYER, blob_of([_copier_layer(architecture)]))
    return (config.hex, layers[-1]) == (hashlib.sha256(wanted).hexdigest(), copier)


def take_copies(folder: Path, content: ContentStore) -> None:
    """Move what the init container left in `folder` into `content`, each under its own digest."""
    for file in folder.glob("*"):
        if file.is_symlink() or not file.is_file():
            continue
        if file.name != _SMALL_BLOBS:
            content.move_in(file)
            continue
        with suppress(DunnageError):  # what is missing is pulled
            for member, offset in members_of(file):
                content.add(PackedFile(file, member, offset).chunks())
        file.unlink()


def _tar_of(blobs: Sequence[Blob], content: ContentStore) -> Iterator[bytes]:
    for blob in blobs:
        yield tar.Header(f"{DIRECTORY}/{blob.digest}", blob.size).encode()
        yield from checked_frames(content, blob)
        yield tar.padding(blob.size)
    yield tar.END


def _copier_layer(architecture: str) -> bytes:
    program = tiny_program("copy", architecture)
    folder = tar.Header(DIRECTORY, kind=tar.FOLDER, mode=0o755).encode()
    file = tar.Header("copy", len(program), mode=0o555).encode()
    return folder + file + program + tar.padding(len(program)) + tar.END


def _config(architecture: str, files: Sequence[str], diff_ids: Sequence[str]) -> bytes:
    copier = f"sha256:{hashlib.sha256(_copier_layer(architecture)).hexdigest()}"
    document: dict[str, Any] = {
        "architecture": architecture,
        "os": "linux",
        "config": {"User": _USER, "Entrypoint": ["/copy"], "Cmd": list(files)},
        "rootfs": {"type": "layers", "diff_ids": [*diff_ids, copier]},
    }
    return compact_json(document)
