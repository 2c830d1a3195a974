"""Reading a component's tar from the content store.

The payload of `files` may be most of a package, so it is read where it lies. The rest is unpacked.
"""

from __future__ import annotations

import posixpath
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path, PurePosixPath

from dunnage.archive import errors
from dunnage.archive.content_store import Blob, ContentStore
from dunnage.archive.destination import ArchiveMember
from dunnage.archive.tar import CHUNK, FileCursor
from dunnage.archive.tarball import members_of, unpack_folder

_MOST_LINKS = 40


@dataclass(frozen=True)
class PackedFile:
    """A file, directory or link in a tar."""

    tar: Path
    member: ArchiveMember
    offset: int = 0

    def chunks(self, start: int = 0, most: int | None = None) -> Iterator[bytes]:
        left = self.member.size - start
        with self.tar.open("rb") as stream, errors.naming(self.tar):
            cursor = FileCursor(stream.fileno())
            cursor.skip(self.offset + start)
            yield from map(bytes, cursor.take(left if most is None else min(left, most)))

    def read(self, start: int = 0, most: int | None = None) -> bytes:
        return b"".join(self.chunks(start, most))

    def lines(self) -> Iterator[bytes]:
        """Yield the content in chunks of whole lines."""
        with self.tar.open("rb") as stream:
            stream.seek(self.offset)
            left = self.member.size
            while chunk := stream.read(min(left, CHUNK)):
                chunk += stream.readline(left - len(chunk))
                left -= len(chunk)
                yield chunk

    def contains(self, text: bytes) -> bool:
        return any(text in each for each in self.lines())


@dataclass(frozen=True)
class ComponentTar:
    content: ContentStore
    blob: Blob | None
    """None if the component has no files at all."""

    def folder(self) -> Path:
        """All but the payload, unpacked. Parts share the directory, so never write in it."""
        if self.blob is None:
            return self.content.folder({})
        tar = self.content.path(self.blob.digest)
        unpack = partial(unpack_folder, tar, wanted=lambda name: not _is_payload(name))
        return self.content.derived(self.blob, unpack)

    def payload(self, name: str) -> dict[PurePosixPath, PackedFile]:
        """What is at `files/N/NAME` and below it, by paths from there, with parents first."""
        listing = _payloads(self.content.path(self.blob.digest)) if self.blob else {}
        top = PurePosixPath(name)
        for _ in range(_MOST_LINKS):
            entries = listing.get(top.parts[:2], {})
            if top not in entries or not (link := entries[top].member.link):
                break
            top = PurePosixPath(posixpath.normpath(top.parent / link))
        else:
            return {}  # the links go round in a circle
        below = sorted(path for path in entries if path.is_relative_to(top))
        return {path.relative_to(top): entries[path] for path in below}


def _is_payload(name: PurePosixPath) -> bool:
    """Zarf keeps each entry of `files` in a directory that is named by its index."""
    return len(name.parts) > 1 and name.parts[0] == "files" and name.parts[1].isdecimal()


@lru_cache(maxsize=4)
def _payloads(tar: Path) -> Mapping[tuple[str, ...], Mapping[PurePosixPath, PackedFile]]:
    """The entries of each `files/N`. A later one replaces one of the same name."""
    listing: dict[tuple[str, ...], dict[PurePosixPath, PackedFile]] = {}
    with errors.disk_errors(f"read {tar}"), errors.naming(tar):
        for member, offset in members_of(tar):
            if _is_payload(path := PurePosixPath(member.name)):
                listing.setdefault(path.parts[:2], {})[path] = PackedFile(tar, member, offset)
        for entries in listing.values():
            for parent in {each for path in entries for each in path.parents[:-2]}:
                implied = PackedFile(tar, ArchiveMember(str(parent), "folder", 0o755))
                if entries.setdefault(parent, implied).member.kind != "folder":
                    shown = errors.quoted(str(parent))
                    raise errors.unsafe(f"An entry needs a directory where there is {shown}.")
    return listing
