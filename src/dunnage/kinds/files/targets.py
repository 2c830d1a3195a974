"""Each file, directory and link that a part places, and what it has to hold."""

from __future__ import annotations

import hashlib
import os
import posixpath
import re
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

from dunnage import disk
from dunnage.archive.component_tar import ComponentTar, PackedFile
from dunnage.archive.destination import ArchiveMember
from dunnage.definition.resolve import NotKnownYet
from dunnage.errors import DunnageError, blaming
from dunnage.kinds.files.machine import expanded
from dunnage.kinds.files.settings import File
from dunnage.protocol.steps import Run
from dunnage.templating.formats import Fill, fill_for
from dunnage.templating.templater import Templater, with_unix_lines
from dunnage.templating.token import paste

# The bytes that make content binary in the WHATWG's MIME Sniffing standard, which Zarf goes by.
_BINARY = re.compile(rb"[\x00-\x08\x0b\x0e-\x1a\x1c-\x1f]|\A%PDF-|\A%!PS-Adobe-")
_SNIFFED = 512


def is_text(file: PackedFile) -> bool:
    ends = (0, max(file.member.size - _SNIFFED, 0))
    return not any(_BINARY.search(file.read(start, _SNIFFED)) for start in ends)


def on_disk(path: Path) -> PackedFile:
    """A whole file, to be read like one in a tar."""
    return PackedFile(path, ArchiveMember(path.name, "file", 0, path.stat().st_size))


def _digest_of(chunks: Iterable[bytes]) -> str:
    digest = hashlib.sha256()
    for chunk in chunks:
        digest.update(chunk)
    return digest.hexdigest()


def _with_unix_lines(lines: bytes) -> bytes:
    return with_unix_lines(lines.decode("latin-1")).encode("latin-1")


@dataclass
class FileTarget:
    type: Literal["file", "folder", "symlink"]
    address: str
    """The target as the definition writes it."""
    path: Path
    index: int
    """The index of its entry in `files`."""
    templater: Templater
    source: PackedFile
    """Unused for one of the entry's `symlinks`."""
    mode: int = 0
    link: str = ""
    template: str = ""
    """For a Go template, its name in errors."""
    rendered: bytes | None = None
    source_name: str = ""
    is_implied: bool = False
    """It is a directory with something in it, which the plan lists in its place."""
    recorded: str = ""
    """The digest of what an earlier deploy of the same component placed here."""
    _settled: tuple[str, bool] | None = None

    @property
    def key(self) -> str:
        return f"{self.index}:{self.address}"

    def render_as(self, text: str) -> None:
        self.rendered = text.encode(errors="surrogateescape")
        self._settled = None

    def chunks(self) -> Iterator[bytes]:
        exact = self._exact_chunks()
        return map(_with_unix_lines, exact) if self._digest_and_line_ends()[1] else exact

    @property
    def digest(self) -> str:
        return self._digest_and_line_ends()[0]

    def template_text(self) -> str:
        """With its tokens filled in, and not yet rendered."""
        text = self.source.read().decode(errors="surrogateescape")
        return self.templater.replace(text, self._fill, template=True)

    def finished(self, rendered: str) -> str:
        """What `template_text` rendered as, with the rest of its tokens filled in."""
        return self.templater.finish(rendered, self._fill)

    @cached_property
    def _fill(self) -> Fill:
        return fill_for(self.path.name, self.source_name)

    def _digest_and_line_ends(self) -> tuple[str, bool]:
        """Its digest, and whether it keeps the line ends of a file that was placed as Zarf does.

        Such a file is not written again until its component changes.
        """
        if self._settled is None:
            digest = _digest_of(self._exact_chunks())
            differs = self.recorded not in ("", digest) and is_text(self.source)
            keeps = differs and self.recorded == _digest_of(
                map(_with_unix_lines, self._exact_chunks())
            )
            self._settled = (self.recorded if keeps else digest, keeps)
        return self._settled

    def _exact_chunks(self) -> Iterator[bytes]:
        if self.rendered is not None:
            yield self.rendered
        elif not is_text(self.source):
            yield from self.source.chunks()
        elif self._fill is not paste and self.source.contains(b"###ZARF_"):
            yield self._filled(self.source.read())
        else:
            yield from map(self._filled, self.source.lines())  # no token spans two lines

    def _filled(self, lines: bytes) -> bytes:
        text = self.templater.replace(lines.decode(errors="surrogateescape"), self._fill)
        return text.encode(errors="surrogateescape")

    def found(self) -> os.stat_result | None:
        """What is at the target now. A file or directory is reached through links, as in Zarf."""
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
        """Why it cannot be written now, if something else is at its path."""
        found, fits = self.found(), stat.S_ISDIR if self.type == "folder" else stat.S_ISREG
        if found is None or self.type == "symlink" or fits(found.st_mode):
            return None
        return DunnageError(
            f"cannot write {self.path}: something that is not a {self.type} is there",
            remedy="Move it away, or choose another target.",
        )


def placements(run: Run, templater: Templater) -> list[FileTarget]:
    """All that a part writes. Where two entries write one file, the later one counts."""
    found: dict[Path, FileTarget] = {}
    for index, data in enumerate(run.step.desired.settings):
        with blaming(run.locate("files", index)):
            for each in _of_entry(run, File.model_validate(data), index, templater):
                found[each.path] = each
    _learn_file_variables(run, templater, found)
    return list(found.values())


def _learn_file_variables(run: Run, templater: Templater, placed: dict[Path, FileTarget]) -> None:
    """Give a variable of `type: file` the text that this same part is to put in its file."""
    for name, variable in dict(templater.variables).items():
        target = placed.get(Path(variable.path)) if variable.path else None
        if not (target and target.type == "file" and is_text(target.source)) or target.template:
            continue
        if not target.source.contains(f"ZARF_VAR_{name}#".encode()):
            with suppress(NotKnownYet):
                text = disk.decode(b"".join(target.chunks()))
                run.redactor.add(*[text] * variable.sensitive)
                templater.learn({name: variable.model_copy(update={"value": text})}, {})


def _of_entry(run: Run, file: File, index: int, templater: Templater) -> Iterator[FileTarget]:
    base, tar = Path(run.context.folder), ComponentTar(run.content, run.step.desired.content)
    if not (packed := tar.payload(file.packed_at(index))):
        raise DunnageError(
            f"the package lacks the content of {file.target}",
            remedy="Do not use this package. Get a fresh copy from its author.",
        )
    written = expanded(run, file.target)
    target = base / written
    previous = run.step.previous
    is_same = previous and previous.desired.content == run.step.desired.content
    recorded = previous.facts.get("files", {}) if previous and is_same else {}
    filled = {below.parent for below in packed if below.name}
    for below, source in packed.items():
        each = FileTarget(
            "file", str(file.target / below), target / below, index, templater, source
        )
        each.source_name = "" if below.name or file.extract_path else file.source
        each.recorded = recorded.get(str(each.path), {}).get("sha256", "")
        if source.member.kind == "link":
            each.type, each.link = "symlink", posixpath.normpath(source.member.link)
        elif source.member.kind == "folder":
            each.type, each.is_implied = "folder", below in filled
        elif file.template:
            is_users_file = not (file.is_url or file.extract_path)
            each.template = str(file.source / below) if is_users_file else each.address
        top_mode = 0o700 if file.executable or each.type == "folder" else 0o600
        each.mode = source.member.mode if below.name else top_mode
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
        yield FileTarget("symlink", name, path, index, templater, source, link=link)


def _unfollowed(path: Path) -> Path:
    return Path(os.path.normpath(path.parent.resolve() / path.name))
