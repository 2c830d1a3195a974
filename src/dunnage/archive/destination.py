"""Writes the entries of a tar or zip file into a directory, and never outside it."""

from __future__ import annotations

import posixpath
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO, Literal

from dunnage import disk
from dunnage.archive import errors

_LARGE_FILE = 1 << 20

MemberKind = Literal["file", "folder", "link", "hard link", "special"]


@dataclass(frozen=True)
class ArchiveMember:
    name: str
    kind: MemberKind
    mode: int
    size: int = 0
    stream: IO[bytes] | None = None
    """A file's content. It can be read until the next member is taken."""
    link: str = ""


class Destination:
    """The directory that an archive is extracted into. An unsafe entry raises `Malformed`."""

    def __init__(self, root: Path, *, follow_links: bool) -> None:
        """With `follow_links`, an entry may lie below a link to a directory inside `root`."""
        root.mkdir(parents=True, exist_ok=True)
        self._root, self._follow_links = root.resolve(), follow_links
        self._last = (PurePosixPath(), self._root)

    def write(self, member: ArchiveMember, content: Iterable[bytes | memoryview]) -> None:
        name = PurePosixPath(member.name)
        if member.kind == "special":
            raise _unsafe(member, "is a device or a pipe")
        if member.kind == "folder":
            self._directory(member, name, member.mode & 0o755 | 0o700)
            return
        if name.name in ("", ".."):
            raise _unsafe(member, "is not the name of a file")
        path = self._directory(member, name.parent, 0o755) / name.name
        if member.kind == "file":
            if member.size >= _LARGE_FILE:
                errors.check_space(self._root, member.size, f"unpack {errors.quoted(member.name)}")
            # Replacing never writes through a link, or into a program that is running.
            with disk.replacing(path, mode=member.mode & 0o755 | 0o400, durable=False) as stream:
                stream.writelines(content)
            return
        # A later link could redirect a `..` that follows a name, so none is kept.
        link = posixpath.normpath(member.link) if ".." in member.link.split("/") else member.link
        linked = self._inside(member, path.parent if member.kind == "link" else self._root, link)
        path.unlink(missing_ok=True)
        if member.kind == "link":
            path.symlink_to(link)
        else:
            path.hardlink_to(linked)

    def _directory(self, member: ArchiveMember, name: PurePosixPath, mode: int) -> Path:
        if name != self._last[0]:
            path = self._root / name
            if not self._follow_links and (disk.real(path) != path or disk.is_file(path)):
                raise _unsafe(member, "needs a directory where there is a link or a file")
            real = self._inside(member, self._root, name)
            real.mkdir(mode, parents=True, exist_ok=True)
            self._last = (name, real)
        return self._last[1]

    def _inside(self, member: ArchiveMember, base: Path, name: str | PurePosixPath) -> Path:
        real = disk.real(base / name)
        if PurePosixPath(name).is_absolute() or not real.is_relative_to(self._root):
            raise _unsafe(member, "leads outside the destination")
        return real


def _unsafe(member: ArchiveMember, fault: str) -> errors.Malformed:
    return errors.unsafe(f"The entry {errors.quoted(member.name)} {fault}.")
