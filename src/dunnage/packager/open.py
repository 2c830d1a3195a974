"""Opens a PKG argument: checks a built package's signature, or builds a definition on the fly."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Unpack

from dunnage.archive.manifest import BASE_ENTRY, PackageId
from dunnage.archive.package import BuiltPackage, Contents
from dunnage.archive.parts import is_part
from dunnage.cluster.names import record_key
from dunnage.definition.definition import Definition
from dunnage.errors import DunnageError, Problem
from dunnage.events import Warned
from dunnage.packager.locate import definition_path, label_of, with_bases
from dunnage.packager.options import PackageOptions, StrPath
from dunnage.packager.settings import OpenSettings
from dunnage.packager.verify_signature import check_unsigned_directory, open_verified
from dunnage.protocol.registry import block_models

_FILE_ENDINGS = (".tar", ".zst", ".yaml", ".yml")


@contextmanager
def open_package(
    source: StrPath, settings: OpenSettings, *, to_read: bool = False, to_deploy: bool = False
) -> Iterator[BuiltPackage]:
    """Open a built package, or build a definition's directory on the fly.

    A directory's code is validated, as by `create`, only if it is opened `to_deploy`.
    """
    origin = label_of(source) if "://" in str(source) else str(Path(source).absolute())
    if path := definition_path(source, settings.shasum):
        verification = check_unsigned_directory(path, settings.signature)
        building = settings if to_deploy else replace(settings, skip_validate=True)
        package = _build_on_the_fly(path, building)
        package.verification, package.origin = verification, origin
        yield package
        return
    with (
        open_verified(source, settings, to_read=to_read) as (archive, verification),
        with_bases(archive, settings) as contents,
    ):
        package = package_in(source, contents, settings, to_read=to_read)
        package.verification, package.origin = verification, origin
        yield package


def package_in(
    source: StrPath,
    contents: Contents,
    settings: OpenSettings,
    *,
    to_read: bool = False,
) -> BuiltPackage:
    """Parse the `contents` of the built package `source`, and check the settings against it."""
    label = label_of(source)
    if settings.templates or settings.provider_mirrors or settings.registry.registry_overrides:
        raise DunnageError(
            f"{label} is built already, so it takes no templates, mirrors or registry overrides",
            remedy="Give those to `create`. Variables are given with --set.",
        )
    package = BuiltPackage(
        contents, blocks=block_models(), to_read=to_read, any_zarf=settings.skip_version_check
    )
    _check_variant(label, package, settings)
    for warning in () if to_read else _warnings(package):
        settings.emit(Warned(problem=warning))
    return package


def definition_of(source: StrPath, **options: Unpack[PackageOptions]) -> Definition:
    """Return a package's definition, without building anything."""
    return _definition_of(source, OpenSettings.of(options))


def _definition_of(source: StrPath, settings: OpenSettings) -> Definition:
    if path := definition_path(source):
        from dunnage.packager.lint import load

        return load(path, settings)
    with open_package(source, settings, to_read=True) as package:
        return package.definition


def package_name(source: StrPath, settings: OpenSettings) -> str:
    if path := definition_path(source):
        check_unsigned_directory(path, settings.signature)
    return _definition_of(source, settings).package.metadata.name


def deployment_name(source: StrPath, options: PackageOptions) -> str:
    """Return `source` if it is a name, or else the name of the package at that path."""
    text = str(source)
    is_file = "://" in text or text.endswith(_FILE_ENDINGS) or is_part(Path(text))
    is_folder = ("/" in text or text == ".") and Path(text).is_dir()
    name = package_name(source, OpenSettings.of(options)) if is_file or is_folder else text
    suffix = record_key("", options.get("namespace") or "")
    return name.removesuffix(suffix) + suffix


def identify(package: BuiltPackage) -> PackageId:
    metadata = package.definition.package.metadata
    return PackageId(name=metadata.name, version=metadata.version, digest=package.digest)


def _check_variant(label: str, package: BuiltPackage, settings: OpenSettings) -> None:
    build = package.definition.package.build
    for key, built, wanted in (
        ("flavor", build.flavor, settings.flavor),
        ("architecture", build.architecture, settings.architecture),
    ):
        if wanted and wanted != built:
            raise DunnageError(
                f"{label} was built with the {key} '{built}', not '{wanted}'",
                remedy=f"Give --{key} to `create`, or leave it out here.",
            )


def _warnings(package: BuiltPackage) -> Iterator[Problem]:
    yield from package.definition.warnings
    build = package.definition.package.build
    if build.differential and BASE_ENTRY not in package.contents.checksums:
        yield Problem(
            f"Zarf left out the images and repos of version {build.differential_package_version}",
            remedy="Deploy that version to this cluster first, if it has not been.",
            severity="warning",
        )


def _build_on_the_fly(path: Path, settings: OpenSettings) -> BuiltPackage:
    from dunnage.packager.create import build, load_locked

    definition, lock = load_locked(path, settings)
    # With no build time in it, an unchanged directory keeps its digest, and a saved plan fits it.
    timeless = datetime.fromtimestamp(0, UTC)
    assembly = build(definition, lock, timeless, settings)
    return BuiltPackage(
        assembly, blocks=block_models(), written=assembly.locations, built_from=definition.folder
    )
