import errno
import io
import os
import shutil
import subprocess
import tarfile
import tempfile
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from dunnage import disk
from dunnage.archive import frame_cache, frames, writer
from dunnage.archive.reader import Archive
from dunnage.errors import DunnageError
from dunnage.events import ignore
from tests.archive.samples import (
    LARGE,
    SAMPLER,
    SIGNED,
    SMALL,
    build,
    checksums_of,
    entries_of,
    members_of,
    noise,
    sha256,
)


@pytest.mark.parametrize("name", ["p.tar.zst", "p.tar"])
def test_another_reader_finds_sorted_entries_with_no_times_or_owners(tmp_path, name):
    files = {**LARGE, "long/" + "é" * 120: b"needs an extended header"}
    path = build(tmp_path / name, files)
    data = path.read_bytes() if name == "p.tar" else frames.zstd.decompress(path.read_bytes())
    with tarfile.open(fileobj=io.BytesIO(data), mode="r:") as archive:
        found = [(info.name, archive.extractfile(info).read()) for info in archive]
        assert {(i.mtime, i.uid, i.gid, i.uname, i.gname) for i in archive} == {(0, 0, 0, "", "")}
    assert found == sorted(members_of(files))
    assert path.stat().st_mode & 0o777 == 0o644


def test_plain_tar_reads_it(tmp_path, programs, monkeypatch):
    monkeypatch.setenv("PATH", str(programs.bin), prepend=os.pathsep)
    path = build(tmp_path / "p.tar.zst", LARGE)
    command = ["tar", "--zstd", "-xOf", path, "blobs/engine"]
    assert subprocess.run(command, check=True, capture_output=True).stdout == LARGE["blobs/engine"]


@pytest.mark.parametrize("path", [SAMPLER, SIGNED])
def test_checksums_are_byte_for_byte_those_of_zarf(path):
    with tarfile.open(fileobj=io.BytesIO(frames.zstd.decompress(path.read_bytes()))) as archive:
        files = {info.name: archive.extractfile(info).read() for info in archive if info.isfile()}
    assert checksums_of(files) == files["checksums.txt"]


def test_bytes_do_not_depend_on_cores_order_or_cache(tmp_path, monkeypatch):
    expected = build(tmp_path / "p.tar.zst", LARGE).read_bytes()
    for cores in (1, 64):
        monkeypatch.setattr(frames, "_cores", lambda cores=cores: cores)
        again = build(tmp_path / "q.tar.zst", dict(reversed(LARGE.items())), cache=tmp_path / "c")
        assert again.read_bytes() == expected


def test_a_rebuild_copies_cached_frames_under_any_name(tmp_path):
    build(tmp_path / "p.tar.zst", LARGE, cache=tmp_path / "c")
    files = {"a": b"new", "renamed": LARGE["blobs/engine"]}
    entries = entries_of(files, tmp_path)
    entries["renamed"].path.unlink()
    path = build(tmp_path / "q.tar.zst", files, cache=tmp_path / "c", entries=entries)
    with Archive(path) as archive:
        assert archive.read("renamed") == LARGE["blobs/engine"]


@pytest.mark.parametrize(
    "spoil",
    [
        lambda own, other: b"",
        lambda own, other: own[:-1],
        lambda own, other: own[:-9] + bytes([own[-9] ^ 1]) + own[-8:],
        lambda own, other: b"\xff" * 4 + own[4:],
        lambda own, other: other,
    ],
    ids=["empty", "short", "flipped bit", "huge length", "another entry's"],
)
def test_a_damaged_cache_is_repaired_and_changes_nothing(tmp_path, spoil):
    expected = build(tmp_path / "p.tar.zst", LARGE, cache=tmp_path / "c").read_bytes()
    kept = {path: path.read_bytes() for path in tmp_path.glob("c/*/*")}
    one, other = kept
    one.write_bytes(spoil(kept[one], kept[other]))
    assert build(tmp_path / "q.tar.zst", LARGE, cache=tmp_path / "c").read_bytes() == expected
    assert {path: path.read_bytes() for path in tmp_path.glob("c/*/*")} == kept


def test_a_cache_that_cannot_be_made_is_done_without(tmp_path):
    (tmp_path / "c").write_text("a file")
    with_cache = build(tmp_path / "p.tar.zst", LARGE, cache=tmp_path / "c")
    assert with_cache.read_bytes() == build(tmp_path / "q.tar.zst", LARGE).read_bytes()


