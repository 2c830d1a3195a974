"""The `package` kind. It has no parts of its own: the inner package's components become them."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from dunnage.archive.content_store import Blob, ContentStore
from dunnage.archive.errors import DISTRUST
from dunnage.archive.manifest import Packed, blob_entry
from dunnage.definition.durations import duration
from dunnage.errors import DunnageError, Problem
from dunnage.kinds.package.contents import Listing, NestedContents
from dunnage.kinds.package.overrides import missing_values_files, packed_overrides, variables_of
from dunnage.kinds.package.settings import PackageSettings
from dunnage.protocol.capabilities import Converts, Discovers, Nested, NestsPackage, SharesEntries
from dunnage.protocol.discover import Converted, Discovered, folders_below
from dunnage.protocol.kind import ExpandContext, Kind, Part
from dunnage.protocol.pack import LintContext, Linted, PackContext
from dunnage.protocol.steps import Run

BUNDLE_FILE = "uds-bundle.yaml"


class PackageKind(Kind, Converts, Discovers, NestsPackage, SharesEntries):
    """Another package, whose components are deployed as part of this one."""

    key = "package"
    settings = PackageSettings
    referring = ("values",)

    def lint(self, settings: PackageSettings, context: LintContext) -> Linted:
        place, source = context.locate("package", "source"), settings.source
        if "://" in source and not (settings.shasum or source.startswith("oci://")):
            remedy = "Add the archive's SHA-256."
            return Linted((Problem("a package from a URL needs a 'shasum'", "", remedy, place),))
        if "://" not in source and not (context.definition.folder / source).exists():
            remedy = "Name an archive or a definition's directory, relative to this definition."
            return Linted((Problem(f"the package {source} does not exist", "", remedy, place),))
        root = settings.keyless.trusted_root if settings.keyless else None
        for key, noun, file in (("key", "key", settings.key), ("keyless", "trusted root", root)):
            if file is None or "://" in file or (context.definition.folder / file).is_file():
                continue
            remedy = "The path is relative to the definition."
            place = context.locate("package", key)
            return Linted((Problem(f"the {noun} {file} does not exist", "", remedy, place),))
        return Linted(tuple(missing_values_files(settings, context)))

    def discover(self, top: Path) -> Discovered:
        """A bundle below the directory is only pointed out, since it is a package by itself."""
        why = "a UDS bundle, which `dunnage new` converts if you name its directory"
        folders = (each for each in folders_below(top) if (each / BUNDLE_FILE).is_file())
        return Discovered(passed_over={each / BUNDLE_FILE: why for each in folders})

    def convert(self, given: Path, name: str | None) -> Converted | None:
        file = given / BUNDLE_FILE if given.is_dir() else given
        if not (file.is_file() and file.match("*bundle*.y*ml")):
            return None
        from dunnage.kinds.package.uds.convert import convert_bundle

        return convert_bundle(file, name)

    def pack(self, settings: PackageSettings, context: PackContext) -> Packed:
        from dunnage.kinds.package.pack import pack_package

        return pack_package(settings, context)

    def add_shared_entries(
        self, packed: Sequence[Packed], entries: dict[str, Blob], content: ContentStore
    ) -> None:
        for each in packed:
            blobs = Listing.model_validate(each.data).blobs()
            entries |= {blob_entry(blob.digest): blob for blob in blobs}

    def inner_package(self, settings: PackageSettings, context: ExpandContext) -> Nested:
        try:
            listing = Listing.model_validate(context.packed.data)
        except ValueError as error:
            summary = f"the list of what {context.component} nests cannot be read"
            raise DunnageError(summary, remedy=DISTRUST) from error
        overrides = packed_overrides(settings, listing.values_files)
        return Nested(
            NestedContents(context.contents, listing),
            settings.components,
            settings.values,
            (self.key, "values"),
            overrides={component: {"charts": each} for component, each in overrides.items()},
            override_variables=variables_of(overrides),
            inherits_variables=settings.inherit_variables,
            exports=settings.exports,
            namespace=settings.namespace,
            timeout_seconds=duration(settings.timeout) if settings.timeout else None,
        )

    def expand(self, settings: PackageSettings, context: ExpandContext) -> Sequence[Part]:
        return ()

    def plan(self, run: Run) -> NoReturn:
        raise AssertionError("a package expands to no part, so it gets no step")

    apply = destroy = plan
