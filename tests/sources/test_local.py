"""A file on this machine is read once, and a remembered digest never hides a change."""

import os
import shutil
from types import SimpleNamespace

import pytest

from dunnage.archive import frames
from dunnage.archive.content_store import ContentStore
from dunnage.archive.frame_cache import FrameCache
from dunnage.archive.reader import Archive
from dunnage.archive.tarball import pack_folder, unpack_folder
from dunnage.archive.writer import ArchiveEntry
from dunnage.errors import DunnageError
from dunnage.events import Transfer
from dunnage.sources import local
from dunnage.sources.downloads import copy_in
from tests.archive import samples

DATA = samples.noise(frames.FRAME_SIZE + 7)


@pytest.fixture
def program(tmp_path):
    (path := tmp_path / "program").write_bytes(DATA)
    return path


def bytes_read(build):
    return sum(e.done for e in build.events if isinstance(e, Transfer) and e.finished)


def overwrite_keeping_size_and_time(path):
    before = path.stat()
    with path.open("r+b") as stream:
        stream.write(b"other")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def test_one_pass_hashes_and_compresses_and_nothing_is_copied(build, program, tmp_path):
    build.fetcher.frames = FrameCache(cache := tmp_path / "frames")
    blob = local.borrow(program, build.fetcher)
    entries = {"a": ArchiveEntry(build.fetcher.content.unchecked_path(blob.digest), blob)}
    assert bytes_read(build) == len(DATA)
    assert not list(build.cache.glob("content/*/*"))

    program.unlink()
    ahead = samples.build(tmp_path / "p.tar.zst", {"a": DATA}, cache=cache, entries=entries)
    assert ahead.read_bytes() == samples.build(tmp_path / "q.tar.zst", {"a": DATA}).read_bytes()
    with Archive(ahead) as archive:
        assert archive.read("a") == DATA


@pytest.mark.parametrize("take", [local.borrow, local.keep])
def test_a_digest_is_remembered_until_the_file_changes(build, program, take):
    first = take(program, build.fetcher)
    build.again()
    assert (take(program, build.fetcher), bytes_read(build)) == (first, 0)

    overwrite_keeping_size_and_time(program)
    build.again()
    assert take(program, build.fetcher).digest == samples.sha256(program.read_bytes())


def test_a_borrowed_file_is_checked_and_copied_when_a_store_needs_it(build, program, tmp_path):
    blob, home = local.borrow(program, build.fetcher), ContentStore(tmp_path / "home")
    overwrite_keeping_size_and_time(program)
    with pytest.raises(DunnageError, match="program has changed"):
        home.adopt(build.fetcher.content, blob.digest)

    program.write_bytes(DATA)
    home.adopt(build.fetcher.content, blob.digest)
    overwrite_keeping_size_and_time(program)
    assert home.path(blob.digest).read_bytes() == DATA


def test_a_file_that_changes_while_it_is_read_is_refused(build, program):
    build.fetcher.emit = lambda event: os.truncate(program, 5)
    with pytest.raises(DunnageError, match="changed while it was being packed"):
        local.borrow(program, build.fetcher)


def test_free_space_is_checked_before_each_copy(build, program, tmp_path, monkeypatch):
    (folder := tmp_path / "folder").mkdir()
    shutil.copy(program, folder)
    other = ContentStore(tmp_path / "other")
    tar = other.path(pack_folder(folder, "a", other).digest)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=2_000_000))
    for copy in (
        lambda: local.keep(program, build.fetcher),
        lambda: copy_in(program, fetcher=build.fetcher),
        lambda: pack_folder(folder, "a", build.fetcher.content),
        lambda: unpack_folder(tar, build.cache / "content/a"),
    ):
        with pytest.raises(DunnageError, match="not enough space"):
            copy()
    assert not list(build.cache.glob("content/*/*"))
