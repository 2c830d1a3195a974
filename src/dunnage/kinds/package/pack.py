"""Taking a package into the one that is being built."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from dunnage.archive.content import Blob
from dunnage.archive.manifest import Carried, Packed
from dunnage.archive.package import BuiltPackage, Contents
from dunnage.archive.reader import Archive
from dunnage.definition.loading import is_definition
from dunnage.definition.selection import left_out
from dunnage.errors import DunnageError, Problem, suggest
from dunnage.events import Warned
from dunnage.kinds.package.contents import Listing
from dunnage.kinds.package.kind import PackageSettings
from dunnage.kinds.packing import PackContext
from dunnage.kinds.registry import block_models, kind_named
from dunnage.sources.downloads import download
from dunnage.sources.helpers import helper_tool
from dunnage.sources.lock import Pin
from dunnage.sources.programs import fetch_tool


def pack_package(settings: PackageSettings, context: PackContext) -> Packed:
    fetcher = context.fetcher
    with _opened(settings, context) as contents:
        inner = BuiltPackage(contents, blocks=block_models())
        _check_fit(inner, settings, context)
        contents.unpack(contents.checksums, fetcher.content, fetcher.emit)
        listing = Listing(
            definition=fetcher.content.add_bytes(contents.definition),
            entries={
                name: Blob(digest=digest, size=contents.size(name))
                for name, digest in sorted(contents.checksums.items())
            },
        )
    if "://" in settings.source:
        metadata = inner.definition.package.metadata
        pin = Pin(role="package", name=metadata.name, version=metadata.version, digest=inner.digest)
        fetcher.lock.add(pin)
    return Packed(data=listing.model_dump(mode="json"), carried=tuple(_helpers(inner, context)))


@contextmanager
def _opened(settings: PackageSettings, context: PackContext) -> Iterator[Contents]:
    path, fetcher = context.definition.folder / settings.source, context.fetcher
    if "://" not in settings.source and is_definition(path):
        assert context.nest is not None
        yield context.nest(path)
        return
    if "://" in settings.source or settings.shasum:
        url = settings.source if "://" in settings.source else path.as_uri()
        path = fetcher.content.path(download(url, sha256=settings.shasum, fetcher=fetcher).digest)
    with Archive(path) as archive:
        yield archive


def _check_fit(inner: BuiltPackage, settings: PackageSettings, context: PackContext) -> None:
    package = inner.definition.package
    name = package.metadata.name
    try:
        left_out(package, settings.components, ())
    except DunnageError as error:
        raise error.about(location=context.locate("package", "components")) from error
    has_images = any(entry.startswith("images/") for entry in inner.contents.checksums)
    if has_images and package.metadata.architecture != context.architecture:
        raise DunnageError(
            f"{name} has images for {package.metadata.architecture}, "
            f"and this package is for {context.architecture}",
            remedy="Nest the build for that architecture.",
        )
    lacking = set(context.platforms) - set(inner.manifest.platforms)
    if lacking and inner.manifest.carried():
        raise DunnageError(
            f"{name} has no programs for {', '.join(sorted(lacking))}",
            remedy="Build it with the same 'platforms' as this package.",
        )
    declared = [each.name for each in package.variables]
    if context.definition.blocks[context.component.name].keys() == {"package"}:
        for key in context.component.inputs:
            if key.upper().replace("-", "_") not in declared:
                summary = f"{name} declares no variable {key.upper()}"
                remedy = suggest(key.upper(), declared, noun="variables")
                problem = Problem(summary, "", remedy, context.locate("inputs", key), "warning")
                context.fetcher.emit(Warned(problem=problem))


def _helpers(inner: BuiltPackage, context: PackContext) -> Iterator[Carried]:
    """A plain Zarf package has no Helm, and the package that holds it has to be whole."""
    needed = {
        name
        for blocks in inner.definition.blocks.values()
        for key, block in blocks.items()
        for name in kind_named(key).tools(block)
    }
    carried = {tool.name for tool in (*inner.manifest.tools, *context.tools)}
    for name in sorted(needed - carried):
        for platform in context.platforms:
            base = context.definition.folder
            yield fetch_tool(
                helper_tool(name), platform=platform, base=base, fetcher=context.fetcher
            )
