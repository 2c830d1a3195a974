"""A new key is reserved before it is written in clear. A value is never replaced by that."""

import pytest

from dunnage.state.stores.base import StoreUnreachable, version_of
from dunnage.state.stores.remote import ObjectHead
from dunnage.state.stores.s3 import S3Store


def test_a_value_that_landed_unanswered_outlasts_a_second_failed_write(monkeypatch):
    store, heads = S3Store("bucket", ""), [ObjectHead()]

    def reserve(_key, _over):
        heads.append(ObjectHead(tag="reserved"))
        return heads[-1]

    def write(_key, data, write, _over):
        if data == b"landed":
            heads.append(ObjectHead(version_of(data), write, "written"))
        raise StoreUnreachable("the server is away")

    monkeypatch.setattr(store, "_patience", lambda: 0)
    monkeypatch.setattr(store, "_head", lambda _key: heads[-1])
    monkeypatch.setattr(store, "_read", lambda _key: None)
    monkeypatch.setattr(store, "_reserve", reserve)
    monkeypatch.setattr(store, "_write", write)
    for data in (b"landed", b"lost"):
        with pytest.raises(StoreUnreachable):
            store.put("state", data, expected=None)
    assert heads[-1].version == version_of(b"landed")
