"""What every store has to do alike."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from dunnage.state.stores.base import Conflict, Locked
from dunnage.state.stores.open import open_store
from tests.bed.cli import wait_until
from tests.state.servers import holding

SERVERS = ("s3", "minio", "seaweedfs", "cluster")
pytestmark = pytest.mark.parametrize(
    "kind", ["folder", *(pytest.param(each, marks=pytest.mark.slow) for each in SERVERS)]
)


def test_every_change_is_a_compare_and_swap(store):
    assert (store.get("a/b/c"), store.children(""), store.holder("dev")) == (None, [], None)
    first = store.put("a/b/c", b"1", expected=None)
    for data in (b"x", b"1"):
        with pytest.raises(Conflict):
            store.put("a/b/c", data, expected=None)
    second = store.put("a/b/c", b"", expected=first)
    with pytest.raises(Conflict):
        store.put("a/b/c", b"x", expected=first)
    with pytest.raises(Conflict):
        store.delete("a/b/c", expected=first)
    again = open_store(store.address)
    assert (again.identity, again.label) == (store.identity, store.label)
    assert (again.get("a/b/c").data, again.get("a/b/c").version) == (b"", second)
    assert again.children("a") == ["b"]
    assert again.get_many(["a/b/none", "a/b/c"]) == [None, again.get("a/b/c")]
    store.delete("a/b/c", expected=second)
    assert (store.get("a/b/c"), store.children("a")) == (None, [])
    with pytest.raises(Conflict):
        store.delete("a/b/c", expected=second)
    with pytest.raises(Conflict):
        store.put("a/b/c", b"x", expected=second)


def test_any_key_and_size_is_kept(store):
    names = ["web", "Web", "web-390", "web+api~2", "web.api", "web-api", "é %41?#", "n" * 250]
    values = {f"deployments/dev/nodes/{name}/state": name.encode() for name in names}
    values["deployments/dev-390/state"] = os.urandom(5_000_000)
    for key, data in values.items():
        store.put(key, data, expected=None)
    with store.lock("dev", "deploy"):
        assert {key: store.get(key).data for key in store.keys()} == values  # noqa: SIM118
        assert store.children("") == ["deployments"]
    assert store.children("deployments") == ["dev", "dev-390"]
    assert store.children("deployments/dev/nodes") == sorted(names)
    assert store.keys("deployments/dev/nodes/web") == ["deployments/dev/nodes/web/state"]
    assert store.children("deployments/dev-390/state") == store.children("deploy") == []


def test_of_writers_that_race_exactly_one_wins(store):
    def write(number):
        with suppress(Conflict):
            return open_store(store.address).put("key", b"%d" % number, expected=version)

    version = None
    for numbers in (range(4), range(4, 8)):
        with ThreadPoolExecutor() as pool:
            [version] = filter(None, pool.map(write, numbers))
        assert store.get("key").version == version


def test_a_lock_excludes_only_its_own_deployment(store):
    with store.lock("dev", "first"), store.lock("p" * 200, "second"):
        assert "`first`" in store.holder("dev")
        with pytest.raises(Locked, match="`second`"), store.lock("p" * 200, "third"):
            pass
        with pytest.raises(Locked, match="`first`"):
            store.unlock("dev", force=False)
    assert store.holder("dev") is store.unlock("dev", force=False) is None


def test_a_lock_lasts_as_long_as_the_engine_and_no_longer(store):
    with holding(store) as run:
        assert f"process {run.pid}" in store.holder("dev")
        run.kill()
        run.wait()
        with pytest.raises(Locked, match="an engine that is still"), store.lock("dev", "plan"):
            pass
    wait_until(lambda: store.holder("dev") is None, "the engine has ended")
    with store.lock("dev", "plan"):
        assert "`plan`" in store.holder("dev")
