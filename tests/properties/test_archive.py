"""What goes into an archive comes out, and damage is noticed or changes nothing."""

import os
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dunnage.archive.content_store import ContentStore
from dunnage.archive.reader import Archive
from dunnage.archive.tarball import pack_folder, unpack_folder
from dunnage.errors import DunnageError
from dunnage.events import ignore
from tests.archive.samples import SMALL, build, checksums_of, definition_for, noise, sha256
from tests.properties.seeded import FACTOR, examples

STEP = st.text("abé_-#0", min_size=1, max_size=4) | st.just("n" * 110)
SIZES = st.sampled_from([0, 1, 511, 512, 513, (1 << 20) - 1, 1 << 20]) | st.integers(0, 3000)
FILES = st.dictionaries(
    st.lists(STEP, min_size=1, max_size=3).map(lambda steps: "/".join(steps) + ".file"),
    st.builds(noise, SIZES, st.integers(0, 2)),
    min_size=1,
    max_size=4,
)
NAMES = ["package.tar", "package.tar.zst"]


@contextmanager
def scratch():
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


def unpacked(path, store):
    with Archive(path) as archive:
        archive.unpack(archive.checksums, store, ignore)
        read = {name: archive.read(name) for name in archive.checksums}
    assert read == {name: store.path(sha256(data)).read_bytes() for name, data in read.items()}
    return read


@examples(15)
@given(FILES, st.sampled_from(NAMES))
def test_an_archive_gives_back_its_files_whatever_their_order(files, name):
    with scratch() as folder:
        path = build(folder / name, files)
        assert unpacked(path, ContentStore(folder / "store")) == files
        again = build(folder / f"again-{name}", dict(reversed(files.items())))
        assert again.read_bytes() == path.read_bytes()


@examples(15)
@given(FILES, st.data())
def test_a_component_gives_back_its_folder(files, data):
    def listing(top):
        return {
            path.relative_to(top): path.readlink()
            if path.is_symlink()
            else (path.read_bytes(), bool(path.stat().st_mode & 0o100))
            for path in top.rglob("*")
            if not path.is_dir()
        }

    with scratch() as folder:
        for name, content in files.items():
            (path := folder / "in" / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
            path.chmod(data.draw(st.sampled_from([0o600, 0o755])))
            target = folder / "in" / data.draw(st.sampled_from(sorted(files)))
            path.with_suffix(".link").symlink_to(os.path.relpath(target, path.parent))
        store = ContentStore(folder / "store")
        unpack_folder(store.path(pack_folder(folder / "in", "app", store).digest), folder / "out")
        assert listing(folder / "out") == listing(folder / "in")


@pytest.mark.parametrize("name", NAMES)
def test_any_damaged_byte_is_noticed_or_harmless(tmp_path, name):
    """A sample of the bytes, or with a FUZZ of 100, each of them."""
    whole = build(path := tmp_path / name, SMALL).read_bytes()
    places = range(0, len(whole), max(len(whole) // (70 * FACTOR), 1) | 1)
    noticed = 0
    for place in places:
        path.write_bytes(
            whole[:place] + bytes([whole[place] ^ 1 << place % 8]) + whole[place + 1 :]
        )
        noticed += 1
        with suppress(DunnageError), Archive(path) as archive:
            # Only a signature covers the definition. Its digest, which names the package, changes.
            assert len(archive.definition) == len(definition_for(checksums_of(SMALL)))
            assert {name: archive.read(name) for name in archive.checksums} == SMALL
            archive.verify(ignore)
            noticed -= 1
    assert noticed > len(places) / 4
