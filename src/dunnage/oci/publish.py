"""Pushes a package to a registry, in Zarf's layout."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from dunnage.archive.content_store import ContentStore
from dunnage.archive.names import DEFINITION
from dunnage.archive.package import Contents
from dunnage.definition.built_definition import built_data
from dunnage.definition.image_names import ImageName
from dunnage.events import Emit
from dunnage.oci.artifacts import explained
from dunnage.oci.connection import RegistryConnection
from dunnage.oci.errors import Denied
from dunnage.oci.manifests import OCI_INDEX, Descriptor, OciManifest, compact_json
from dunnage.oci.package_manifest import describe_package
from dunnage.oci.packages import ANY_SYSTEM
from dunnage.oci.push import ManifestUpload, Pusher
from dunnage.oci.registry import Repository
from dunnage.oci.transfers import together
from dunnage.sources import http


def push_package(
    contents: Contents,
    unlisted: Mapping[str, bytes],
    name: ImageName,
    *,
    connection: RegistryConnection,
    scratch: ContentStore,
    emit: Emit,
) -> ImageName:
    """Push a package, and return its name with digest. `unlisted` has no line in checksums.txt."""
    data = built_data(unlisted[DEFINITION])
    repository = Repository(connection, name.path, for_push=True)
    config, layers, manifest = describe_package(contents, unlisted)
    for each in (config, *unlisted.values()):
        scratch.add_bytes(each)
    scratch.add_bytes(manifest.data)
    top, label = manifest.descriptor, f"oci://{name}"
    with explained(f"cannot push {label}"):
        there = together(lambda entry: repository.has_blob(layers[entry]), contents.checksums)
    lacking = [entry for entry, has in zip(contents.checksums, there, strict=True) if not has]
    contents.unpack(lacking, scratch, emit)
    upload = ManifestUpload(label, name.path, (top.digest,), top)
    Pusher(connection, scratch, emit, name.host).push([upload], f"Pushing {label}", lambda _: None)
    with explained(f"cannot push {label}"):
        _add_to_index(repository, name.tag, top, data["build"].get("architecture", ""))
    return replace(name, digest=top.digest)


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
