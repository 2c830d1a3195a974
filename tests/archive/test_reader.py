import random
import shutil
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from dunnage.archive import frames
from dunnage.archive.content_store import ContentStore
from dunnage.archive.reader import Archive
from dunnage.errors import DunnageError
from dunnage.events import ignore
from tests.archive.samples import (
    LARGE,
    SAMPLER,
    SIGNED,
    SMALL,
    build,
    members_of,
    noise,
    one_stream,
    sha256,
    tar_of,
)

FORMS = {
    "indexed": lambda folder, files: build(folder / "p.tar.zst", files),
    "plain": lambda folder, files: build(folder / "p.tar", files),
    "one stream": lambda folder, files: one_stream(folder / "p.tar.zst", members_of(files)),
}


@pytest.fixture(params=FORMS)
def make(request, tmp_path):
    return lambda files: FORMS[request.param](tmp_path, files)


@pytest.fixture
def store(tmp_path):
    return ContentStore(tmp_path / "store")


def calls_to(monkeypatch, name):
    calls, real = [], getattr(frames, name)
    monkeypatch.setattr(frames, name, lambda *args: calls.append(args) or real(*args))
    return calls


@pytest.mark.parametrize("files", [LARGE, {}], ids=["large", "no entries"])
def test_everything_comes_back_whatever_the_file_is_called(make, store, tmp_path, files):
    with Archive(make(files).rename(tmp_path / "renamed #1.bin")) as archive:
        assert archive.definition == dict(members_of(files))["zarf.yaml"]
        assert archive.checksums == {name: sha256(data) for name, data in files.items()}
        archive.verify(ignore)
        archive.unpack(files, store, ignore)
        for name, data in files.items():
            assert (archive.size(name), archive.read(name)) == (len(data), data)
            assert store.path(sha256(data)).read_bytes() == data


@pytest.mark.parametrize("seed", range(4))
def test_any_choice_of_entries_unpacks_at_sizes_around_every_boundary(make, store, seed):
    chance = random.Random(seed)
    edges = [1, 512, 1 << 19, 1 << 20, frames.FRAME_SIZE]
    sizes = [chance.choice(edges) + chance.randint(-1, 1) for _ in range(10)]
    files = {f"f{n}": bytes([n]) * size for n, size in enumerate(sizes)}
    chosen = chance.sample(sorted(files), 5)
    with Archive(make(files)) as archive:
        archive.unpack(chosen, store, ignore)
    found = {path.read_bytes() for path in store.root.glob("sha256/*")}
    assert found == {files[name] for name in chosen}


@pytest.mark.parametrize("path", [SAMPLER, SIGNED])
def test_archives_built_by_zarf(path, store):
    with Archive(path) as archive:
        archive.verify(ignore)
        archive.unpack(archive.checksums, store, ignore)
        assert archive.definition.count(b"ZarfPackageConfig") == 1
        assert [store.has(digest) for digest in archive.checksums.values()].count(True) >= 2
        assert (b"sigstore" in (archive.provenance("zarf.bundle.sig") or b"")) == (path == SIGNED)


def test_an_archive_repacked_with_a_leading_dot(tmp_path):
    path = tmp_path / "p.tar"
    path.write_bytes(tar_of([(f"./{name}", data) for name, data in members_of(SMALL)]))
    with Archive(path) as archive:
        assert archive.read("components/a.tar") == b"first"


def test_a_signature_is_carried_without_a_checksum(make):
    with Archive(make({**SMALL, "zarf.bundle.sig": b"signed"})) as archive:
        archive.verify(ignore)
        assert archive.provenance("zarf.bundle.sig") == b"signed"
        assert archive.provenance("zarf.yaml.sig") is None
        assert archive.provenance("components/a.tar") is None
        assert archive.checksums.keys() == SMALL.keys()


def test_an_index_spares_the_frames_that_are_not_wanted(tmp_path, store, monkeypatch):
    path = build(tmp_path / "p.tar.zst", LARGE)
    passes, expanded = calls_to(monkeypatch, "expand_stream"), calls_to(monkeypatch, "expand")
    with Archive(path) as archive:
        archive.size("blobs/engine")
        archive.unpack(SMALL, store, ignore)
        assert sum(size for _, size in expanded) < 20_000
        archive.unpack(LARGE, store, ignore)
        archive.verify(ignore)
    assert not passes


def test_a_stream_takes_one_pass_to_open_and_one_for_all_large_entries(
    tmp_path, store, monkeypatch
):
    files = {**LARGE, "second": noise(5 << 20, seed=1)}
    path = one_stream(tmp_path / "p.tar.zst", members_of(files))
    passes, real = [], frames.expand_stream

    def counted(descriptor):
        passes.append(descriptor)
        yield from real(descriptor)

    monkeypatch.setattr(frames, "expand_stream", counted)
    with Archive(path) as archive:
        archive.read("dunnage/manifest.json")
        archive.unpack(SMALL, store, ignore)
        assert len(passes) == 1
        archive.unpack(files, store, ignore)
        assert len(passes) == 2


def test_only_what_the_store_lacks_is_unpacked_and_only_once(make, store):
    store.add_bytes(LARGE["blobs/engine"])
    files, events = {**LARGE, "twin": LARGE["blobs/tool"]}, []
    with Archive(make(files)) as archive:
        archive.unpack(["blobs/engine", "blobs/tool", "twin"], store, events.append)
        assert events[-1].finished
        assert events[-1].done == events[-1].total == len(LARGE["blobs/tool"])
        events.clear()
        archive.unpack(["blobs/tool"], store, events.append)
    assert not events


def test_free_space_is_checked_first(make, store, monkeypatch):
    path = make(LARGE)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=2_000_000))
    with Archive(path) as archive, pytest.raises(DunnageError, match=r"needs 9\.6 MB"):
        archive.unpack(LARGE, store, ignore)
    assert not list(store.root.glob("sha256/*"))


def test_threads_may_share_an_archive(make):
    with Archive(make(LARGE)) as archive, ThreadPoolExecutor(4) as pool:
        assert list(pool.map(archive.read, [*LARGE] * 2)) == [*LARGE.values()] * 2


def test_a_name_that_is_not_there(make, store):
    with Archive(make(SMALL)) as archive:
        for use in (archive.read, archive.size, lambda n: archive.unpack([n], store, ignore)):
            with pytest.raises(DunnageError, match="has no entry 'absent'"):
                use("absent")
