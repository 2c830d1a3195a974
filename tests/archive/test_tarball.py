import os
import tarfile

import pytest

from dunnage.archive.content_store import ContentStore
from dunnage.archive.reader import Archive
from dunnage.archive.tarball import pack_folder, unpack_folder
from dunnage.errors import DunnageError
from tests.archive.samples import SAMPLER, ZARF, link, noise, tar_of


@pytest.fixture
def store(tmp_path):
    return ContentStore(tmp_path / "store")


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "source"
    (folder / "modules" / "empty").mkdir(parents=True)
    (folder / "main.tf").write_text("# root\n")
    (folder / f"café #1: {'long' * 40}").write_bytes(noise(3_000_001))
    (folder / "run.sh").write_text("#!/bin/sh\n")
    (folder / "run.sh").chmod(0o700)
    (folder / "modules" / "up").symlink_to("../main.tf")
    (folder / "all").symlink_to("modules")
    (folder / "dangling").symlink_to("far/" * 40 + "away")
    return folder


def listing(folder):
    def describe(path):
        if path.is_symlink():
            return path.readlink()
        return path.is_dir() or (path.read_bytes(), bool(path.stat().st_mode & 0o100))

    return {path.relative_to(folder): describe(path) for path in folder.rglob("*")}


def test_a_folder_comes_back_as_it_was_even_over_an_older_copy(folder, store, tmp_path):
    packed = store.path(pack_folder(folder, "net", store).digest)
    for _ in range(2):
        unpack_folder(packed, tmp_path / "out")
        assert listing(tmp_path / "out") == listing(folder)
    with tarfile.open(packed) as archive:
        assert archive.getnames()[:2] == ["net", "net/all"]
        assert archive.extractfile("net/main.tf").read() == b"# root\n"


def test_times_and_umask_do_not_change_the_digest(folder, store):
    before = pack_folder(folder, "net", store)
    os.utime(folder / "main.tf", (1, 1))
    (folder / "main.tf").chmod(0o600)
    (folder / "modules").chmod(0o700)
    assert pack_folder(folder, "net", store) == before


def test_an_empty_folder_has_no_tar(tmp_path, store):
    (tmp_path / "empty").mkdir()
    assert pack_folder(tmp_path / "empty", "net", store) is None


@pytest.mark.parametrize("target", ["/absent", "../beside", "all/../main.tf"])
def test_a_link_that_would_not_unpack_is_not_packed(folder, store, target):
    (folder / "bad").symlink_to(target)
    with pytest.raises(DunnageError, match="bad: its link"):
        pack_folder(folder, "net", store)


def test_a_pipe_is_not_packed(folder, store):
    os.mkfifo(folder / "pipe")
    with pytest.raises(DunnageError, match="a pipe"):
        pack_folder(folder, "net", store)


def test_a_component_built_by_zarf(store, tmp_path):
    with Archive(SAMPLER) as archive:
        blob = store.add_bytes(archive.read("components/local-files.tar"))
    unpack_folder(store.path(blob.digest), tmp_path / "out")
    (tool,) = tmp_path.glob("out/files/*/tool.sh")
    assert tool.read_bytes() == (ZARF / "sampler" / "files" / "tool.sh").read_bytes()
    assert tool.stat().st_mode & 0o777 == 0o700


def test_long_names_in_the_gnu_format(tmp_path):
    name = "n" * 150
    members = [(f"c/{name}", b"x"), link("c/short", name)]
    (tmp_path / "c.tar").write_bytes(tar_of(members, tarfile.GNU_FORMAT))
    unpack_folder(tmp_path / "c.tar", tmp_path / "out")
    assert (tmp_path / "out" / "short").read_bytes() == b"x"


HOSTILE = {
    "parent": lambda outside: [("c/../outside/kept", b"x")],
    "absolute": lambda outside: [(f"{outside}/kept", b"x")],
    "second root": lambda outside: [("c/a", b""), ("d/a", b"")],
    "no root": lambda outside: [("a", b"")],
    "absolute link": lambda outside: [link("c/a", str(outside))],
    "climbing link": lambda outside: [link("c/d/a", "../../outside")],
    "chained links": lambda outside: [link("c/a", "."), link("c/b", "a/../outside")],
    "link inside a link": lambda outside: [link("c/a", "."), link("c/a/b", "../outside")],
    "hard link": lambda outside: [link("c/a", "../outside/kept", tarfile.LNKTYPE)],
    "pipe": lambda outside: [link("c/a", "", tarfile.FIFOTYPE)],
    "deep": lambda outside: [("c/" + "d/" * 300 + "a", b"")],
}


@pytest.mark.parametrize("case", HOSTILE)
def test_nothing_reaches_outside_the_target(tmp_path, case):
    outside, target = tmp_path / "outside", tmp_path / "out"
    outside.mkdir()
    (outside / "kept").write_text("kept")
    (tmp_path / "c.tar").write_bytes(tar_of(HOSTILE[case](outside)))
    with pytest.raises(DunnageError, match=r"c\.tar is (not safe|over a limit)"):
        unpack_folder(tmp_path / "c.tar", target)
    assert [path.read_text() for path in outside.iterdir()] == ["kept"]
    assert all(path.resolve().is_relative_to(target.resolve()) for path in target.rglob("*"))


def test_links_already_in_the_target_are_not_followed(tmp_path):
    outside, target = tmp_path / "outside", tmp_path / "out"
    outside.mkdir()
    target.mkdir()
    (target / "file").symlink_to(outside / "file")
    (target / "folder").symlink_to(outside)
    (tmp_path / "c.tar").write_bytes(tar_of([("c/file", b"new"), ("c/folder/file", b"new")]))
    with pytest.raises(DunnageError, match="where there is a link"):
        unpack_folder(tmp_path / "c.tar", target)
    assert (target / "file").read_bytes() == b"new"
    assert not list(outside.iterdir())


def test_special_mode_bits_are_dropped(tmp_path):
    info = tarfile.TarInfo("c/program")
    info.mode = 0o6777
    (tmp_path / "c.tar").write_bytes(tar_of([info]))
    unpack_folder(tmp_path / "c.tar", tmp_path / "out")
    assert (tmp_path / "out" / "program").stat().st_mode & 0o7777 == 0o755


def test_a_truncated_tar(tmp_path):
    (tmp_path / "c.tar").write_bytes(tar_of([("c/a", noise(5000))])[:3000])
    with pytest.raises(DunnageError, match="is truncated"):
        unpack_folder(tmp_path / "c.tar", tmp_path / "out")
