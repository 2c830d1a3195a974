"""File system helpers: atomic writes, private permissions, locks and reading text."""

from __future__ import annotations

import codecs
import os
import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from dunnage import limits
from dunnage.errors import DunnageError, Location
from dunnage.system import native

# Any string in the user's code may be tried as a path. Unlike `Path`'s methods, these five do not
# raise for one that is too long, unreadable or a loop of links.
exists = os.path.exists
is_file = os.path.isfile
is_dir = os.path.isdir


def real(path: Path) -> Path:
    return Path(os.path.realpath(path))


def real_parent(path: Path) -> Path:
    """Return `path` with links to directories resolved. A link to a file keeps its own name."""
    return real(path) if is_dir(path) else real(path.parent) / path.name


def private_folder(path: Path) -> Path:
    """Create `path` and its missing parents, each accessible only to its owner."""
    if not path.is_dir():
        private_folder(path.parent)
        path.mkdir(mode=0o700, exist_ok=True)
    return path


@contextmanager
def replacing(path: Path, *, mode: int = 0o600, durable: bool = True) -> Iterator[BinaryIO]:
    """Write a file that appears at `path` whole, or not at all."""
    descriptor, name = tempfile.mkstemp(dir=path.parent, prefix=".partial-")
    partial = Path(name)
    try:
        with os.fdopen(descriptor, "wb") as stream:
            yield stream
            stream.flush()
            native.set_mode(descriptor, mode)
            if durable:
                os.fsync(descriptor)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    if durable:
        native.sync_folder(path.parent)


@contextmanager
def building_folder(target: Path) -> Iterator[Path]:
    """Build a directory that appears at `target` atomically, unless another process is first."""
    building = Path(tempfile.mkdtemp(dir=target.parent, prefix=".partial-"))
    try:
        yield building
        building.rename(target)
    except OSError:
        if not target.is_dir():
            raise
    finally:
        remove_tree(building)


def write_private(path: Path, data: bytes, *, durable: bool = True) -> None:
    private_folder(path.parent)
    with replacing(path, durable=durable) as stream:
        stream.write(data)


@contextmanager
def locked(path: Path, *, shared: bool = False) -> Iterator[None]:
    """Take a file lock, which the kernel releases if its holder dies."""
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        native.lock(descriptor, shared=shared)
        yield
    finally:
        os.close(descriptor)


def remove_tree(path: Path) -> None:
    """Delete a file or directory if it is there, read-only parts included."""
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    path.chmod(stat.S_IRWXU)
    for parent, folders, _ in os.walk(path):
        for folder in (Path(parent, name) for name in folders):
            if not folder.is_symlink():
                folder.chmod(stat.S_IRWXU)
    shutil.rmtree(path)


def read_text(path: Path, *, shown_as: str | None = None, most: int = limits.MAX_TEXT) -> str:
    """Read a text file in UTF-8, or in UTF-16 with a byte order mark, as Windows writes it."""
    name = shown_as or str(path)
    try:
        data = limits.read_file(path, most, name)
    except OSError as error:
        raise DunnageError(
            f"cannot read {name}: {error.strerror}", remedy="Check the path and its permissions."
        ) from error
    try:
        text = decode(data, errors="strict")
    except UnicodeDecodeError as error:
        raise _not_text(name, data.count(b"\n", 0, error.start)) from error
    if "\0" in text:  # UTF-16 without its mark, or UTF-32
        raise _not_text(name, text.count("\n", 0, text.index("\0")))
    return text


def decode(data: bytes, *, errors: str = "replace") -> str:
    """Decode as `read_text` does, for a file whose errors another program reports."""
    utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return data.decode("utf-16" if utf16 else "utf-8-sig", errors)


def _not_text(name: str, lines_above: int) -> DunnageError:
    place = Location(name, lines_above + 1)
    return DunnageError("the file is not UTF-8 text", remedy="Save it as UTF-8.", location=place)
