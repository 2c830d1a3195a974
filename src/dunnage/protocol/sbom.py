"""What a kind is given to list its block's ingredients for the SBOM."""

from __future__ import annotations

import hashlib
import re
import tarfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from io import BufferedReader
from typing import IO, TYPE_CHECKING, cast

from dunnage.archive import errors, extract
from dunnage.archive.manifest import Packed, component_entry
from dunnage.archive.package import Contents

if TYPE_CHECKING:
    from dunnage.sources.fetcher import Fetcher


@dataclass(frozen=True)
class Inventory:
    component: str
    packed: Packed
    """Empty in a package that uses no extension."""
    contents: Contents
    """The package, whose entries are all in the fetcher's store."""
    fetcher: Fetcher

    @contextmanager
    def packed_file(self, name: str) -> Iterator[IO[bytes] | None]:
        """A file of the component's tar. None if it has no regular file of that name."""
        if (member := self._members.get(f"{self.component}/{name}")) is None:
            yield None
            return
        with self._open() as (tar, _):
            yield tar.extractfile(member)

    def sha256_of(self, name: str) -> str:
        """The SHA-256 of a file in the component's tar, or empty if there is none."""
        with self.packed_file(name) as file:
            return (
                hashlib.file_digest(cast(BufferedReader, file), "sha256").hexdigest()
                if file
                else ""
            )

    @cached_property
    def _members(self) -> dict[str, tarfile.TarInfo]:
        if component_entry(self.component) not in self.contents.checksums:
            return {}
        with self._open() as (_, entries):
            return {each.name: each for each in entries if each.isreg()}

    @contextmanager
    def _open(self) -> Iterator[tuple[tarfile.TarFile, Iterator[tarfile.TarInfo]]]:
        entry = component_entry(self.component)
        path = self.fetcher.content.path(self.contents.checksums[entry])
        with errors.naming(entry), path.open("rb") as stream, extract.open_tar(stream) as opened:
            yield opened


def public_address(address: str) -> str:
    """The URL without its login and its query, which may be a token. Empty for a local path."""
    if "://" not in address or address.startswith("file://"):
        return ""
    return re.sub(r"(?<=://)[^/]*@", "", address).partition("?")[0]
