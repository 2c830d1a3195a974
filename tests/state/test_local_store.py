import json
import os

import pytest

from dunnage.errors import DunnageError
from dunnage.state.ledger import Ledger
from dunnage.state.stores.base import Forbidden
from dunnage.state.stores.open import open_store


def test_a_closed_folder_is_not_an_empty_one(store, tmp_path):
    store.put("dev/key", b"1", expected=None)
    (tmp_path / "store").chmod(0)
    own = os.geteuid()
    os.seteuid(own or 65534)  # nothing is closed to root
    try:
        for use in (store.get, store.children, store.keys, store.holder):
            with pytest.raises(Forbidden):
                use("dev")
    finally:
        os.seteuid(own)
        (tmp_path / "store").chmod(0o700)


@pytest.mark.parametrize(
    ("address", "expected"),
    [
        ("gs://bucket", "no gs:// store"),
        ("s3://", "does not name a bucket"),
        ("s3://bucket/x?regoin=a", "Did you mean 'region'"),
        ("s3://key:secret@bucket", "cannot hold credentials"),
        ("kubernetes://Team/a", "does not name a namespace"),
    ],
)
def test_a_wrong_address_is_explained(address, expected):
    with pytest.raises(DunnageError, match=expected):
        open_store(address)


@pytest.mark.parametrize(
    ("data", "expected"), [(json.dumps({"format": 99}), "has format 99"), ("{", "is damaged")]
)
def test_a_record_that_cannot_be_read_is_named(store, data, expected):
    store.put("deployments/dev/record.json", data.encode(), expected=None)
    with pytest.raises(DunnageError, match=expected):
        Ledger(store, "dev")
