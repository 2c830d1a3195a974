"""Pushes a package to a registry, in Zarf's layout."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC
from email.utils import parsedate_to_datetime
from typing import Any

from dunnage.archive.content_store import Blob, ContentStore
from dunnage.archive.names import DEFINITION
from dunnage.archive.package import Contents
from dunnage.definition.built_definition import built_data
from dunnage.definition.image_names import ImageName
from dunnage.events import Emit
from dunnage.oci.artifacts import explained
from dunnage.oci.connection import RegistryConnection
from dunnage.oci.errors import Denied
from dunnage.oci.manifests import OCI_INDEX, OCI_MANIFEST, Descriptor, OciManifest, compact_json
from dunnage.oci.packages import ANY_SYSTEM, TITLE
from dunnage.oci.push import ManifestUpload, Pusher
from dunnage.oci.registry import Repository
from dunnage.oci.transfers import together
from dunnage.sources import http

_CONFIG = "application/vnd.zarf.config.v1+json"
_LAYER = "application/vnd.zarf.layer.v1.blob"
_ANNOTATED = ("url", "authors", "documentation", "source", "vendor")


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
    layers = {entry: Descriptor.of(_LAYER, scratch.add_bytes(v)) for entry, v in unlisted.items()}
    for entry, digest in contents.checksums.items():
        layers[entry] = Descriptor.of(_LAYER, Blob(digest=digest, size=contents.size(entry)))
    manifest = _encoded(
        OCI_MANIFEST,
        config=Descriptor.of(_CONFIG, scratch.add_bytes(json.dumps(data).encode())).as_json(),
        layers=[
            layer.as_json() | {"annotations": {TITLE: entry}}
            for entry, layer in sorted(layers.items(), key=lambda item: (item[1].digest, item[0]))
        ],
        annotations=_annotations(data),
    )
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
        repository.put_manifest(_encoded(OCI_INDEX, manifests=[*others, own]), tag)


def _encoded(media_type: str, **keys: Any) -> OciManifest:
    document = {"schemaVersion": 2, "mediaType": media_type, **keys}
    return OciManifest(compact_json(document))


def _annotations(data: Mapping[str, Any]) -> dict[str, str]:
    metadata = data["metadata"]
    found = {"title": metadata["name"], "description": metadata.get("description") or ""}
    found |= {key: metadata[key] for key in _ANNOTATED if metadata.get(key)}
    try:
        built = parsedate_to_datetime(data["build"].get("timestamp", ""))
        created = built.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    except ValueError:
        created = "0001-01-01T00:00:00Z"
    annotations = {f"org.opencontainers.image.{key}": value for key, value in found.items()}
    annotations |= metadata.get("annotations") or {}
    annotations["org.opencontainers.image.created"] = created
    return {key: str(value) for key, value in sorted(annotations.items())}
