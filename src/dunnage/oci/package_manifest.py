"""The OCI manifest of a package. It is Zarf's byte for byte, so both tools tell the same digest."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import UTC
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple

from dunnage.archive.checksums import checksums_text, provenance_files
from dunnage.archive.content_store import Blob, blob_of
from dunnage.archive.names import CHECKSUMS, DEFINITION, SIGNATURES
from dunnage.archive.package import Contents
from dunnage.definition.built_definition import built_data
from dunnage.definition.go_json import as_zarf_holds, go_json
from dunnage.oci.manifests import OCI_MANIFEST, Descriptor, OciManifest
from dunnage.oci.packages import EXPANDED_SIZE, TITLE

_CONFIG = "application/vnd.zarf.config.v1+json"
_LAYER = "application/vnd.zarf.layer.v1.blob"
_ANNOTATED = ("url", "authors", "documentation", "source", "vendor")


class Described(NamedTuple):
    config: bytes
    manifest: OciManifest


def package_digest(contents: Contents) -> str:
    """The digest that Zarf knows a package by, in a registry and in the cluster."""
    listing = checksums_text(listed_blobs(contents))
    unlisted = provenance_of(contents) | {DEFINITION: contents.definition, CHECKSUMS: listing}
    return describe_package(contents, unlisted).manifest.descriptor.digest


def provenance_of(contents: Contents) -> dict[str, bytes]:
    """The signatures, and whatever else the definition says was added after the build."""
    names = {*SIGNATURES, *provenance_files(contents.definition)} - {DEFINITION, CHECKSUMS}
    return {name: data for name in names if (data := contents.provenance(name)) is not None}


def describe_package(
    contents: Contents, unlisted: Mapping[str, bytes], compressed: Mapping[str, Descriptor] = {}
) -> Described:
    """`unlisted` has the entries that have no line in checksums.txt.

    `compressed` has the layers of those that travel compressed, which Zarf could not read.
    """
    data = as_zarf_holds(built_data(unlisted[DEFINITION]))
    blobs = {entry: blob_of([each]) for entry, each in unlisted.items()} | listed_blobs(contents)
    layers = {entry: Descriptor.of(_LAYER, blob) for entry, blob in blobs.items()} | dict(
        compressed
    )
    sizes = {entry: {EXPANDED_SIZE: str(blobs[entry].size)} for entry in compressed}
    config = go_json(data)
    document = {
        "schemaVersion": 2,
        "mediaType": OCI_MANIFEST,
        "config": Descriptor.of(_CONFIG, blob_of([config])).as_json(),
        "layers": [
            layer.as_json() | {"annotations": {TITLE: entry} | sizes.get(entry, {})}
            for entry, layer in sorted(layers.items(), key=lambda item: (item[1].digest, item[0]))
        ],
        "annotations": _annotations(data),
    }
    return Described(config, OciManifest(go_json(document)))


def listed_blobs(contents: Contents) -> dict[str, Blob]:
    listed = contents.checksums.items()
    return {entry: Blob(digest=digest, size=contents.size(entry)) for entry, digest in listed}


def _annotations(data: Mapping[str, Any]) -> dict[str, str]:
    metadata = data["metadata"]
    found = {"title": metadata["name"], "description": metadata.get("description", "")}
    found |= {key: metadata[key] for key in _ANNOTATED if key in metadata}
    try:
        built = parsedate_to_datetime(data["build"]["timestamp"])
        created = built.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    except ValueError:
        created = "0001-01-01T00:00:00Z"
    annotations = {f"org.opencontainers.image.{key}": value for key, value in found.items()}
    annotations |= metadata.get("annotations", {})
    annotations["org.opencontainers.image.created"] = created
    return dict(sorted(annotations.items()))
