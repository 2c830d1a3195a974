"""`dunnage publish`: pushes a package to an OCI registry."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from typing import Any, Unpack

from dunnage.archive.checksums import checksums_text
from dunnage.archive.content_store import Blob, ContentStore
from dunnage.archive.manifest import BASE_ENTRY, MANIFEST_ENTRY
from dunnage.archive.names import CHECKSUMS, DEFINITION, SIGNATURES
from dunnage.archive.package import BuiltPackage, Contents
from dunnage.archive.reader import Archive
from dunnage.definition.built_definition import built_data
from dunnage.definition.image_names import ImageName
from dunnage.errors import DunnageError
from dunnage.oci.connection import RegistryConnection
from dunnage.oci.package_manifest import provenance_of
from dunnage.oci.packages import RemotePackage, package_reference
from dunnage.oci.publish import push_package
from dunnage.packager.locate import definition_path
from dunnage.packager.nested import PackageTree
from dunnage.packager.options import PackageOptions, Password, StrPath, explaining_os_errors
from dunnage.packager.settings import OpenSettings
from dunnage.packager.verify_signature import (
    check_before_signing,
    check_unsigned_directory,
    open_verified,
)
from dunnage.protocol.registry import block_models
from dunnage.sources.http import shown


@explaining_os_errors()
def publish(
    source: StrPath,
    repository: str,
    *,
    tag: str | None = None,
    signing_key: StrPath | None = None,
    password: Password = None,
    **options: Unpack[PackageOptions],
) -> str:
    """Push a package, or a directory as a skeleton. Returns its reference, with its digest."""
    check_repository(repository)
    settings = OpenSettings.of(options)
    with (
        settings.scratch() as directory,
        _to_publish(source, scratch := ContentStore(directory), settings) as opened,
    ):
        contents, unlisted = opened
        if signing_key is not None:
            from dunnage.archive import keys, signatures

            check_before_signing(contents, source, settings.signature)
            key = keys.read_private(str(signing_key), password)
            unsigned = {name: data for name, data in unlisted.items() if name not in SIGNATURES}
            unlisted = unsigned | signatures.signed(unlisted[DEFINITION], key)
        data = built_data(contents.definition)
        tag = tag or _tag_of(data, is_our_differential=BASE_ENTRY in contents.checksums)
        name = _named(repository, f"{data['metadata']['name']}:{tag}")
        with closing(RegistryConnection(name.host, settings.registry)) as connection:
            pinned = push_package(
                contents,
                unlisted,
                name,
                connection=connection,
                scratch=scratch,
                emit=settings.emit,
                for_pods=blobs_for_pods(contents),
            )
    return f"oci://{pinned}"


def check_repository(repository: str) -> None:
    if not repository.startswith("oci://"):
        raise DunnageError(
            f"{shown(repository)} is not a repository",
            remedy="Write oci://HOST or oci://HOST/PATH.",
        )
    path = repository.removeprefix("oci://").partition("/")[2]
    if {":", "@"} & set(path):
        raise DunnageError(
            f"{shown(repository)} has a tag, and the package's name and version are added to it",
            remedy="Write oci://HOST/PATH, and give another tag with --tag.",
        )
    _named(repository, "package")


def _named(repository: str, last: str) -> ImageName:
    return package_reference(f"{repository.rstrip('/')}/{last}")


@contextmanager
def _to_publish(
    source: StrPath, scratch: ContentStore, settings: OpenSettings
) -> Iterator[tuple[Contents, dict[str, bytes]]]:
    """Open the package, and yield it with the entries that checksums.txt does not cover."""
    if folder := definition_path(source, settings.shasum):
        from dunnage.packager.skeleton import build_skeleton

        check_unsigned_directory(folder, settings.signature)
        skeleton = build_skeleton(folder, scratch, settings)
        listing = checksums_text(skeleton.entries)
        yield skeleton, {DEFINITION: skeleton.definition, CHECKSUMS: listing}
        return
    with open_verified(source, settings, to_read=True) as (contents, _):
        yield contents, unlisted_entries(contents)


def unlisted_entries(contents: Archive | RemotePackage) -> dict[str, bytes]:
    """Return the entries that checksums.txt does not cover, such as signatures."""
    listing = {DEFINITION: contents.definition, CHECKSUMS: contents.checksums_text}
    return provenance_of(contents) | listing


def blobs_for_pods(contents: Contents) -> list[Blob]:
    """The code, and the programs for Linux, of a package that uses dunnage's keys."""
    if MANIFEST_ENTRY not in contents.checksums:
        return []
    wanted: set[Blob | None] = set()
    with suppress(DunnageError):  # a pod pulls the rest, such as what needs a missing plugin
        package = BuiltPackage(contents, blocks=block_models(), to_read=True)
        platform = f"linux/{package.definition.package.build.architecture}"
        for tree in PackageTree(package).with_inner():
            manifest = tree.package.manifest
            programs = (each for each in manifest.carried() if each.platform == platform)
            wanted.update(blob for each in programs for blob in each.files.values())
            packed = (each for kinds in manifest.components.values() for each in kinds.values())
            wanted.update(blob for each in packed for blob in each.blobs)
            wanted.update(map(tree.package.component_tar, tree.components))
    held = set(contents.checksums.values())  # a differential package leaves some out
    return [blob for blob in wanted if blob and blob.digest in held]


def _tag_of(data: Mapping[str, Any], *, is_our_differential: bool) -> str:
    metadata, build = data["metadata"], data["build"]
    if not metadata.get("version"):
        raise DunnageError(
            f"{metadata['name']} has no version to be its tag",
            remedy="Set metadata.version, or give --tag.",
        )
    words = [metadata["version"], build.get("flavor")]
    if is_our_differential:  # it must not take the place of a whole package, such as its base
        words = [build.get("differentialPackageVersion"), "differential", *words]
    return "-".join(str(word) for word in words if word)
