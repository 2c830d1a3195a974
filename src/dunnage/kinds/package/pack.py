"""Taking a package into the one that is being built."""

from __future__ import annotations

import re
from collections.abc import Iterator, Set
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path

from dunnage.archive.content_store import Blob
from dunnage.archive.differential import completed
from dunnage.archive.keyless import KeylessSigner
from dunnage.archive.manifest import Carried, Packed
from dunnage.archive.names import SIGNATURES
from dunnage.archive.package import BuiltPackage, Contents
from dunnage.definition.deployment_file import beside
from dunnage.definition.locate import is_definition
from dunnage.definition.selection import left_out
from dunnage.errors import DunnageError, Problem, blaming, raise_errors, suggest
from dunnage.events import Warned
from dunnage.kinds.package.contents import Listing
from dunnage.kinds.package.overrides import (
    misfits,
    packed_overrides,
    read_values_files,
    variables_of,
)
from dunnage.kinds.package.settings import PackageSettings
from dunnage.process.redaction import without_url_credentials
from dunnage.protocol.capabilities import tools_of
from dunnage.protocol.pack import PackContext
from dunnage.protocol.registry import block_models, kind_named
from dunnage.sources.lock import Pin, request_of
from dunnage.sources.packages import open_stored
from dunnage.sources.packed_helpers import pack_helper


def pack_package(settings: PackageSettings, context: PackContext) -> Packed:
    fetcher = context.fetcher
    with _opened(settings, context) as contents:
        _check_key(contents, settings, context)
        inner = BuiltPackage(contents, blocks=block_models())
        _check_fit(inner, settings, context)
        raise_errors(misfits(inner.definition, settings, context))
        files = read_values_files(settings, context)
        _check_inputs(inner, settings, variables_of(packed_overrides(settings, files)), context)
        contents.unpack(contents.checksums, fetcher.content, fetcher.emit)
        listing = Listing(
            definition=fetcher.content.add_bytes(contents.definition),
            entries={
                name: Blob(digest=digest, size=contents.size(name))
                for name, digest in sorted(contents.checksums.items())
            },
            values_files=files,
        )
    if "://" in settings.source:
        metadata = inner.definition.package.metadata
        pin = Pin(
            role="package",
            name=metadata.name,
            version=metadata.version,
            digest=inner.digest,
            request=request_of(settings.source, context.architecture),
        )
        is_fixed = settings.shasum or "@sha256:" in settings.source
        (fetcher.lock.add if is_fixed else fetcher.lock.enforce)(pin)
    return Packed(data=listing.model_dump(mode="json"), carried=tuple(_helpers(inner, context)))


@contextmanager
def _opened(settings: PackageSettings, context: PackContext) -> Iterator[Contents]:
    path, fetcher = context.definition.folder / settings.source, context.fetcher
    if "://" not in settings.source and is_definition(path):
        assert context.nest is not None
        yield context.nest(path)
        return
    with open_stored(
        settings.source if "://" in settings.source else str(path),
        fetcher=fetcher,
        shasum=settings.shasum,
        architecture=context.architecture,
        registry=context.fetching,
    ) as contents:
        yield completed(contents)


def _check_key(contents: Contents, settings: PackageSettings, context: PackContext) -> None:
    """Check the inner package's signature, since the outer one's will vouch for it."""
    shown = without_url_credentials(settings.source).partition("?")[0]
    if settings.key is None and settings.keyless is None:
        if not settings.verify and any(contents.provenance(n) is not None for n in SIGNATURES):
            raise DunnageError(
                f"{shown} is signed, and no key was given to check it",
                remedy="Name its author with 'key' or 'keyless', or write 'verify: never'.",
                location=context.locate("package", "source"),
            )
        return
    from dunnage.archive.signatures import check_signature

    key = "keyless" if settings.key is None else "key"
    with blaming(context.locate("package", key)):
        if settings.verify:
            raise DunnageError(f"'{key}' contradicts 'verify: never'", remedy="Drop one.")
        if settings.key is not None and settings.keyless:
            raise DunnageError("'key' contradicts 'keyless'", remedy="Drop one.")
        check_signature(contents, _signer(settings, context.definition.folder), shown)


def _signer(settings: PackageSettings, folder: Path) -> str | KeylessSigner:
    if not (keyless := settings.keyless):
        return beside(folder, settings.key or "")
    return KeylessSigner(
        identity=keyless.certificate_identity,
        identity_regexp=keyless.certificate_identity_regexp,
        issuer=keyless.certificate_oidc_issuer,
        issuer_regexp=keyless.certificate_oidc_issuer_regexp,
        trusted_root=folder / keyless.trusted_root,
        insecure_ignore_tlog=keyless.insecure_ignore_tlog,
        use_signed_timestamps=keyless.use_signed_timestamps,
    )


def _check_fit(inner: BuiltPackage, settings: PackageSettings, context: PackContext) -> None:
    package = inner.definition.package
    name = package.metadata.name
    with blaming(context.locate("package", "components")):
        left_out(package, settings.components, ())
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


def _check_inputs(
    inner: BuiltPackage, settings: PackageSettings, overriding: Set[str], context: PackContext
) -> None:
    """Report inputs that the inner package does not take. `overriding` are read by overrides."""
    package = inner.definition.package
    name, declared = package.metadata.name, [*(v.name for v in package.variables), *overriding]
    if context.definition.blocks[context.component.name].keys() == {"package"}:
        unset = set(declared) - {key.upper().replace("-", "_") for key in context.component.inputs}
        for key, written in context.component.inputs.items():
            if settings.inherit_variables and str(written).endswith(f".{key} }}}}"):
                continue  # like what it inherits, this is offered whether or not it is read
            if (variable := key.upper().replace("-", "_")) not in declared:
                summary = f"{name} declares no variable {key.upper()}"
                remedy = suggest(key.upper(), declared, noun="variables")
                problem = Problem(summary, "", remedy, context.locate("inputs", key), "warning")
                # Zarf lets a package read a variable that it does not declare.
                as_word = rf"(\b|_VAR_){re.escape(variable)}\b"
                is_named = re.search(as_word.encode(), inner.contents.definition)
                if not is_named and get_close_matches(variable, unset, cutoff=0.8):
                    raise DunnageError(summary, remedy=remedy, location=problem.location)
                context.fetcher.emit(Warned(problem=problem))


def _helpers(inner: BuiltPackage, context: PackContext) -> Iterator[Carried]:
    """Fetch the programs that the inner package lacks. A plain Zarf package has no Helm."""
    needed = {
        name
        for blocks in inner.definition.blocks.values()
        for key, block in blocks.items()
        for name in tools_of(kind_named(key), block)
    }
    carried = {tool.name for tool in (*inner.manifest.tools, *context.tools)}
    for name in sorted(needed - carried):
        for platform in context.platforms:
            yield pack_helper(name, platform=platform, fetcher=context.fetcher)
