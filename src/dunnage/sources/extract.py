"""Unpacks a downloaded archive into the content store. Nothing is written under its own name."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator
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
    """Unpack a zip file, a tar file with any usual compression, or a conda package."""
    path = fetcher.content.path(blob.digest)
    return cached(
        ("unpacked", blob.digest), lambda: unpack_file(path, label=label, fetcher=fetcher), fetcher
    )


def unpack_file(path: Path, *, label: str = "", fetcher: Fetcher) -> Bundle:
    """Like `unpack`, for a file that is not itself copied into the store."""
    label, files, links = label or path.name, dict[str, Blob](), dict[str, str]()
    with extract.open_archive(path, label) as stream:
        for member in _members(stream, is_conda=label.endswith(".conda")):
            if member.stream:
                name, chunks = _checked(member.name, label), chunks_of(member.stream)
                if member.size >= _WORTH_REPORTING:
                    errors.check_space(fetcher.content.root, member.size, f"unpack {label}")
                    chunks = reporting(chunks, f"unpacking {label}", member.size, fetcher)
                files[name] = fetcher.content.add(chunks)
            elif member.kind == "link":
                links[_checked(member.name, label)] = member.link
            elif member.kind == "hard link" and (blob := files.get(_checked(member.link, label))):
                files[_checked(member.name, label)] = blob
    return Bundle(files=files, links=links)


def _members(stream: IO[bytes], *, is_conda: bool) -> Iterator[extract.ArchiveMember]:
    """Yield an archive's members. For a conda package, they are those of the tars inside it."""
    budget = extract.SizeBudget()
    for member in extract.members(stream, budget):
        if is_conda and member.stream and member.name.endswith(".tar.zst"):
            yield from extract.tar_members(member.stream, budget)
        else:
            yield member


def _checked(written: str, label: str) -> str:
    name = posixpath.normpath(written)
    if name.split("/")[0] in ("", "..") or not name.isprintable():
        raise DunnageError(
            f"{label} names a file outside its directory: {written!r}",
            remedy="Do not use this archive. Get a fresh copy from its author.",
        )
    return name
