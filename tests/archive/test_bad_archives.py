import random
import tarfile

import pytest

from dunnage.archive import catalog, frames, index, tar
from dunnage.archive.content_store import ContentStore
from dunnage.archive.reader import Archive
from dunnage.errors import DunnageError
from dunnage.events import ignore
from tests.archive.samples import (
    LARGE,
    SAMPLER,
    SMALL,
    build,
    definition_for,
    index_of,
    link,
    members_of,
    one_stream,
    sha256,
    tar_of,
)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "p.tar.zst"


def refusal(path, use=lambda archive: None):
    """The one message, which has to name the file, the cause and a next step."""
    with pytest.raises(DunnageError) as caught, Archive(path) as archive:
        use(archive)
    (problem,) = caught.value.problems
    assert str(path) in problem.summary
    assert problem.remedy
    assert "\x1b" not in str(problem)
    return str(problem)


def read_back(path, names):
    store = ContentStore(path.parent / "store")
    with Archive(path) as archive:
        archive.unpack(names, store, ignore)
        archive.verify(ignore)
        assert all(archive.size(name) == len(archive.read(name)) for name in names)
        return {name: archive.read(name) for name in names}


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "is empty"),
        (b"<html>404</html>", "is not a package"),
        (frames.compress(b"text " * 200), "is not a package"),
        (tar_of([("readme", b"")]), "has no zarf.yaml"),
        (b'{"Sha256Sum":"00","Bytes":9,"Count":2}', "split package"),
    ],
    ids=["empty", "html", "compressed text", "another tar", "split"],
)
def test_files_that_are_not_packages(path, data, message):
    path.write_bytes(data)
    assert message in refusal(path)


def test_a_missing_file_and_a_folder(path):
    assert "No such file" in refusal(path)
    assert "is a directory" in refusal(path.parent)


def test_every_truncation_is_refused_on_opening(path):
    _, _, without_index = index_of(build(path, SMALL))
    for whole in (path.read_bytes(), SAMPLER.read_bytes()):
        for length in range(4, len(whole)):
            if whole[:length] != without_index:  # which has lost only the hint
                path.write_bytes(whole[:length])
                assert "is truncated" in refusal(path), length


def test_a_truncated_plain_tar(tmp_path):
    path = build(tmp_path / "p.tar", SMALL)
    whole = path.read_bytes()
    for length in [*range(512, len(whole), 256), len(whole) - 1]:
        path.write_bytes(whole[:length])
        assert "is truncated" in refusal(path), length


def test_a_piece_missing_from_the_middle_is_refused_on_opening(path):
    whole = build(path, LARGE).read_bytes()
    path.write_bytes(whole[:5000] + whole[6000:])
    assert "is damaged" in refusal(path)


def test_a_flipped_bit_in_a_large_entry_stores_nothing(path, tmp_path):
    data = bytearray(build(path, LARGE).read_bytes())
    data[5_000_000] ^= 1
    path.write_bytes(data)
    store = ContentStore(tmp_path / "store")
    assert "is damaged" in refusal(path, lambda a: a.unpack(["blobs/engine"], store, ignore))
    assert not list(store.root.glob("sha256/*"))


def test_altered_content_fails_every_way_of_reading_it(path, tmp_path):
    name, store = "components/a.tar", ContentStore(tmp_path / "store")
    one_stream(path, {**dict(members_of(SMALL)), name: b"other"}.items())
    for use in (
        lambda archive: archive.read(name),
        lambda archive: archive.unpack([name], store, ignore),
        lambda archive: archive.verify(ignore),
    ):
        assert f"wrong checksum for {name}" in refusal(path, use)
    assert not list(store.root.glob("sha256/*"))


LINE = f"{sha256(b'')} empty\n".encode()


@pytest.mark.parametrize(
    ("checksums", "definition", "message"),
    [
        (LINE, definition_for(b"other"), "wrong checksum for checksums.txt"),
        (LINE * 2, None, "appears twice"),
        (b"nonsense\n", None, "Line 1 of checksums.txt"),
        (LINE.replace(b"empty", b"../empty"), None, "not a plain path"),
        (LINE.replace(b"empty", b"absent"), None, "It lacks absent"),
        (LINE, b"build: {metadata: {aggregateChecksum: a}}", "no metadata.aggregateChecksum"),
        (LINE, b"a: [", "not valid YAML"),
        (LINE, b"\xff\x00\xff", "not valid YAML"),
        (LINE, b"a: " + b"[" * 500, "levels deep"),
        (LINE, b"#" * (5 << 20), "over 4 MiB"),
    ],
    ids=range(10),
)
def test_bad_checksums_and_definitions(path, checksums, definition, message):
    definition = definition or definition_for(checksums)
    one_stream(path, [("checksums.txt", checksums), ("empty", b""), ("zarf.yaml", definition)])
    assert message in refusal(path)


