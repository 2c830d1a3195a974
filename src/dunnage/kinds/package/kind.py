"""The `package` kind. It has no parts of its own: the inner package's components become them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NoReturn

from dunnage.archive.content_store import Blob, ContentStore
from dunnage.archive.errors import DISTRUST
from dunnage.archive.manifest import Packed, blob_entry
from dunnage.errors import DunnageError, Problem
from dunnage.kinds.package.contents import Listing, NestedContents
from dunnage.kinds.package.settings import PackageSettings
from dunnage.protocol.capabilities import Nested, NestsPackage, SharesEntries
from dunnage.protocol.kind import ExpandContext, Kind, Part
from dunnage.protocol.pack import LintContext, Linted, PackContext
from dunnage.protocol.steps import Run


class PackageKind(Kind, NestsPackage, SharesEntries):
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
        if settings.key is not None and not (context.definition.folder / settings.key).is_file():
            remedy = "The path is relative to the definition."
            place = context.locate("package", "key")
            return Linted((Problem(f"the key {settings.key} does not exist", "", remedy, place),))
        return Linted()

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
        contents = NestedContents(context.contents, listing)
        return Nested(contents, settings.components, settings.values, (self.key, "values"))

    def expand(self, settings: PackageSettings, context: ExpandContext) -> Sequence[Part]:
        return ()

    def plan(self, run: Run) -> NoReturn:
        raise AssertionError("a package expands to no part, so it gets no step")

    apply = destroy = plan
