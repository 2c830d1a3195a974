"""Reads untrusted tar and zip files within size limits. Invalid data raises `Malformed`."""

from __future__ import annotations

import bz2
import gzip
import lzma
import os
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from dunnage.archive import errors
from dunnage.archive.destination import ArchiveMember as ArchiveMember
from dunnage.archive.frames import zstd
from dunnage.archive.tar import MAX_EXPANDED
from dunnage.archive.tarball import MAX_DEPTH, MAX_FILES
from dunnage.errors import DunnageError
from dunnage.limits import in_units

DAMAGE = (
    *(tarfile.TarError, zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, lzma.LZMAError),
    *(zstd.ZstdError, EOFError),
    RuntimeError,  # a zip file with a password
)
"""What the libraries raise, here or while a member's stream is read."""

FORMATS = "The formats are .zip, .tar, .tar.gz, .tar.bz2, .tar.xz and .tar.zst."

_ZIP = (b"PK\x03\x04", b"PK\x05\x06")
_EXPANDERS: dict[bytes, Any] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ\x00": lzma.open,
    b"\x5d\x00\x00": lzma.open,
    b"\x28\xb5\x2f\xfd": zstd.open,
}
_MAX_PATH = 4096
_MAX_NAMES = 128 << 20
_MAX_EXTENSION = 64 << 10
_MAX_HEADERS = 4 << 20  # a sparse file's map counts
_MAX_DIRECTORY = 64 << 20
_ZIP_END = 128 << 10  # more than is left when zipfile reads "all", to look for its last record


class SizeBudget:
    """Counts extracted bytes and entries against the limits. Nested archives share one."""

    def __init__(self, size: int = MAX_EXPANDED) -> None:
        self._most = size
        self._size = self._entries = self._names = 0

    def spend(self, name: str, size: int, link: str = "") -> None:
        self._size += size
        self._entries += 1
        self._names += len(name) + len(link)
        if size < 0 or "\0" in name + link:
            raise errors.unsafe(f"The entry {errors.quoted(name)} has an impossible size or name.")
        if self._size > self._most:
            raise errors.over_limit(f"It expands to more than {in_units(self._most)}.")
        if self._entries > MAX_FILES:
            raise errors.over_limit(f"It has more than {MAX_FILES:,} entries.")
        if max(len(name), len(link)) > _MAX_PATH:
            raise errors.over_limit(
                f"A name or a link in it has more than {_MAX_PATH:,} characters."
            )
        if name.rstrip("/").count("/") > MAX_DEPTH:
            raise errors.over_limit(
                f"The entry {errors.quoted(name)} is more than {MAX_DEPTH} directories deep."
            )
        if self._names > _MAX_NAMES:
            raise errors.over_limit(f"Its names add up to more than {in_units(_MAX_NAMES)}.")


