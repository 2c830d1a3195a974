"""A nested package's entries. Each is a blob of the outer one, so none is there twice."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from pydantic import Field

from dunnage.archive.content_store import Blob, ContentStore
from dunnage.archive.manifest import Inside, blob_entry
from dunnage.archive.package import Contents
from dunnage.events import Emit
from dunnage.frozen import Frozen


class Listing(Frozen):
    definition: Blob
    entries: dict[Inside, Blob]
    values_files: dict[str, dict[str, Any]] = Field(default={}, exclude_if=lambda files: not files)
    """What each of the overrides' `valuesFiles` holds."""

    def blobs(self) -> list[Blob]:
        return [self.definition, *self.entries.values()]


class NestedContents:
    def __init__(self, outer: Contents, listing: Listing) -> None:
        self._outer, self._entries = outer, listing.entries
        self.definition = outer.read(blob_entry(listing.definition.digest))
        self.checksums = {name: blob.digest for name, blob in listing.entries.items()}

    def size(self, name: str) -> int:
        return self._entries[name].size

    def read(self, name: str) -> bytes:
        return self._outer.read(blob_entry(self.checksums[name]))

    def provenance(self, name: str) -> bytes | None:
        """The outer package's signature covers it."""
        return None

    def unpack(self, names: Iterable[str], content: ContentStore, emit: Emit) -> None:
        self._outer.unpack([blob_entry(self.checksums[name]) for name in names], content, emit)

    def verify(self, emit: Emit) -> None:
        self._outer.verify(emit)
