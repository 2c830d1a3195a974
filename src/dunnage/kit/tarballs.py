"""Writes stored files as a reproducible tar, gzipped so that any machine can unpack it."""

from __future__ import annotations

import struct
import tarfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import PurePosixPath

from dunnage.archive import frames, tar
from dunnage.archive.content_store import Blob, ContentStore, chunks_of

_PROGRAMS = (b"#!", b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe")
_GZIP_HEADER = b"\x1f\x8b\x08\0\0\0\0\0\0\xff"  # no name, time or system
_LAST_BLOCK = b"\x03\0"
_PIECE = 4 << 20


@dataclass(frozen=True)
class KitTree:
    files: Mapping[str, Blob]
    links: Mapping[str, str] = field(default_factory=dict)
    folders: Mapping[str, tuple[int, int]] = field(default_factory=dict)
    """The mode and owner of those that are empty or special."""


def below(folder: str, files: Mapping[str, Blob]) -> dict[str, Blob]:
    return {f"{folder}/{name}": blob for name, blob in files.items()}


def tar_of(tree: KitTree, content: ContentStore) -> Iterator[bytes]:
    names = {*tree.files, *tree.links, *tree.folders}
    names |= {str(folder) for name in names for folder in PurePosixPath(name).parents[:-1]}
    for name in sorted(names, key=lambda name: name.split("/")):
        if blob := tree.files.get(name):
            with content.path(blob.digest).open("rb") as stream:
                mode = 0o755 if stream.read(4).startswith(_PROGRAMS) else 0o644
                stream.seek(0)
                yield tar.Header(name, blob.size, mode=mode).encode()
                yield from chunks_of(stream)
            yield tar.padding(blob.size)
        elif name in tree.links:
            yield tar.Header(name, kind=tar.LINK, mode=0o777, link=tree.links[name]).encode()
        else:
            folder = tarfile.TarInfo(name)
            folder.type = tar.FOLDER
            folder.mode, folder.uid = tree.folders.get(name, (0o755, 0))
            yield folder.tobuf(tarfile.PAX_FORMAT)
    yield tar.END


def gzipped(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Compress into one gzip member, using several cores."""
    checksum = size = 0

    def pieces() -> Iterator[bytes]:
        nonlocal checksum, size
        held = bytearray()
        for chunk in chunks:
            checksum, size = zlib.crc32(chunk, checksum), size + len(chunk)
            held += chunk
            if len(held) >= _PIECE:
                yield bytes(held)
                held.clear()
        yield bytes(held)

    yield _GZIP_HEADER
    yield from frames.in_order(partial(_deflate, piece) for piece in pieces())
    yield _LAST_BLOCK + struct.pack("<II", checksum, size & 0xFFFFFFFF)


def _deflate(piece: bytes) -> bytes:
    compressor = zlib.compressobj(5, wbits=-zlib.MAX_WBITS)
    return compressor.compress(piece) + compressor.flush(zlib.Z_SYNC_FLUSH)
