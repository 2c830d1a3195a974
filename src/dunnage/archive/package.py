"""A built package, whether it was read from an archive or has just been assembled."""

from __future__ import annotations

import hashlib
from collections import ChainMap
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol, cast

from dunnage import formats
from dunnage.archive.content_store import Blob, ContentStore
from dunnage.archive.errors import DISTRUST
from dunnage.archive.manifest import (
    BASE_ENTRY,
    MANIFEST_ENTRY,
    PackageManifest,
    blob_entry,
    component_entry,
    location_key,
)
from dunnage.archive.names import DEFINITION, SKELETON
from dunnage.archive.zarf_versions import check_requirements
from dunnage.definition.built_definition import built_document, parse_foreign
from dunnage.definition.definition import Definition
from dunnage.definition.document import Document, parse_document
from dunnage.definition.load import parse_definition
from dunnage.definition.schema import WithPlugins
from dunnage.definition.unsupported import refusal
from dunnage.definition.values import values_in
from dunnage.definition.values_schema import Schema, misfits, parse_schema
from dunnage.errors import DunnageError, Location, raise_errors
from dunnage.events import Emit

VALUES_ENTRY = "values.yaml"
SCHEMA_ENTRY = "values.schema.json"


class Contents(Protocol):
    @property
    def definition(self) -> bytes: ...

    @property
    def checksums(self) -> Mapping[str, str]: ...

    def size(self, name: str) -> int: ...

    def read(self, name: str) -> bytes: ...

    def provenance(self, name: str) -> bytes | None:
        """Return a signature file, which no checksum covers, or None if there is none."""

    def unpack(self, names: Iterable[str], content: ContentStore, emit: Emit) -> None: ...

    def verify(self, emit: Emit) -> None: ...


@dataclass(frozen=True)
class Verification:
    """The result of checking a package's signature when it was opened."""

    source: str = "the package"
    """What to call the package in a message."""
    key: str = ""
    """The public key that its signature matches, as PEM, or its `KeylessSigner` as JSON."""
    skipped: bool = False
    """The check was switched off with `--verify never`."""


class RecordingContents:
    """Contents that record which entries were read, since a rollback needs only those."""

    def __init__(self, contents: Contents) -> None:
        self._contents = contents
        self.definition, self.checksums = contents.definition, contents.checksums
        self.unpack, self.verify = contents.unpack, contents.verify
        self.provenance = contents.provenance
        self.sizes: dict[str, int] = {}
        self.small: dict[str, bytes] = {}

    def size(self, name: str) -> int:
        if name not in self.sizes:
            self.sizes[name] = self._contents.size(name)
        return self.sizes[name]

    def read(self, name: str) -> bytes:
        if name not in self.small:
            self.small[name] = self._contents.read(name)
        return self.small[name]


def _parse_without(
    keys: Collection[str], document: Document, blocks: Mapping[str, Any]
) -> Definition:
    """Parse without the blocks of missing plugins, so a package can still be inspected."""
    anything = ChainMap(dict.fromkeys(keys, Any), cast("dict[str, Any]", blocks))
    definition = parse_definition(document, blocks=anything)
    known = {
        name: {key: block for key, block in own.items() if key not in keys}
        for name, own in definition.blocks.items()
    }
    return replace(definition, blocks=known)


