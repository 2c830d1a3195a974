"""Opens a built package wherever it is: in a file, in parts, at a URL or in a registry."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from dunnage import host
from dunnage.archive.parts import Parts, as_stored, is_part
from dunnage.archive.reader import Archive
from dunnage.errors import DunnageError
from dunnage.oci.options import RegistryOptions
from dunnage.sources.downloads import download
from dunnage.sources.fetcher import Fetcher
from dunnage.sources.http import shown

if TYPE_CHECKING:
    from dunnage.oci.packages import RemotePackage


@contextmanager
def open_stored(
    source: str,
    *,
    fetcher: Fetcher,
    shasum: str | None = None,
    architecture: str | None = None,
    registry: RegistryOptions,
) -> Iterator[Archive | RemotePackage]:
    shasum = None if shasum is None else _as_digest(shasum)
    if source.startswith("oci://"):
        from dunnage.oci.connection import RegistryConnection
        from dunnage.oci.packages import RemotePackage, package_reference

        name = package_reference(source, shasum)
        with closing(RegistryConnection(name.host, registry, fetcher.stop)) as connection:
            wanted = architecture or host.architecture()
            yield RemotePackage(name, wanted, connection, fetcher.content)
        return
    path = as_stored(Path(source))
    if "://" in source:
        if not shasum:
            raise DunnageError(
                f"a package from a URL needs a checksum, and {shown(source)} has none",
                remedy="Give the archive's SHA-256 with --shasum.",
            )
        path = fetcher.content.path(download(source, sha256=shasum, fetcher=fetcher).digest)
    elif shasum:
        _check_shasum(path, shasum)
    with Archive(path) as archive:
        yield archive


def _as_digest(shasum: str) -> str:
    digest = shasum.lower().removeprefix("sha256:")
    if not re.fullmatch(r"[0-9a-f]{64}", digest):
        raise DunnageError(
            f"'{shasum}' is not a SHA-256 checksum", remedy="Give --shasum 64 hexadecimal digits."
        )
    return digest


def _check_shasum(path: Path, expected: str) -> None:
    if is_part(path):
        found = Parts(path).check()
    else:
        with path.open("rb") as stream:
            found = hashlib.file_digest(stream, "sha256").hexdigest()
    if found != expected:
        raise DunnageError(
            f"{path} does not have the checksum that was asked for",
            detail=f"Expected {expected}\nFound    {found}",
            remedy="Check the shasum, or get a fresh copy of the package.",
        )
