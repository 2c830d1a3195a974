"""Which of two copies of a node is provably only behind."""

import shutil

import pytest

from dunnage.state.placement.lineage import Copy
from dunnage.state.stores.base import overwrite
from dunnage.state.stores.local import FolderStore


@pytest.fixture
def pair(tmp_path):
    stores = FolderStore(tmp_path / "one"), FolderStore(tmp_path / "other")
    deploy(stores[0], b"first")
    copy(stores[0]).pass_to(copy(stores[1]))
    return stores


def copy(store):
    return Copy(store, "node")


def deploy(store, state):
    overwrite(store, "node/state.tfstate", state)
    copy(store).stamp()


def behind(pair):
    one, other = map(copy, pair)
    return one.is_behind(other), other.is_behind(one)


def test_a_copy_is_behind_until_it_changes_too(pair):
    deploy(pair[1], b"second")
    assert behind(pair) == (True, False)
    deploy(pair[0], b"third")
    assert behind(pair) == (False, False)


def test_an_edit_by_hand_proves_nothing(pair):
    overwrite(pair[1], "node/state.tfstate", b"edited")
    assert behind(pair) == (False, False)


def test_a_store_that_was_restored_from_a_snapshot_is_the_one_behind(pair, tmp_path):
    shutil.copytree(tmp_path / "other", tmp_path / "snapshot")
    deploy(pair[0], b"second")
    copy(pair[0]).pass_to(copy(pair[1]))
    assert behind((pair[0], FolderStore(tmp_path / "snapshot"))) == (False, True)


def test_a_copy_that_was_half_written_is_behind(pair, monkeypatch):
    overwrite(pair[0], "node/kept-files.json", b"new")
    deploy(pair[0], b"second")
    put = pair[1].put

    def full_disk(key, data, *, expected):
        if key.endswith(".tfstate"):
            raise OSError("full")
        return put(key, data, expected=expected)

    monkeypatch.setattr(pair[1], "put", full_disk)
    with pytest.raises(OSError, match="full"):
        copy(pair[0]).pass_to(copy(pair[1]))
    assert copy(pair[1]).items == {"kept-files.json": b"new", "state.tfstate": b"first"}
    assert behind(pair) == (False, True)