class BuiltPackage:
    def __init__(
        self,
        contents: Contents,
        *,
        blocks: Mapping[str, Any],
        to_read: bool = False,
        any_zarf: bool = False,
        written: Mapping[str, Location] | None = None,
        built_from: Path | None = None,
    ) -> None:
        """Open a package. With `to_read`, one that cannot be deployed opens too.

        With `any_zarf`, so does one that asks for a newer Zarf.
        """
        self.built_from = built_from
        """The definition's directory, if this command has just built it."""
        self.origin = ""
        """The absolute path, or the URL without credentials, that opens it again."""
        self.contents = contents = RecordingContents(contents)
        self.digest = f"sha256:{hashlib.sha256(contents.definition).hexdigest()}"
        self.verification = Verification()
        self.manifest = self._read_manifest()
        document = built_document(contents.definition.decode(errors="replace"), DEFINITION)
        # Errors name the line that the author wrote, not the one in the built definition.
        written = written or self.manifest.locations
        if written:
            locations = {
                path: written[key]
                for path in document.locations
                if (key := location_key(path)) in written
            }
            document = replace(document, locations=locations)
        is_ours = MANIFEST_ENTRY in contents.checksums
        lacking = blocks.lacking(self.manifest.plugins) if isinstance(blocks, WithPlugins) else {}
        raise_errors(() if to_read else lacking.values())
        parse = parse_definition if is_ours else parse_foreign
        self.definition = (
            _parse_without(lacking, document, blocks) if lacking else parse(document, blocks=blocks)
        )
        if not to_read:
            self._check_deployable(is_ours=is_ours, any_zarf=any_zarf)

    def values(self) -> dict[str, Any]:
        if VALUES_ENTRY not in self.contents.checksums:
            return {}
        text = self.contents.read(VALUES_ENTRY).decode(errors="replace")
        return values_in(parse_document(text, VALUES_ENTRY))

    def schema(self) -> Schema | None:
        if SCHEMA_ENTRY not in self.contents.checksums:
            return None
        text = self.contents.read(SCHEMA_ENTRY).decode("utf-8-sig", errors="replace")
        return parse_schema(text, SCHEMA_ENTRY)

    def check_values(self, values: Mapping[str, Any]) -> None:
        """Check all the merged values against the package's schema, if it has one."""
        if (schema := self.schema()) is not None:
            raise_errors(misfits(schema, values))

    def component_tar(self, name: str) -> Blob | None:
        entry = component_entry(name)
        digest = self.contents.checksums.get(entry)
        return Blob(digest=digest, size=self.contents.size(entry)) if digest else None

    def unpack(self, digests: Iterable[str], content: ContentStore, emit: Emit) -> None:
        """Put these blobs into `content`. Each is checked on its way in."""
        entries = {digest: name for name, digest in self.contents.checksums.items()}
        wanted = set(digests)
        if missing := sorted(wanted - entries.keys()):
            summary = f"the package refers to {blob_entry(missing[0])}, and does not hold it"
            raise DunnageError(summary, remedy=DISTRUST)
        self.contents.unpack([entries[digest] for digest in wanted], content, emit)

    def _check_deployable(self, *, is_ours: bool, any_zarf: bool) -> None:
        build = self.definition.package.build
        if self.definition.package.kind == "ZarfInitConfig":
            raise refusal("Zarf's init packages")
        if build.architecture == SKELETON:
            raise DunnageError(
                "this is a skeleton, which holds sources and cannot be deployed",
                remedy="Import its components with 'import.url', and create a package of them.",
            )
        is_ours |= BASE_ENTRY in self.contents.checksums
        check_requirements(build, is_ours=is_ours, any_zarf=any_zarf)
        for name, packed in self.manifest.components.items():
            if lost := sorted(packed.keys() - self.definition.blocks.get(name, {}).keys()):
                raise DunnageError(
                    f"the package's {DEFINITION} has lost the '{lost[0]}' block of {name}",
                    detail="Zarf drops the keys that it does not know when it signs a package.",
                    remedy="Use the package as dunnage built it.",
                )

    def _read_manifest(self) -> PackageManifest:
        if MANIFEST_ENTRY not in self.contents.checksums:
            return PackageManifest()
        try:
            return formats.parse(PackageManifest, self.contents.read(MANIFEST_ENTRY), "the package")
        except ValueError as error:
            summary = f"the package's {MANIFEST_ENTRY} cannot be read"
            raise DunnageError(summary, remedy=DISTRUST) from error
