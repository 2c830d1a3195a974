"""The content store: files kept once under their SHA-256, and directories built from them."""

from __future__ import annotations

import hashlib
import json
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO

from dunnage import disk
from dunnage.archive import errors
from dunnage.errors import DunnageError
from dunnage.frozen import Frozen
from dunnage.system import native

_CHUNK = 1 << 20
ABANDONED_SECONDS = 24 * 3600
"""A half-written file that has not changed for so long has no writer."""
_MOST_TURNS = 32


class Blob(Frozen):
    digest: str
    """SHA-256, in hexadecimal with no prefix."""
    size: int


class ChecksumMismatch(DunnageError):
    """Content does not match its digest. Callers catch this to give a better message."""

    found: str = ""


def chunks_of(stream: IO[bytes]) -> Iterator[bytes]:
    return iter(partial(stream.read, _CHUNK), b"")


def blob_of(chunks: Iterable[bytes | memoryview]) -> Blob:
    digest, size = hashlib.sha256(), 0
    for chunk in chunks:
        digest.update(chunk)
        size += len(chunk)
    return Blob(digest=digest.hexdigest(), size=size)


def changed_since_hashed(path: Path) -> DunnageError:
    return DunnageError(
        f"{path} has changed since its checksum was taken",
        remedy="If it is in dunnage's cache, delete it. Then run the command again.",
    )


