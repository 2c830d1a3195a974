"""Streaming the members of an archive into the content store. Nothing is written by name."""

from __future__ import annotations

import posixpath
from pathlib import Path
from typing import IO

from dunnage.archive import errors, extract
from dunnage.archive.content_store import Blob, chunks_of
from dunnage.errors import DunnageError
from dunnage.sources.bundles import Bundle, cached
from dunnage.sources.downloads import reporting
from dunnage.sources.fetcher import Fetcher

_ZIP = b"PK\x03\x04"
_ZSTD = b"\x28\xb5\x2f\xfd"
_GZIP_BZIP2_XZ = (b"\x1f\x8b", b"BZh", b"\xfd7zXZ\x00")
_WORTH_REPORTING = 32 << 20


def is_archive(blob: Blob, fetcher: Fetcher) -> bool:
    with fetcher.content.path(blob.digest).open("rb") as stream:
        head = stream.read(262)
    return head.startswith((_ZIP, _ZSTD, *_GZIP_BZIP2_XZ)) or head[257:] == b"ustar"


def unpack(blob: Blob, *, label: str, fetcher: Fetcher) -> Bundle:
    """A zip file, a tar file with any usual compression, or a conda package."""
    path = fetcher.content.path(blob.digest)
    return cached(
        ("unpacked", blob.digest), lambda: unpack_file(path, label=label, fetcher=fetcher), fetcher
    )


def unpack_file(path: Path, *, label: str = "", fetcher: Fetcher) -> Bundle:
    """The same for a file elsewhere, which is not itself copied into the store."""
    members = _Members(label or path.name, fetcher)
    with extract.open_archive(path, label or path.name) as stream:
        members.read(stream)
    return Bundle(files=members.files, links=members.links)


class _Members:
    def __init__(self, label: str, fetcher: Fetcher) -> None:
        self._label = label
        self._fetcher = fetcher
        self.files: dict[str, Blob] = {}
        self.links: dict[str, str] = {}

    def read(self, stream: IO[bytes]) -> None:
        budget = extract.SizeBudget()
        for member in extract.members(stream, budget):
            if (
                member.stream
                and self._label.endswith(".conda")
                and member.name.endswith(".tar.zst")
            ):
                for inner in extract.tar_members(member.stream, budget):
                    self._take(inner)
            else:
                self._take(member)

    def _take(self, member: extract.ArchiveMember) -> None:
        if member.stream:
            self._add(member.name, member.stream, member.size)
        elif member.kind == "link":
            self.links[self._name(member.name)] = member.link
        elif member.kind == "hard link" and (blob := self.files.get(self._name(member.link))):
            self.files[self._name(member.name)] = blob

    def _add(self, written: str, member: IO[bytes], size: int) -> None:
        name, chunks = self._name(written), chunks_of(member)
        if size >= _WORTH_REPORTING:
            errors.check_space(self._fetcher.content.root, size, f"unpack {self._label}")
            chunks = reporting(chunks, f"unpacking {self._label}", size, self._fetcher)
        self.files[name] = self._fetcher.content.add(chunks)

    def _name(self, written: str) -> str:
        name = posixpath.normpath(written)
        if name.split("/")[0] in ("", "..") or not name.isprintable():
            raise DunnageError(
                f"{self._label} names a file outside its folder: {written!r}",
                remedy="Do not use this archive. Get a fresh copy from its maker.",
            )
        return name
