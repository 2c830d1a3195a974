import json

import pytest

from dunnage.errors import DunnageError
from dunnage.state.addresses import open_store
from dunnage.state.ledger import Ledger
from dunnage.state.store import Conflict, Locked


@pytest.fixture
def store(tmp_path):
    return open_store(tmp_path / "store")


def test_every_change_is_a_compare_and_swap(store):
    first = store.put("a/b/c", b"1", expected=None)
    with pytest.raises(Conflict):
        store.put("a/b/c", b"x", expected=None)
    second = store.put("a/b/c", b"2", expected=first)
    with pytest.raises(Conflict):
        store.put("a/b/c", b"x", expected=first)
    with pytest.raises(Conflict):
        store.delete("a/b/c", expected=first)
    assert (store.get("a/b/c").data, store.children("a")) == (b"2", ["b"])
    store.delete("a/b/c", expected=second)
    assert (store.get("a/b/c"), store.children("a")) == (None, [])


def test_a_lock_excludes_only_its_own_deployment(store):
    with store.lock("dev", "first"), store.lock("prod", "second"):
        assert "`first`" in store.holder("dev")
        with pytest.raises(Locked, match="`second`"), store.lock("prod", "third"):
            pass
    assert store.holder("dev") is None


@pytest.mark.parametrize(
    ("data", "expected"), [(json.dumps({"format": 99}), "has format 99"), ("{", "is damaged")]
)
def test_a_record_that_cannot_be_read_is_named(store, data, expected):
    store.put("deployments/dev/record.json", data.encode(), expected=None)
    with pytest.raises(DunnageError, match=expected):
        Ledger(store, "dev")