class ContentStore:
    """A directory of blobs, which many processes may share. Blobs are added atomically."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._borrowed: dict[str, Path] = {}

    def path(self, digest: str) -> Path:
        """Return a blob's path. A borrowed blob is first copied in, and checked."""
        if source := self._borrowed.get(digest):
            with errors.disk_errors(f"copy {source} into {self.root}"), source.open("rb") as stream:
                errors.check_space(self.root, source.stat().st_size, f"copy {source}")
                try:
                    self.add(chunks_of(stream), expected=digest)
                except ChecksumMismatch as error:
                    raise changed_since_hashed(source) from error
        return self._place(digest)

    def borrow(self, blob: Blob, source: Path) -> None:
        """Treat a file elsewhere as a blob, and copy it in only if `path` is called for it."""
        if not self._holds(blob.digest, blob.size):
            self._borrowed[blob.digest] = source

    def unchecked_path(self, digest: str) -> Path:
        """Return where a blob is now, for a reader that hashes what it reads."""
        return self._borrowed.get(digest) or self._place(digest)

    def _place(self, digest: str) -> Path:
        if len(digest) != 64 or digest.strip("0123456789abcdef"):
            raise DunnageError(f"{digest!r} is not a SHA-256 digest")
        return self.root / "sha256" / digest

    def has(self, digest: str) -> bool:
        return digest in self._borrowed or self._place(digest).is_file()

    def add(self, chunks: Iterable[bytes | memoryview], *, expected: str | None = None) -> Blob:
        folder = disk.private_folder(self.root / "sha256")
        descriptor, name = tempfile.mkstemp(dir=folder, prefix=".partial-")
        digest, size = hashlib.sha256(), 0
        try:
            with os.fdopen(descriptor, "wb") as stream, ThreadPoolExecutor(1) as hasher:
                for chunk in chunks:
                    if size < _CHUNK:  # a small blob is not worth a thread
                        digest.update(chunk)
                        size += stream.write(chunk)
                    else:
                        hashing = hasher.submit(digest.update, chunk)
                        size += stream.write(chunk)
                        hashing.result()
                # Any blob may be a program, and a hard link cannot have a mode of its own.
                native.set_mode(descriptor, 0o500)
            found = digest.hexdigest()
            if expected not in (None, found):
                error = ChecksumMismatch(f"expected SHA-256 {expected}, found {found}")
                error.found = found
                raise error
            self._publish(Path(name), Blob(digest=found, size=size))
            self._borrowed.pop(found, None)
        finally:
            Path(name).unlink(missing_ok=True)
        return Blob(digest=found, size=size)

    def _publish(self, file: Path, blob: Blob) -> None:
        """Move a blob into place. An existing copy stays, because others link to it."""
        try:
            os.link(file, self._place(blob.digest))
        except OSError:
            if not self._holds(blob.digest, blob.size):
                file.replace(self._place(blob.digest))

    @contextmanager
    def in_turn(self, sizes: Mapping[str, int]) -> Iterator[None]:
        """Wait for others who are adding the same large blobs, so that each is written once.

        The keys are any names that they agree on. This saves work and space, and guards nothing.
        """
        large = sorted((name for name in sizes if sizes[name] >= _CHUNK), key=sizes.__getitem__)
        with ExitStack() as stack:
            for name in sorted(large[-_MOST_TURNS:]):  # in one order, or two could wait for ever
                stack.enter_context(self._turn(name))
            yield

    @contextmanager
    def _turn(self, name: str) -> Iterator[None]:
        with ExitStack() as stack:
            with suppress(OSError):
                turn = disk.private_folder(self.root / "turns") / name
                stack.enter_context(disk.locked(turn))
                stack.callback(_discard, turn)  # whoever comes later finds the work done
            yield

    def _holds(self, digest: str, size: int) -> bool:
        path = self._place(digest)
        return path.is_file() and path.stat().st_size == size

    def add_file(self, path: Path) -> Blob:
        with path.open("rb") as stream:
            return self.add(chunks_of(stream))

    def add_bytes(self, data: bytes) -> Blob:
        return self.add([data])

    def move_in(self, file: Path) -> None:
        """Turn a file on the same disk, which nothing else writes to, into a blob."""
        with file.open("rb") as stream:
            blob = blob_of(chunks_of(stream))
        file.replace(disk.private_folder(self.root / "sha256") / blob.digest)

    def adopt(self, other: ContentStore, digest: str) -> None:
        """Take a blob from another store, sharing its disk space where that is possible."""
        if self.has(digest):
            return
        source = other.path(digest)
        disk.private_folder(self.path(digest).parent)
        try:
            os.link(source, self.path(digest))
        except FileExistsError:
            return  # the two have one root, or another process came first
        except OSError:
            errors.check_space(self.root, source.stat().st_size, f"copy {source}")
            with source.open("rb") as stream:
                self.add(chunks_of(stream), expected=digest)

    def folder(self, files: Mapping[str, Blob], links: Mapping[str, str] | None = None) -> Path:
        """Return a directory of `files` and `links`, built once. It must not be written to."""
        links = links or {}
        listing = {name: blob.digest for name, blob in files.items()}
        key = hashlib.sha256(json.dumps([listing, dict(links)], sort_keys=True).encode())

        def fill(building: Path) -> None:
            for name, digest in listing.items():
                path = _place_in(building, name)
                try:
                    os.link(self.path(digest), path)
                except OSError:
                    shutil.copy(self.path(digest), path)
            for name, destination in links.items():
                _place_in(building, name).symlink_to(destination)
            for name in links:  # only now, since one link may turn another outward
                if not Path(os.path.realpath(building / name)).is_relative_to(building.resolve()):
                    raise errors.outside(name)

        return self._made_once(key.hexdigest()[:24], listing.values(), fill)

    def derived(self, blob: Blob, fill: Callable[[Path], None]) -> Path:
        """Return the directory that `fill` builds from a blob. It is deleted with the blob."""
        return self._made_once(f"of-{blob.digest[:24]}", [blob.digest], fill)

    def _made_once(self, key: str, digests: Iterable[str], fill: Callable[[Path], None]) -> Path:
        target = self.root / "folders" / key
        if target.is_dir():
            return target
        disk.private_folder(target.parent)
        # A second builder's hard links would make the files look changed, and be hashed again.
        with self._turn(key):
            if not target.is_dir():
                with disk.building_folder(target) as building:
                    fill(building)
                    (building / _LISTING).unlink(missing_ok=True)  # it may be the package's link
                    (building / _LISTING).write_text("\n".join(digests))
        return target

    def pin(self, owner: str, digests: Iterable[str], *, replace: bool = False) -> None:
        """Protect blobs from `collect`. Pin before adding, or a collection may come between."""
        path = disk.private_folder(self.root / "pins") / owner
        with disk.locked(self.root / "lock"):
            before = set(path.read_text().split()) if path.exists() else set()
            after = set(digests) | (set() if replace else before)
            if not after:
                path.unlink(missing_ok=True)
            elif after != before:
                disk.write_private(path, "\n".join(sorted(after)).encode())

    def collect(self, only: Collection[str] | None = None) -> int:
        """Delete what nobody has pinned, or `only` these of it. Return the bytes freed."""
        freed = 0
        with disk.locked(disk.private_folder(self.root) / "lock"):
            pins = self.root.glob("pins/[!.]*")
            pinned = {digest for path in pins for digest in path.read_text().split()}

            def goes(digest: str) -> bool:
                return digest not in pinned and (only is None or digest in only)

            for listing in list(self.root.glob(f"folders/[!.]*/{_LISTING}")):
                if any(map(goes, listing.read_text().split())):
                    # Renamed first, so that a half-deleted directory is never used.
                    doomed = listing.parent.with_name(f".partial-{listing.parent.name}")
                    disk.remove_tree(doomed)
                    disk.remove_tree(listing.parent.rename(doomed))
            for blob in list(self.root.glob("sha256/[!.]*")):
                if goes(blob.name):
                    freed += blob.stat().st_size
                    blob.unlink()
            for left in list(self.root.glob("*/.partial*")):  # by a run that was killed
                with suppress(FileNotFoundError):
                    if left.stat().st_mtime < time.time() - ABANDONED_SECONDS:
                        disk.remove_tree(left)
        return freed


_LISTING = ".blobs"


def _discard(path: Path) -> None:
    with suppress(OSError):
        path.unlink()


def _place_in(folder: Path, name: str) -> Path:
    relative = PurePosixPath(name)
    path = folder / relative
    inside = Path(os.path.realpath(path.parent)).is_relative_to(folder.resolve())
    if relative.is_absolute() or ".." in relative.parts or not inside:
        raise errors.outside(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    return path