def test_the_cache_drops_what_was_used_longest_ago(tmp_path, monkeypatch):
    monkeypatch.setattr(frame_cache, "LIMIT", 2_500_000)
    files = {name: noise(frames.LARGE_ENTRY, seed=name) for name in "abc"}
    for age, name in enumerate("abac"):
        build(tmp_path / "p.tar.zst", {name: files[name]}, cache=tmp_path / "c")
        (used,) = tmp_path.glob(f"c/*/{sha256(files[name])}")
        assert used.stat().st_mtime > age
        os.utime(used, (age, age))
    assert {path.name for path in tmp_path.glob("c/*/*")} == {sha256(files[n]) for n in "ac"}


def test_free_space_is_checked_before_writing(tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=2_000_000))
    zeros, cache = {"a": bytes(9_000_000)}, tmp_path / "c"
    for name, files in (("p.tar", zeros), ("p.tar.zst", LARGE)):
        events = []
        with pytest.raises(DunnageError, match=f"not enough space to write .*{name}"):
            build(tmp_path / name, files, emit=events.append)
        assert not events
    assert build(tmp_path / "p.tar.zst", zeros, cache=cache).exists()
    assert not list(cache.glob("*/*"))


def fill_disk(monkeypatch, is_full):
    replacing = disk.replacing

    class Full:
        def write(self, data):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

        writelines = write

    @contextmanager
    def replacing_on_full_disk(path, **options):
        with replacing(path, **options) as stream:
            yield Full() if is_full(path) else stream

    monkeypatch.setattr(disk, "replacing", replacing_on_full_disk)


def test_a_full_cache_keeps_nothing_and_fails_nothing(tmp_path, monkeypatch):
    def on_full_disk(dir, prefix):
        descriptor, name = tempfile.mkstemp(dir=dir, prefix=prefix)
        os.close(descriptor)
        return os.open("/dev/full", os.O_WRONLY), name

    monkeypatch.setattr(frame_cache, "tempfile", SimpleNamespace(mkstemp=on_full_disk))
    with Archive(build(tmp_path / "p.tar.zst", LARGE, cache=tmp_path / "c")) as archive:
        archive.verify(ignore)
    assert not list(tmp_path.glob("c/*/*"))


@pytest.mark.parametrize("name", ["p.tar.zst", "p.tar"])
def test_a_full_disk_leaves_the_old_file(tmp_path, monkeypatch, name):
    (tmp_path / name).write_text("old")
    fill_disk(monkeypatch, lambda path: True)
    with pytest.raises(DunnageError, match=f"{name}: the disk is full"):
        build(tmp_path / name, LARGE)
    assert (tmp_path / name).read_text() == "old"
    assert not list(tmp_path.glob(".partial*"))


@pytest.mark.parametrize("name", ["blobs/engine", "components/a.tar"])
@pytest.mark.parametrize("change", [lambda d: d[::-1], lambda d: d[:-1], lambda d: d + b"x"])
def test_a_source_that_differs_from_its_digest_is_not_packed_or_cached(tmp_path, name, change):
    entries = entries_of(LARGE, tmp_path)
    entries[name].path.unlink()
    entries[name].path.write_bytes(change(LARGE[name]))
    with pytest.raises(DunnageError, match="has changed"):
        build(tmp_path / "p.tar.zst", LARGE, cache=tmp_path / "c", entries=entries)
    assert not (tmp_path / "p.tar.zst").exists()
    assert not list(tmp_path.glob(f"c/*/{entries[name].blob.digest}"))


@pytest.mark.parametrize("name", ["zarf.yaml", "a b", "../a", "/a", "a\nb", "a:b", "a" * 513])
def test_names_that_could_not_be_read_back_are_refused(tmp_path, name):
    with pytest.raises(DunnageError, match="cannot pack"):
        build(tmp_path / "p.tar.zst", {name: b""})


def test_too_many_entries_are_refused_at_the_source(tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "MAX_ENTRIES", 4)
    with pytest.raises(DunnageError, match="at most 4 entries"):
        build(tmp_path / "p.tar.zst", SMALL)


@pytest.mark.parametrize("name", ["p.tar.zst", "p.tar"])
def test_progress_climbs_to_its_total(tmp_path, name):
    events = []
    build(tmp_path / name, LARGE, emit=events.append)
    assert [event.done for event in events] == sorted(event.done for event in events)
    assert [event.finished for event in events] == [False] * (len(events) - 1) + [True]
    assert 0 < events[1].done < events[-1].done == events[-1].total
