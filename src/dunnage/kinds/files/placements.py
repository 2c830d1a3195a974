"""Each file, folder and link that a node places, and what it has to hold."""

from __future__ import annotations

import hashlib
import os
import re
import stat
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

from dunnage.archive.content import chunks_of
from dunnage.errors import DunnageError
from dunnage.kinds.files.places import expanded
from dunnage.kinds.files.settings import File
from dunnage.kinds.steps import Run
from dunnage.kinds.templating import Templater, with_unix_lines

# The bytes that make content binary in the WHATWG's MIME Sniffing standard, which Zarf goes by.
_BINARY = re.compile(rb"[\x00-\x08\x0b\x0e-\x1a\x1c-\x1f]|\A%PDF-|\A%!PS-Adobe-")
_SNIFFED = 512


def is_text(path: Path) -> bool:
    with path.open("rb") as stream:
        head = stream.read(_SNIFFED)
        stream.seek(max(path.stat().st_size - _SNIFFED, 0))
        return not (_BINARY.search(head) or _BINARY.search(stream.read()))


@dataclass
class Placement:
    type: Literal["file", "folder", "symlink"]
    address: str
    """The target as the definition writes it."""
    path: Path
    index: int
    """Of its entry in `files`."""
    templater: Templater
    source: Path = Path()
    mode: int = 0
    link: str = ""
    template: str = ""
    """For a Go template, its name in errors."""
    rendered: bytes | None = None

    @property
    def key(self) -> str:
        return f"{self.index}:{self.address}"

    def render_as(self, text: str) -> None:
        self.rendered = text.encode(errors="surrogateescape")
        self.digest = hashlib.sha256(self.rendered).hexdigest()

    def chunks(self) -> Iterator[bytes]:
        if self.rendered is not None:
            yield self.rendered
            return
        text = is_text(self.source)
        with self.source.open("rb") as stream:
            for chunk in chunks_of(stream):
                # No token spans lines, so text is filled in by whole lines.
                yield self._filled(chunk + stream.readline()) if text else chunk

    def template_text(self) -> str:
        """With its tokens filled in, and not yet rendered."""
        text = with_unix_lines(self.source.read_bytes().decode(errors="surrogateescape"))
        return self.templater.replace(text, template=True)

    def _filled(self, lines: bytes) -> bytes:
        text = with_unix_lines(lines.decode(errors="surrogateescape"))
        return self.templater.replace(text).encode(errors="surrogateescape")

    @cached_property
    def digest(self) -> str:
        digest = hashlib.sha256()
        for chunk in self.chunks():
            digest.update(chunk)
        return digest.hexdigest()

    def found(self) -> os.stat_result | None:
        """What is at the target now. A file or folder is reached through links, as in Zarf."""
        try:
            return self.path.lstat() if self.type == "symlink" else self.path.stat()
        except (FileNotFoundError, NotADirectoryError):
            return None

    def has_its_content(self) -> bool:
        try:
            with self.path.open("rb") as stream:
                return hashlib.file_digest(stream, "sha256").hexdigest() == self.digest
        except PermissionError:
            return False

    def is_in_place(self) -> bool:
        if (found := self.found()) is None:
            return False
        if self.type == "symlink":
            return stat.S_ISLNK(found.st_mode) and self.path.readlink() == Path(self.link)
        if self.type == "folder":
            return stat.S_ISDIR(found.st_mode)
        return found.st_mode == stat.S_IFREG | self.mode and self.has_its_content()

    def obstacle(self) -> DunnageError | None:
        """Why it cannot be placed, with things as they are."""
        found, fits = self.found(), stat.S_ISDIR if self.type == "folder" else stat.S_ISREG
        if found is None or self.type == "symlink" or fits(found.st_mode):
            return None
        return DunnageError(
            f"cannot write {self.path}: something that is not a {self.type} is there",
            remedy="Move it away, or choose another target.",
        )


def placements(run: Run, templater: Templater) -> list[Placement]:
    """Where two entries write one file, the later one counts."""
    found: dict[Path, Placement] = {}
    for index, data in enumerate(run.step.desired.settings):
        try:
            for each in _of_entry(run, File.model_validate(data), index, templater):
                found[each.path] = each
        except DunnageError as error:
            raise error.about(location=run.locate("files", index)) from error
    return list(found.values())


def _of_entry(run: Run, file: File, index: int, templater: Templater) -> Iterator[Placement]:
    base, packed = Path(run.context.folder), run.files() / file.packed_at(index)
    if not packed.exists():
        raise DunnageError(
            f"the package lacks the content of {file.target}",
            remedy="Do not use this package. Get a fresh copy from its maker.",
        )
    written = expanded(run, file.target)
    target = base / written
    for source in (packed, *sorted(packed.rglob("*"))):
        below = source.relative_to(packed)
        each = Placement("file", str(file.target / below), target / below, index, templater, source)
        if source.is_symlink() and source != packed:
            each.type, each.link = "symlink", str(source.readlink())
        elif source.is_dir():
            each.type = "folder"
        elif file.template:
            is_users_file = not (file.is_url or file.extract_path)
            each.template = str(file.source / below) if is_users_file else each.address
        top_mode = 0o700 if file.executable or source.is_dir() else 0o600
        each.mode = top_mode if source == packed else stat.S_IMODE(source.lstat().st_mode)
        yield each
    for name in file.symlinks:
        path = base / expanded(run, name)
        if _unfollowed(target).is_relative_to(_unfollowed(path)):
            raise DunnageError(
                f"the link {name} would take the place of its own target",
                remedy="Choose another place for the link.",
            )
        relative = os.path.relpath(_unfollowed(target), path.parent.resolve())
        link = str(written) if written.is_absolute() else relative
        yield Placement("symlink", name, path, index, templater, link=link)


def _unfollowed(path: Path) -> Path:
    return Path(os.path.normpath(path.parent.resolve() / path.name))
