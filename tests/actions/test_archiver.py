import io
import tarfile

import pytest

from dunnage.actions.archiver import compress, decompress, decompress_inner_tars
from dunnage.errors import DunnageError
from tests.bed.cli import write


@pytest.mark.parametrize("suffix", ["zip", "tar", "tgz", "tar.bz2", "tar.xz", "tar.zst"])
def test_a_round_trip_keeps_modes_and_links(tmp_path, suffix):
    source = write(tmp_path / "tree", {"bin/run": "#!/bin/sh\n", "ünï code.txt": "text"})
    (source / "link").symlink_to("bin/run")
    (source / "empty").mkdir()
    compress([source], tmp_path / f"a.{suffix}")
    for _ in range(2):  # a redeploy unpacks over what is there
        decompress(tmp_path / f"a.{suffix}", tmp_path / "out")
    out = tmp_path / "out" / "tree"
    assert (out / "ünï code.txt").read_text() == "text"
    assert (out / "bin/run").stat().st_mode & 0o777 == 0o755
    assert str((out / "link").readlink()) == "bin/run"
    assert (out / "empty").is_dir()


def test_inner_tars_and_single_entries(tmp_path):
    compress([write(tmp_path / "part", {"a": "1", "b": "2"})], tmp_path / "part.tar")
    compress([tmp_path / "part.tar"], tmp_path / "outer.zip")
    decompress(tmp_path / "outer.zip", tmp_path / "all")
    decompress_inner_tars(tmp_path / "all")
    assert sorted(path.name for path in (tmp_path / "all").rglob("*")) == ["a", "b", "part"]
    decompress(tmp_path / "part.tar", tmp_path / "one", only="./part/b")
    assert [path.name for path in (tmp_path / "one/part").iterdir()] == ["b"]
    with pytest.raises(DunnageError, match="holds no 'part/c'"):
        decompress(tmp_path / "part.tar", tmp_path / "one", only="part/c")
    with pytest.raises(DunnageError, match="not a complete zip or tar file"):
        decompress(tmp_path / "part/a", tmp_path / "one")


@pytest.mark.parametrize(
    ("name", "kind", "link"),
    [
        ("../outside", tarfile.REGTYPE, ""),
        ("{tmp}/outside", tarfile.REGTYPE, ""),
        ("door/outside", tarfile.REGTYPE, ""),
        ("link", tarfile.SYMTYPE, "../outside"),
        ("link", tarfile.LNKTYPE, "../bad.tar"),
        ("pipe", tarfile.FIFOTYPE, ""),
    ],
)
def test_nothing_is_written_outside(tmp_path, name, kind, link):
    entry = tarfile.TarInfo(name.format(tmp=tmp_path))
    entry.type, entry.linkname = kind, link
    with tarfile.open(tmp_path / "bad.tar", "w") as tar:
        tar.addfile(entry, io.BytesIO())
    (tmp_path / "out").mkdir()
    (tmp_path / "out/door").symlink_to(tmp_path)
    with pytest.raises(DunnageError, match="The entry"):
        decompress(tmp_path / "bad.tar", tmp_path / "out")
    assert not (tmp_path / "outside").exists()
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["door"]
