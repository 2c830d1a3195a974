"""Streaming the members of an archive into the content store. Nothing is written by name."""

from __future__ import annotations

import gzip
import lzma
import posixpath
import stat
import sys
import tarfile
import zipfile
import zlib
from pathlib import Path
from typing import IO, cast

from dunnage.archive import faults
from dunnage.archive.content import Blob, chunks_of
from dunnage.errors import DunnageError
from dunnage.sources.bundles import Bundle, cached
from dunnage.sources.downloads import reporting
from dunnage.sources.fetcher import Fetcher

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_ZIP = b"PK\x03\x04"
_ZSTD = b"\x28\xb5\x2f\xfd"
_GZIP_BZIP2_XZ = (b"\x1f\x8b", b"BZh", b"\xfd7zXZ\x00")
_DAMAGE = (
    tarfile.TarError,
    zipfile.BadZipFile,
    gzip.BadGzipFile,
    zlib.error,
    lzma.LZMAError,
    zstd.ZstdError,
    EOFError,
    RuntimeError,  # a zip file with a password, or with a compression that Python lacks
)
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
    try:
        with path.open("rb") as stream:
            members.read(stream)
    except _DAMAGE as error:
        raise DunnageError(
            f"cannot unpack {label or path.name}: {error}",
            remedy="Check that it is a whole zip or tar archive.",
        ) from error
    return Bundle(files=members.files, links=members.links)


class _Members:
    def __init__(self, label: str, fetcher: Fetcher) -> None:
        self._label = label
        self._fetcher = fetcher
        self.files: dict[str, Blob] = {}
        self.links: dict[str, str] = {}

    def read(self, stream: IO[bytes]) -> None:
        magic = stream.read(4)
        stream.seek(0)
        if magic == _ZIP:
            self._read_zip(stream)
        elif magic == _ZSTD:
            self._read_tar(cast("IO[bytes]", zstd.ZstdFile(stream)))
        else:
            self._read_tar(stream)

    def _read_zip(self, stream: IO[bytes]) -> None:
        with zipfile.ZipFile(stream) as archive:
            for entry in archive.infolist():
                with archive.open(entry) as member:
                    if self._label.endswith(".conda") and entry.filename.endswith(".tar.zst"):
                        self.read(member)
                    elif stat.S_ISLNK(entry.external_attr >> 16):
                        target = member.read(4096).decode(errors="replace")
                        self.links[self._name(entry.filename)] = target
                    elif not entry.is_dir():
                        self._add(entry.filename, member, entry.file_size)

    def _read_tar(self, stream: IO[bytes]) -> None:
        # tarfile's stream mode copies its whole buffer at each read, and this mode does not.
        with tarfile.open(fileobj=stream, mode="r:*") as archive:
            for entry in archive:
                if entry.issym():
                    self.links[self._name(entry.name)] = entry.linkname
                elif entry.islnk():
                    if blob := self.files.get(self._name(entry.linkname)):
                        self.files[self._name(entry.name)] = blob
                elif member := archive.extractfile(entry):
                    self._add(entry.name, member, entry.size)

    def _add(self, written: str, member: IO[bytes], size: int) -> None:
        name, chunks = self._name(written), chunks_of(member)
        if size >= _WORTH_REPORTING:
            faults.check_space(self._fetcher.content.root, size, f"unpack {self._label}")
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
