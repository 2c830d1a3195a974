"""A split archive: `.part000` describes it, and `.part001` onward are slices of its bytes."""

from __future__ import annotations

import errno
import hashlib
import json
import os
import re
import stat
import tempfile
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import accumulate
from pathlib import Path
from typing import BinaryIO

from dunnage import disk
from dunnage.archive.catalog import some
from dunnage.archive.content_store import chunks_of
from dunnage.archive.tar import Chunk
from dunnage.errors import DunnageError

MAX_PARTS = 999
_SUFFIX = re.compile(r"\.part\d{3}$")
_LARGEST_DESCRIPTION = 1 << 20
_GATHER = "Put every part in one directory, under the name that it was given."
_COPY_AGAIN = "Copy that again. The other parts can stay as they are."


def is_part(path: Path) -> bool:
    return bool(_SUFFIX.search(path.name))


def part_of(path: Path, number: int) -> Path:
    """Return the path of one part. `path` is the archive, or any of its parts."""
    return path.with_name(f"{_SUFFIX.sub('', path.name)}.part{number:03}")


def whole_of(path: Path) -> Path:
    """Return the path of the archive of which `path` is a part."""
    return path.parent / _SUFFIX.sub("", path.name)


def as_stored(path: Path) -> Path:
    """Return `path`, or the whole archive if `path` names a part that `Parts.join` has replaced."""
    if not is_part(path) or any(p.exists() for p in (path, part_of(path, 0), part_of(path, 1))):
        return path  # beside a copy that lacks a part, the whole may be an older build
    return whole_of(path) if whole_of(path).is_file() else path


def size_on_disk(path: Path) -> int:
    return Parts(path).size if is_part(path) else path.stat().st_size


class Parts:
    """Reads a split archive as one file. No part is held open, as there may be hundreds."""

    def __init__(self, path: Path) -> None:
        self._first = part_of(path, 0)
        count = self._read_description()
        self.paths = [part_of(path, number + 1) for number in range(count)]
        if missing := [each.name for each in self.paths if not each.is_file()]:
            raise DunnageError(
                f"the split package lacks {some(missing)}",
                detail=f"{self._first} describes {count} parts.",
                remedy=_GATHER,
            )
        sizes = [each.stat().st_size for each in self.paths]
        self._starts = [0, *accumulate(sizes)]
        if self._starts[-1] != self.size:
            raise self._damaged(self._altered() or self._misfits(sizes))

    def read_at(self, size: int, offset: int) -> bytes:
        pieces, end = [], min(offset + size, self.size)
        while offset < end:
            number = bisect_right(self._starts, offset) - 1
            with self.paths[number].open("rb") as stream:
                stream.seek(offset - self._starts[number])
                pieces.append(stream.read(min(end, self._starts[number + 1]) - offset))
            if not pieces[-1]:
                raise self._damaged([self.paths[number]])
            offset += len(pieces[-1])
        return b"".join(pieces)

    def check(self) -> str:
        """Read every part, and return the SHA-256 of the whole."""
        whole, parts = _digests(self.paths)
        if whole != self._digest:
            raise self._damaged(self._altered(parts))
        return whole

    def join(self) -> None:
        """Replace the parts with the whole archive, once that is flushed and has been read back.

        Another file of its name stays, and then so do the parts.
        """
        whole = whole_of(self._first)
        if not os.path.lexists(whole):
            mode, digest = stat.S_IMODE(self.paths[0].stat().st_mode), hashlib.sha256()
            with disk.replacing(whole, mode=mode) as target:
                for path in self.paths:
                    with path.open("rb") as stream:
                        for chunk in chunks_of(stream):
                            digest.update(chunk)
                            target.write(chunk)
                if digest.hexdigest() != self._digest:
                    raise self._damaged(self._altered())
        # A link may lead to a disk that is about to be taken away.
        if whole.is_symlink() or not whole.is_file() or _digests([whole])[0] != self._digest:
            raise FileExistsError(errno.EEXIST, f"{whole.name} is another file")
        with whole.open("rb") as stream:  # one that was there already may not be flushed yet
            os.fsync(stream.fileno())
        for path in (self._first, *self.paths):
            path.unlink(missing_ok=True)

    def _read_description(self) -> int:
        if not self._first.is_file():
            raise DunnageError(f"the split package lacks {self._first.name}", remedy=_GATHER)
        with self._first.open("rb") as stream:
            text = stream.read(_LARGEST_DESCRIPTION)
        try:
            described = json.loads(text)
        except (ValueError, RecursionError):
            described = None
        match described:
            case {"Sha256Sum": str(digest), "Bytes": int(size), "Count": int(count)} if (
                0 < count <= MAX_PARTS
            ):
                self._digest, self.size = digest, size
                listed = described.get("Parts")
                self._listed = listed if isinstance(listed, list) and len(listed) == count else []
                return count
        raise self._damaged([self._first])

    def _altered(self, found: list[str] | None = None) -> list[Path]:
        if not self._listed:
            return []
        pairs = zip(self.paths, self._listed, found or _digests(self.paths)[1], strict=True)
        # If every part is as listed, it is the description that is wrong.
        return [path for path, listed, digest in pairs if listed != digest] or [self._first]

    def _misfits(self, sizes: list[int]) -> list[Path]:
        """Guess the damaged parts by size: all but the last should be equally large."""
        full = max(sizes)
        if len(sizes) == 2 and sizes[0] % 1_000_000:  # Zarf cuts at whole megabytes
            return self.paths[:1]
        short = [path for path, size in zip(self.paths[:-1], sizes, strict=False) if size != full]
        return short or self.paths[-1:]

    def _damaged(self, paths: list[Path]) -> DunnageError:
        if not paths:
            return DunnageError(
                f"one of the parts that {self._first} describes is damaged",
                detail="Zarf records one checksum for all the parts, so it does not tell which.",
                remedy="Compare each part's SHA-256 with the original's.",
            )
        return DunnageError(
            f"{some([each.name for each in paths])} {'are' if paths[1:] else 'is'} damaged",
            detail="A part was cut short or altered, or belongs to another build.",
            remedy=_COPY_AGAIN,
        )


