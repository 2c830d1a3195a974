"""Pushes a package to a registry, in Zarf's layout."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

from dunnage.archive.content_store import Blob, ContentStore
from dunnage.archive.manifest import MANIFEST_ENTRY
from dunnage.archive.names import DEFINITION
from dunnage.archive.package import Contents
from dunnage.definition.built_definition import built_data
from dunnage.definition.image_names import ImageName
from dunnage.events import Emit
from dunnage.oci.artifacts import explained
from dunnage.oci.compressed_layers import LayerMaker
from dunnage.oci.connection import RegistryConnection
from dunnage.oci.errors import Denied
from dunnage.oci.manifests import OCI_INDEX, Descriptor, OciManifest, compact_json
from dunnage.oci.package_manifest import describe_package, listed_blobs
from dunnage.oci.packages import ANY_SYSTEM
from dunnage.oci.programs_image import ARCHITECTURES, make_image, programs_tag
from dunnage.oci.push import ManifestUpload, Pusher
from dunnage.oci.registry import Repository
from dunnage.oci.transfers import together
from dunnage.sources import http

_WORTH_COMPRESSING = 64 << 10


def push_package(
    contents: Contents,
    unlisted: Mapping[str, bytes],
    name: ImageName,
    *,
    connection: RegistryConnection,
    scratch: ContentStore,
    emit: Emit,
    for_pods: Collection[Blob] = (),
) -> ImageName:
    """Push a package, and return its name with digest. `unlisted` has no line in checksums.txt.

    The blobs `for_pods` also go into an image beside it.
    """
    data = built_data(unlisted[DEFINITION])
    repository = Repository(connection, name.path, for_push=True)
    blobs = listed_blobs(contents)
    entries, label = {blob: entry for entry, blob in blobs.items()}, f"oci://{name}"

    def unpacked(wanted: Iterable[Blob]) -> ContentStore:
        contents.unpack([entries[blob] for blob in wanted], scratch, emit)
        return scratch

    maker, image = LayerMaker(repository, scratch, unpacked), None
    architecture = data["build"].get("architecture", "")
    with explained(f"cannot push {label}"):
        compressed = _prepare_layers(blobs, maker, repository)
        if for_pods and architecture in ARCHITECTURES:
            image = make_image(for_pods, architecture, maker)
    config, manifest = describe_package(contents, unlisted, compressed)
    for each in (config, *unlisted.values()):
        scratch.add_bytes(each)
    scratch.add_bytes(manifest.data)
    top = manifest.descriptor
    uploads = [ManifestUpload(label, name.path, (top.digest,), top)]
    if image:
        uploads.append(ManifestUpload(label, name.path, (programs_tag(top.digest),), image))
    Pusher(connection, scratch, emit, name.host).push(uploads, f"Pushing {label}", lambda _: None)
    with explained(f"cannot push {label}"):
        _add_to_index(repository, name.tag, top, architecture)
    return replace(name, digest=top.digest)


def _prepare_layers(
    blobs: Mapping[str, Blob], maker: LayerMaker, repository: Repository
) -> dict[str, Descriptor]:
    """Put the layers that the registry lacks into the scratch store. Return the compressed ones.

    A plain package is left uncompressed, since Zarf has to read it.
    """
    large = {
        entry: blob
        for entry, blob in blobs.items()
        if MANIFEST_ENTRY in blobs and blob.size >= _WORTH_COMPRESSING
        if entry.startswith(("components/", "dunnage/"))
    }
    compressed = maker.of(large.values())
    plain = [blob for entry, blob in blobs.items() if entry not in large]
    there = together(lambda blob: repository.has_blob(Descriptor.of("", blob)), plain)
    maker.locate([blob for blob, has in zip(plain, there, strict=True) if not has])
    return {entry: compressed[blob].descriptor for entry, blob in large.items()}


def _add_to_index(repository: Repository, tag: str, top: Descriptor, architecture: str) -> None:
    """Add the package to the tag's index, replacing only the entry for its architecture."""
    platform = {"architecture": architecture, "os": ANY_SYSTEM}
    own = top.as_json() | {"platform": platform}
    try:
        entries = repository.manifest(tag).document.get("manifests") or []
    except http.NotFound:
        entries = []
    except Denied:
        # Some registries say so of a new tag. A login that cannot read even what it has just
        # pushed must stop here, or it would drop the other architectures from the index.
        repository.manifest(top.digest)
        entries = []
    if own not in entries:  # a registry with immutable tags refuses even the same index twice
        others = [each for each in entries if each.get("platform") != platform]
        index = {"schemaVersion": 2, "mediaType": OCI_INDEX, "manifests": [*others, own]}
        repository.put_manifest(OciManifest(compact_json(index)), tag)
