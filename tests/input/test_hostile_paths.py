"""No name in a package, an archive, a backup or a store leads out of its folder.

tests/archive has the entries and links of a package and of a component's tar.
"""

import json
import stat
import tarfile
import zipfile
from pathlib import Path

import pytest

import dunnage
from dunnage.actions.archiver import decompress
from dunnage.archive.content_store import ContentStore
from dunnage.archive.names import file_name_of
from dunnage.definition.image_names import parse_image
from dunnage.errors import DunnageError, raise_errors
from dunnage.kinds.terraform.run.stage import Workspace
from dunnage.kinds.terragrunt.packed import PackedUnit
from dunnage.oci.docker_archive import SavedImages
from dunnage.sources.bundles import carry
from dunnage.sources.extract import unpack_file
from dunnage.state.stores.open import open_store
from tests.archive.samples import link, tar_of
from tests.input.hostile import backup, fetcher, package, written, zip_of
from tests.properties.in_memory import Secrets

OUTSIDE = "outside its directory|outside the destination"


@pytest.fixture(params=["../outside/kept", "a/../../outside/kept", "absolute"])
def stray(request, tmp_path, monkeypatch):
    """A path that leads from the working folder to a file beside it, which must stay as it is."""
    kept = written(tmp_path / "outside" / "kept", "kept")
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    yield str(kept) if request.param == "absolute" else request.param
    assert {each.name for each in tmp_path.iterdir()} == {"outside", "work"}
    assert [(each, each.read_text()) for each in kept.parent.iterdir()] == [(kept, "kept")]


def zip_link(name):
    entry = zipfile.ZipInfo(name)
    entry.external_attr = (stat.S_IFLNK | 0o777) << 16
    return entry


def test_entries_and_links_of_zip_and_tar_files(stray):
    def download(path):
        bundle = unpack_file(path, fetcher=(fetching := fetcher()))
        carry(bundle, role="provider", name="a", platform="linux/amd64", fetcher=fetching)

    for content in (
        tar_of([(stray, b"x")]),
        zip_of([(stray, "x")]),
        tar_of([link("a", stray)]),
        tar_of([link("a", stray, tarfile.LNKTYPE)]),
        zip_of([(zip_link("a"), stray)]),
    ):
        for unpack in (download, lambda path: decompress(path, Path())):
            with pytest.raises(DunnageError, match=OUTSIDE):
                unpack(written("archive", content))


def test_a_later_link_cannot_turn_an_earlier_one_outward(tmp_path):
    links = {"first": "second/../outside", "second": "."}
    archive = written(tmp_path / "a.tar", tar_of([link(*each) for each in links.items()]))
    decompress(archive, tmp_path / "out")
    assert (tmp_path / "out/first").resolve() == tmp_path / "out/outside"
    with pytest.raises(DunnageError, match=OUTSIDE):
        ContentStore(tmp_path / "store").folder({}, links)


def test_the_programs_that_a_package_carries(stray):
    tool = {"role": "tool", "name": "a", "platform": "linux/amd64", "files": {}}
    for change in ({"executable": stray}, {"links": {"a": stray}}, {"name": stray}):
        manifest = json.dumps({"tools": [tool | change]}).encode()
        with pytest.raises(DunnageError, match=OUTSIDE):
            dunnage.inspect(package({"dunnage/manifest.json": manifest}))
    store = ContentStore(Path("store"))
    with pytest.raises(DunnageError, match=OUTSIDE):
        store.folder({stray: store.add_bytes(b"x")})


def test_the_folders_that_a_package_or_a_record_names(stray):
    unit = {"root": ".", "origin": "", "name": "a", "config": {"file": "a"}, "moduleOrigin": ""}
    PackedUnit.model_validate(unit := unit | {"overlay": "a"})
    changes = [{key: stray} for key in ("root", "overlay", "subfolder", "download")]
    for change in (*changes, {"templated": [stray]}, {"downloads": {stray: "a"}}):
        with pytest.raises(DunnageError, match=OUTSIDE):
            PackedUnit.model_validate(unit | change)
    with pytest.raises(DunnageError, match="outside its workspace"):
        Workspace(Path("workspace"), ContentStore(Path("store"))).stage(None, (stray,))


def test_names_of_packages_components_and_deployments(stray):
    for names in ({"name": stray}, {"components": [{"name": stray}]}):
        with pytest.raises(DunnageError, match="lower-case letters"):
            dunnage.inspect(package({}, **names))
    assert "/" not in file_name_of({"metadata": {"name": stray, "version": stray}, "build": {}})
    written("dunnage.yaml", "kind: ZarfPackageConfig\nmetadata: {name: a}\ncomponents: [{name: a}]")
    with pytest.raises(DunnageError, match="slash"):
        raise_errors(dunnage.lint(flavor=stray))
    for verb in (
        lambda: dunnage.deploy(package({}), name=stray, confirm=True),
        lambda: dunnage.backup_state(stray, "b.zip"),
        lambda: dunnage.unlock_state(stray),
        lambda: dunnage.restore_state(backup(Path("a.zip"), {}, deployment=stray)),
    ):
        with pytest.raises(DunnageError, match="not a deployment's name"):
            verb()


def test_image_names_and_digests(stray):
    for name in (f"a.test/{stray}", f"a:{stray}", f"a@sha256:{stray}"):
        with pytest.raises(DunnageError, match="not the name of an image"):
            parse_image(name)
    with pytest.raises(DunnageError, match="not a SHA-256"):
        ContentStore(Path("store")).path(stray)
    index = {"manifests": [{"digest": f"sha256:{stray}", "size": 4}]}
    for name, listing, message in (
        ("index.json", index, "not a SHA-256"),
        ("manifest.json", [{"Config": stray, "Layers": []}], "does not describe"),
    ):
        archive = written("images.tar", tar_of([(name, json.dumps(listing).encode()), ("a", b"")]))
        with pytest.raises(DunnageError, match=message):
            SavedImages(archive, fetcher())


def test_entries_of_a_backup_and_keys_of_a_store(stray):
    for name in (stray, f"nodes/{stray}", "nodes/../record.json"):
        with pytest.raises(DunnageError, match="not a place"):
            dunnage.restore_state(backup(Path("a.zip"), {name: b"x"}))
    store = open_store(".")
    for verb in (store.get, lambda key: store.put(key, b"x", expected=None)):
        with pytest.raises(DunnageError, match="not a place"):
            verb(stray)
    shared = Secrets().store()
    shared.put("deployments/dev/nodes/../record.json", b"x", expected=None)
    assert shared.children("deployments/dev/nodes") == []
