"""Reading a package's SBOM, ours or Zarf's.

It lies in `sboms.tar`, the one entry for the purpose that Zarf keeps when it pulls a package.
"""

from __future__ import annotations

import posixpath
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import IO, Any

from dunnage import disk, limits
from dunnage.archive import cyclonedx, errors, extract
from dunnage.archive.content_store import ContentStore, chunks_of
from dunnage.archive.package import BuiltPackage
from dunnage.errors import DunnageError
from dunnage.events import ignore
from dunnage.packager.options import StrPath
from dunnage.packager.settings import FetchSettings

SBOM_ENTRY = "sboms.tar"
DOCUMENT = "sbom.cdx.json"
SET_ASIDE = ".entry"
"""Ends the name of a file in the tar that only names the package's entry with its content."""


def write_sbom(package: BuiltPackage, output: StrPath, settings: FetchSettings) -> list[Path]:
    folder, written = Path(output) / package.definition.package.metadata.name, []
    with opened_sbom(package, settings) as tar:
        for member in tar:
            name = posixpath.basename(member.name)
            if not member.stream or not name.removesuffix(SET_ASIDE).strip(".") or "\\" in name:
                continue
            folder.mkdir(parents=True, exist_ok=True)
            path = folder / name.removesuffix(SET_ASIDE)
            with disk.replacing(path, mode=0o644, durable=False) as target:
                if member.name == DOCUMENT:
                    target.write(cyclonedx.as_bytes(document_in(member, package)))
                elif name.endswith(SET_ASIDE):
                    _copy_entry(member.stream.read(200).decode(), package, target, settings)
                else:
                    target.writelines(chunks_of(member.stream))
            written.append(path)
    return written


def _copy_entry(
    entry: str, package: BuiltPackage, target: IO[bytes], settings: FetchSettings
) -> None:
    digest = package.contents.checksums[entry]
    with settings.scratch() as scratch:
        package.unpack([digest], content := ContentStore(scratch), ignore)
        with content.path(digest).open("rb") as stream:
            target.writelines(chunks_of(stream))


def opened_sbom(
    package: BuiltPackage, settings: FetchSettings
) -> AbstractContextManager[Iterator[extract.ArchiveMember]]:
    if SBOM_ENTRY not in package.contents.checksums:
        raise DunnageError(
            f"{package.definition.package.metadata.name} has no SBOM",
            remedy="`create` puts one in the archive, unless --skip-sbom is given.",
        )
    return open_tar_entry(package, SBOM_ENTRY, "cannot be read", settings)


@contextmanager
def open_tar_entry(
    package: BuiltPackage, entry: str, fault: str, settings: FetchSettings
) -> Iterator[Iterator[extract.ArchiveMember]]:
    """Yield the members of a tar in the package. `fault` ends the message if it is invalid."""
    digest = package.contents.checksums[entry]
    with settings.scratch() as scratch:
        content = ContentStore(scratch)
        package.unpack([digest], content, ignore)
        try:
            with errors.naming(entry), (path := content.path(digest)).open("rb") as stream:
                # It is not compressed, so only a sparse file could be larger than the whole.
                yield extract.tar_members(stream, extract.SizeBudget(path.stat().st_size))
        except (*extract.DAMAGE, ValueError, KeyError, TypeError, AttributeError) as error:
            raise DunnageError(
                f"the package's {entry} {fault}",
                remedy="Get a fresh copy of the package from its author.",
            ) from error


def document_in(member: extract.ArchiveMember, package: BuiltPackage) -> dict[str, Any]:
    limits.check_size(member.size, limits.MAX_TEXT, DOCUMENT)
    document: dict[str, Any] = limits.load_json(
        member.stream.read() if member.stream else b"", DOCUMENT
    )
    cyclonedx.inline_scans(document, package.contents.read)
    # The time is not stored, so that two builds of the same inputs have the same checksums.
    with suppress(ValueError):
        built = parsedate_to_datetime(package.definition.package.build.timestamp)
        document["metadata"].setdefault("timestamp", built.isoformat().replace("+00:00", "Z"))
    return document