def test_an_unlisted_entry_needs_a_signed_package_to_excuse_it(path):
    excuse = "build:\n  provenanceFiles: [zarf.bundle.sig, extra]\n"
    extra, signature = ("extra", b"x"), ("zarf.bundle.sig", b"s")
    for members in ([*members_of(SMALL), signature], members_of(SMALL, excuse)):
        one_stream(path, [*members, extra])
        assert "does not list extra" in refusal(path, lambda archive: archive.verify(ignore))
    with Archive(one_stream(path, [*members_of(SMALL, excuse), signature, extra])) as archive:
        archive.verify(ignore)
        assert archive.provenance("extra") == b"x"


@pytest.mark.parametrize(
    "member",
    [
        *[(name, b"") for name in ("../a", "/a", "a\\b", "a\x1b[2J", "a\udcff", "a" * 600)],
        *[(name, b"") for name in ("zarf.yaml", "./empty", "components//a.tar", "a" * 70_000)],
        link("a", "empty"),
        link("a", "empty", tarfile.LNKTYPE),
        link("a", "", tarfile.FIFOTYPE),
    ],
    ids=range(13),
)
def test_hostile_and_repeated_entries(path, member):
    assert "is not safe to use" in refusal(one_stream(path, [*members_of(SMALL), member]))


def test_a_second_tar_after_the_first(path):
    path.write_bytes(tar_of(members_of(SMALL)) + tar_of([("zarf.yaml", b"other")]))
    assert "More data follows" in refusal(path)


def test_too_many_entries(path):
    headers = (tar.Header(f"f{n}").encode() for n in range(catalog.MAX_ENTRIES + 1))
    path.write_bytes(frames.compress(b"".join(headers) + tar.END))
    assert "more than 50,000 entries" in refusal(path)


def test_a_huge_entry_is_refused_by_its_header(path):
    path.write_bytes(frames.compress(tar.Header("bomb", 1 << 41).encode()))
    assert "more than 1 TiB" in refusal(path)


def swap_places(sizes, places):
    renamed = {"blobs/engine": "blobs/tool", "blobs/tool": "blobs/engine"}
    return sizes, {renamed.get(name, name): place for name, place in places.items()}


@pytest.mark.parametrize(
    "lie",
    [
        swap_places,
        lambda sizes, places: (sizes, {}),
        lambda sizes, places: (sizes, {n: p for n, p in places.items() if n != "empty"}),
        lambda sizes, places: (sizes, {n: p._replace(size=p.size // 2) for n, p in places.items()}),
        lambda sizes, places: (sizes, {n: p._replace(size=1 << 60) for n, p in places.items()}),
        lambda sizes, places: ([(c, 2**32 - 1) for c, _ in sizes], places),
        lambda sizes, places: ([sizes[1], sizes[0], *sizes[2:]], places),
    ],
)
def test_a_lying_index_falls_back_to_the_stream(path, lie):
    sizes, places, body = index_of(build(path, LARGE))
    path.write_bytes(body + index.encode(*lie(sizes, places)))
    assert read_back(path, LARGE) == LARGE


def indexed(path, data, places):
    frame = frames.compress(data)
    path.write_bytes(frame + index.encode([(len(frame), len(data))], places))


def places_in(data, shift=0):
    found = catalog.entries(tar.StreamCursor([data]))
    return {
        name: index.EntryOffset(p.header + shift, p.content + shift, p.size) for name, p in found
    }


@pytest.mark.parametrize(("name", "message"), [("extra", "does not list"), ("empty", "twice")])
def test_verify_finds_an_entry_that_the_index_hides(path, name, message):
    members = members_of(SMALL)
    indexed(path, tar_of([*members, (name, b"hidden")]), places_in(tar_of(members)))
    assert message in refusal(path, lambda archive: archive.verify(ignore))


def test_verify_finds_an_index_that_shows_another_package(path):
    inner = tar_of(members_of(SMALL))
    outer = tar_of([("inner", inner), *members_of({"a": b"a"})])
    indexed(path, outer, places_in(inner, shift=tar.BLOCK))
    assert "different zarf.yaml" in refusal(path, lambda archive: archive.verify(ignore))


@pytest.mark.parametrize("name", ["p.tar.zst", "p.tar"])
def test_random_damage_gives_the_right_content_or_a_refusal(tmp_path, name):
    files = {**SMALL, "long/" + "n" * 200: b"has an extended header"}
    path = build(tmp_path / name, files)
    whole, chance, refused = path.read_bytes(), random.Random(1), 0
    for _ in range(300):
        data = bytearray(whole)
        at = chance.randrange(len(data))
        data[at : at + chance.randint(0, 2)] = chance.randbytes(chance.randint(0, 2))
        path.write_bytes(data)
        try:
            assert read_back(path, files) == files
        except DunnageError:
            refused += 1
    assert 0 < refused < 300