def _digests(paths: Iterable[Path]) -> tuple[str, list[str]]:
    whole, parts = hashlib.sha256(), []
    for path in paths:
        own = hashlib.sha256()
        with path.open("rb") as stream:
            for chunk in chunks_of(stream):
                whole.update(chunk)
                own.update(chunk)
        parts.append(own.hexdigest())
    return whole.hexdigest(), parts


class PartWriter:
    """Writes an archive straight into parts, so that the whole is never on disk."""

    def __init__(self, target: Path, part_size: int, staging: Path) -> None:
        self._target, self._part_size, self._staging = target, part_size, staging
        self._open = ExitStack()
        self._stream: BinaryIO
        self.written = target
        """What to give to `deploy`, once it is finished."""
        self.restart()

    def restart(self) -> None:
        self.close()
        self._whole, self._size = hashlib.sha256(), 0
        self._digests: list[hashlib._Hash] = []

    def write(self, data: Chunk) -> None:
        rest = memoryview(data)
        while rest:
            if not (used := self._size % self._part_size):
                self._begin_part()
            piece, rest = rest[: self._part_size - used], rest[self._part_size - used :]
            self._size += self._stream.write(piece)
            self._whole.update(piece)
            self._digests[-1].update(piece)

    def close(self) -> None:
        self._open.close()

    def finish(self) -> None:
        self.close()
        count = len(self._digests)
        if count == 1:  # as in Zarf, an archive that fits is not split
            self._staged(1).replace(self._target)
            return
        for number in range(1, count + 1):
            self._staged(number).replace(part_of(self._target, number))
        described = {
            "Sha256Sum": self._whole.hexdigest(),
            "Bytes": self._size,
            "Count": count,
            "Parts": [each.hexdigest() for each in self._digests],  # Zarf skips this key
        }
        self.written = part_of(self._target, 0)
        with disk.replacing(self.written, mode=0o644) as stream:
            stream.write(json.dumps(described).encode())

    def _begin_part(self) -> None:
        self.close()
        if len(self._digests) == MAX_PARTS:
            raise DunnageError(
                f"{self._target.name} would have more than {MAX_PARTS} parts",
                remedy="Raise --max-package-size.",
            )
        self._digests.append(hashlib.sha256())
        staged = self._staged(len(self._digests))
        self._stream = self._open.enter_context(disk.replacing(staged, mode=0o644))

    def _staged(self, number: int) -> Path:
        return self._staging / str(number)


@contextmanager
def writing_parts(target: Path, part_size: int) -> Iterator[PartWriter]:
    """Write a split archive. No part appears before all are written."""
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".partial-") as staging:
        writer = PartWriter(target, part_size, Path(staging))
        try:
            yield writer
            writer.finish()
        finally:
            writer.close()


def part_size_of(megabytes: int | None) -> int:
    """Convert decimal megabytes, as in Zarf, to bytes. 0 means that nothing is split."""
    if megabytes and megabytes < 0:
        raise DunnageError("--max-package-size cannot be negative", remedy="Give it in MB.")
    return (megabytes or 0) * 1_000_000