class _LimitedStream:
    """A stream that refuses oversized header reads, which tarfile and zipfile would make."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self.seek, self.tell, self.seekable = stream.seek, stream.tell, stream.seekable
        self._ration: tuple[int, int, str] | None = None

    @contextmanager
    def headers(self, *, each: int, total: int, what: str) -> Iterator[None]:
        self._ration = (each, total, what)
        try:
            yield
        # The libraries trust the numbers and the text in a header.
        except (ValueError, IndexError, OverflowError, RecursionError) as error:
            raise errors.damaged("One of its headers cannot be read.") from error
        finally:
            self._ration = None

    def read(self, size: int | None = None) -> bytes:
        if self._ration:
            each, left, what = self._ration
            size = _ZIP_END if size is None else size
            if not 0 <= size <= each:
                raise errors.over_limit(f"{what} is over {in_units(each)}.")
            if left < 0:
                raise errors.over_limit(
                    f"An entry's headers add up to more than {in_units(_MAX_HEADERS)}."
                )
            data = self._stream.read(size)
            self._ration = (each, left - len(data), what)
            return data
        return self._stream.read(-1 if size is None else size)


@contextmanager
def open_archive(path: Path, label: str) -> Iterator[IO[bytes]]:
    """Open a tar or zip file, and report any damage found in the block as an error about it."""
    try:
        with errors.naming(label), path.open("rb") as stream:
            yield stream
    except (*DAMAGE, OSError) as error:
        if isinstance(error, OSError) and error.errno:  # bzip2's errors have no number
            raise
        cause = (
            "it is not a complete zip or tar file"
            if isinstance(error, tarfile.ReadError)
            else error
        )
        raise DunnageError(f"cannot unpack {label}: {cause}", remedy=FORMATS) from error


def members(stream: IO[bytes], budget: SizeBudget | None = None) -> Iterator[ArchiveMember]:
    """Yield the members of a zip file, or of a tar file with any usual compression."""
    is_zip = stream.read(4) in _ZIP
    stream.seek(0)
    return _zip_members(stream, budget) if is_zip else tar_members(stream, budget)


@contextmanager
def open_zip(stream: IO[bytes], budget: SizeBudget | None = None) -> Iterator[zipfile.ZipFile]:
    """Open a zip file. Read members in chunks: zipfile checks a size only after expanding."""
    source: Any = _LimitedStream(stream)
    with source.headers(each=_MAX_DIRECTORY, total=2 * _MAX_DIRECTORY, what="Its list of entries"):
        archive = zipfile.ZipFile(source)
    with archive:
        budget = budget or SizeBudget()
        for entry in archive.infolist():
            budget.spend(entry.filename, entry.file_size)
            # The library expands the others without a bound, and Go reads none of them.
            if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise errors.Malformed(
                    "has a compression that dunnage does not read",
                    f"The entry {errors.quoted(entry.filename)} is neither stored nor deflated.",
                    "Make it again as an ordinary zip file, or as a tar file.",
                )
            if not 0 <= entry.header_offset < MAX_EXPANDED:
                raise errors.damaged("One of its headers cannot be read.")
        yield archive


def _zip_members(stream: IO[bytes], budget: SizeBudget | None) -> Iterator[ArchiveMember]:
    with open_zip(stream, budget) as archive:
        for entry in archive.infolist():
            name, is_folder = entry.filename, entry.filename.endswith("/")
            mode = entry.external_attr >> 16 or (0o755 if is_folder else 0o644)
            try:
                content = archive.open(entry)
            except UnicodeDecodeError as error:
                raise errors.damaged("One of its headers cannot be read.") from error
            with content:
                if stat.S_ISLNK(mode):
                    link = os.fsdecode(content.read(_MAX_PATH + 1))
                    SizeBudget().spend(name, 0, link)
                    yield ArchiveMember(name, "link", mode, link=link)
                elif is_folder:
                    yield ArchiveMember(name, "folder", mode)
                else:
                    yield ArchiveMember(name, "file", mode, entry.file_size, content)


def tar_members(stream: IO[bytes], budget: SizeBudget | None = None) -> Iterator[ArchiveMember]:
    with open_tar(stream, budget) as (archive, entries):
        for entry in entries:
            if entry.isfile():
                yield ArchiveMember(
                    entry.name, "file", entry.mode, entry.size, archive.extractfile(entry)
                )
            elif entry.issym():
                yield ArchiveMember(entry.name, "link", entry.mode, link=entry.linkname)
            elif entry.islnk():
                yield ArchiveMember(entry.name, "hard link", entry.mode, link=entry.linkname)
            else:
                yield ArchiveMember(
                    entry.name, "folder" if entry.isdir() else "special", entry.mode
                )


@contextmanager
def open_tar(
    stream: IO[bytes], budget: SizeBudget | None = None
) -> Iterator[tuple[tarfile.TarFile, Iterator[tarfile.TarInfo]]]:
    """Open a tar file, and yield it with an iterator of its entries that keeps none in memory."""
    head = stream.read(262)
    stream.seek(0)
    expand = next((each for magic, each in _EXPANDERS.items() if head.startswith(magic)), None)
    source: Any = _LimitedStream(expand(stream) if expand and head[257:] != b"ustar" else stream)
    ration = {"each": _MAX_EXTENSION, "total": _MAX_HEADERS, "what": "An extended tar header"}

    def entries(budget: SizeBudget) -> Iterator[tarfile.TarInfo]:
        while True:
            with source.headers(**ration):
                entry = archive.next()
            if entry is None:
                return
            # TarFile keeps every header that it has read. Before Python 3.13's `stream=True`,
            # clearing this list is the only way to bound that memory.
            archive.members.clear()  # type: ignore[attr-defined]
            if sum(len(key + text) for key, text in archive.pax_headers.items()) > _MAX_EXTENSION:
                raise errors.over_limit(
                    f"Its global tar headers add up to over {in_units(_MAX_EXTENSION)}."
                )
            entry.pax_headers = {}
            budget.spend(entry.name, entry.size, entry.linkname)
            if archive.offset > MAX_EXPANDED:  # a sparse file's size says nothing of what follows
                raise errors.over_limit(f"It expands to more than {in_units(MAX_EXPANDED)}.")
            yield entry

    # tarfile's stream mode copies its whole buffer at each read, and this mode does not.
    with source.headers(**ration):
        archive = tarfile.TarFile(fileobj=source)
    with archive:
        yield archive, entries(budget or SizeBudget())
