"""Assembles a package from a definition and the content that its kinds packed."""

from __future__ import annotations

import posixpath
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from email.utils import format_datetime
from pathlib import Path
from typing import Any

from dunnage import host
from dunnage.archive.checksums import aggregate_checksum
from dunnage.archive.content_store import Blob, ContentStore
from dunnage.archive.manifest import MANIFEST_ENTRY, PackageManifest, blob_entry, location_key
from dunnage.archive.names import CHECKSUMS, SIGNATURES, file_name_of
from dunnage.archive.writer import ArchiveEntry, write_archive
from dunnage.archive.zarf_versions import NEEDS_DUNNAGE, requirements_of
from dunnage.definition.definition import Definition
from dunnage.definition.document import KeyPath, dump_yaml
from dunnage.definition.migrations import MIGRATIONS
from dunnage.definition.schema import adapter
from dunnage.errors import Location
from dunnage.events import Emit
from dunnage.process.redaction import without_url_credentials
from dunnage.sources.logins import without_secrets, without_secrets_in
from dunnage.version import __version__

_OUR_KEYS = {"platforms", "engine", "tools", "providerMirrors", "layers", "runner", "policies"}
_OUR_COMPONENT_KEYS = {"layer", "needs", "inputs", "movedFrom", "ignoreDrift", "runner"}
_FETCHED_FROM = {
    "source", "url", "providerMirrors", "files", "kustomizations", "valuesFiles",
    "templatedValuesFiles", "repos", "repository", "chart", "live",
}  # fmt: skip
_USERS_DATA = {"inputs", "env", "config", "values", "setValues"}


@dataclass(frozen=True)
class Assembly:
    """A package that has been built but not yet written. Its entries are in a content store."""

    file_name: str
    definition: bytes
    entries: Mapping[str, Blob]
    content: ContentStore
    locations: Mapping[str, Location] | None = None
    """A plain Zarf package has no manifest to hold them."""

    @property
    def checksums(self) -> dict[str, str]:
        return {name: blob.digest for name, blob in self.entries.items() if name not in SIGNATURES}

    def size(self, name: str) -> int:
        return self.entries[name].size

    def read(self, name: str) -> bytes:
        return self.content.path(self.entries[name].digest).read_bytes()

    def provenance(self, name: str) -> bytes | None:
        return self.read(name) if name in SIGNATURES and name in self.entries else None

    def unpack(self, names: Iterable[str], content: ContentStore, emit: Emit) -> None:
        for name in names:
            content.adopt(self.content, self.entries[name].digest)

    def verify(self, emit: Emit) -> None:
        """Do nothing: each entry was hashed as it entered the store, moments ago."""

    def write(self, folder: Path, *, frame_cache: Path, emit: Emit, part_size: int = 0) -> Path:
        entries = {
            name: ArchiveEntry(self.content.unchecked_path(blob.digest), blob)
            for name, blob in self.entries.items()
        }
        return write_archive(
            folder / self.file_name,
            definition=self.definition,
            entries=entries,
            frame_cache=frame_cache,
            emit=emit,
            part_size=part_size,
        )


def is_extended(definition: Definition, zarf_blocks: Collection[str]) -> bool:
    """Whether the definition uses any key that Zarf does not know."""
    data = definition.package.model_dump(exclude_defaults=True)
    return bool(
        data.keys() & _OUR_KEYS
        or any(component.keys() & _OUR_COMPONENT_KEYS for component in data["components"])
        or any(key not in zarf_blocks for blocks in definition.blocks.values() for key in blocks)
    )


def assemble(
    definition: Definition,
    manifest: PackageManifest,
    entries: Mapping[str, Blob],
    *,
    blocks: Mapping[str, Any],
    extended: bool,
    content: ContentStore,
    when: datetime,
    registry_overrides: Mapping[str, str],
) -> Assembly:
    data = _as_built(definition, blocks)
    metadata = definition.package.metadata
    architecture = metadata.architecture or host.architecture()
    entries = dict(entries)
    needs = [NEEDS_DUNNAGE] if extended else requirements_of(data, entries, content)
    build = build_block(
        architecture, when, definition.package.build.flavor, needs, registry_overrides
    )
    data["build"] = build | {"provenanceFiles": [CHECKSUMS], "signed": False}
    locations = _locations(definition, data)
    if extended:
        manifest = manifest.model_copy(update={"locations": locations})
        entries[MANIFEST_ENTRY] = content.add_bytes(manifest.model_dump_json().encode())
        entries |= {blob_entry(blob.digest): blob for blob in manifest.blobs()}
    data["metadata"]["architecture"] = architecture
    data["metadata"]["aggregateChecksum"] = aggregate_checksum(entries)
    file_name = file_name_of(data)
    return Assembly(file_name, dump_yaml(data).encode(), entries, content, locations)


def build_block(
    architecture: str,
    when: datetime,
    flavor: str,
    needs: list[dict[str, str]],
    overrides: Mapping[str, str],
) -> dict[str, object]:
    """Return the `build` key of zarf.yaml, without its empty values."""
    block = {
        "architecture": architecture,
        "timestamp": format_datetime(when),
        "version": f"dunnage-{__version__}",
        "migrations": list(MIGRATIONS),
        "registryOverrides": dict(overrides),
        "flavor": flavor,
        "versionRequirements": needs,
    }
    return {key: value for key, value in block.items() if value}


def _as_built(definition: Definition, blocks: Mapping[str, Any]) -> dict[str, Any]:
    """Dump the definition from its models, so that each value has the type that Zarf expects."""
    package = definition.package
    data = package.model_dump(mode="json", exclude_defaults=True, exclude={"build"})
    for component in data["components"]:
        for key, block in definition.blocks[component["name"]].items():
            written = adapter(blocks[key]).dump_python(block, mode="json", exclude_defaults=True)
            component[key] = written
    return {"apiVersion": package.api_version, **without_credentials(data)}


def without_credentials(data: Any, key: str = "") -> Any:
    """Remove the logins from source addresses, so that they do not enter the package."""
    if key == "patches" and isinstance(data, dict) and isinstance(data.get("path"), str):
        return data | {"path": without_secrets(data["path"])}
    if isinstance(data, dict):
        return {
            name: value if name in _USERS_DATA else without_credentials(value, name)
            for name, value in data.items()
        }
    if isinstance(data, list):
        return [without_credentials(item, key) for item in data]
    if key not in _FETCHED_FROM or not isinstance(data, str):
        return data
    # A repo's mirror is named after the rest of its URL.
    return without_url_credentials(data) if key == "repos" else without_secrets(data)


def _locations(definition: Definition, built: dict[str, Any]) -> dict[str, Location]:
    # Paths start from the definition's directory, so that the builder's own never shows.
    start = posixpath.dirname(definition.document.name) or "."
    return {
        location_key(path): Location(
            posixpath.relpath(place.file, start),
            place.line,
            place.text and without_secrets_in(place.text),
        )
        for path in _paths(built, ())
        if (place := definition.document.locations.get(path))
    }


def _paths(data: Any, path: KeyPath) -> Iterator[KeyPath]:
    yield path
    if isinstance(data, dict | list) and len(path) < 6:
        for part in data if isinstance(data, dict) else range(len(data)):
            yield from _paths(data[part], (*path, part))
