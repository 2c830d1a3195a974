"""Lost answers, and locks whose holder is out of sight, in a bucket and in a cluster alike."""

import os
import subprocess
from datetime import UTC, datetime, timedelta

import pytest

from dunnage import host
from dunnage.cluster import api
from dunnage.state.stores import locks
from dunnage.state.stores.base import Conflict, Locked, LockLost, StoreUnreachable
from dunnage.state.stores.lock_holders import this_machine
from dunnage.state.stores.open import open_store
from dunnage.state.stores.retry import Raced
from dunnage.system import native
from tests.bed.cli import wait_until
from tests.state.servers import holding, rewrite_lock

pytestmark = [pytest.mark.slow, pytest.mark.parametrize("kind", ["s3", "cluster"])]
KEY = "deployments/dev/record.json"


@pytest.fixture(autouse=True)
def _quick(monkeypatch):
    monkeypatch.setattr(api, "_PAUSES", (0.01,))
    monkeypatch.setattr(locks, "HEARTBEAT_SECONDS", 0.1)


def lose_answer(relay, *, then_away_for=0, after=0):
    """The next change is made. Its answer is lost, and so are some further requests.

    So many changes are answered first as `after` says.
    """
    left = None

    def rule(request, forward):
        nonlocal left, after
        if left is None:
            reply = forward()
            if request.command in ("GET", "HEAD") or (after := after - 1) >= 0:
                return reply
            left = then_away_for
        elif (left := left - 1) < 0:
            return forward()
        return None

    relay.rule = rule


def test_a_lost_answer_is_no_conflict(store, relayed, monkeypatch):
    relay, through = relayed
    through.put("first", b"", expected=None)
    lose_answer(relay, after=1)  # that of the value, which follows its reservation
    version = through.put(KEY, b"new", expected=None)
    assert store.get(KEY).data == b"new"
    relay.rule = None
    through.delete(KEY, expected=version)
    version = None
    for data, away in ((b"made", 0), (b"changed", 1), (os.urandom(1_000_000), 0)):
        lose_answer(relay, then_away_for=away)
        version = through.put(KEY, data, expected=version)
        assert store.get(KEY).data == data

    with monkeypatch.context() as patch:  # away for longer than a write waits
        patch.setattr(through, "_patience", lambda: 0)
        lose_answer(relay, then_away_for=99)
        with pytest.raises(StoreUnreachable):
            through.put(KEY, b"landed", expected=version)
    relay.rule = None
    assert store.get(KEY).data == b"landed"
    with pytest.raises(Conflict):
        store.put(KEY, b"another's", expected=version)
    version = through.put(KEY, b"next", expected=version)

    lose_answer(relay, then_away_for=1)
    through.delete(KEY, expected=version)
    lose_answer(relay)
    with through.lock("dev", "deploy"):
        assert "`deploy`" in store.holder("dev")
    assert (store.keys(), store.holder("dev")) == (["first"], None)


def test_silence_alone_does_not_prove_death(store):
    def assert_locked(words):
        with pytest.raises(Locked, match=words), store.lock("dev", "plan"):
            pass

    with holding(store) as run:
        run.kill()
        run.wait()
    wait_until(lambda: store.holder("dev") is None, "the engine has ended")
    here, long_ago = this_machine(), datetime.now(UTC) - timedelta(hours=3)

    rewrite_lock(store, machine=here.model_copy(update={"name": "laptop"}))
    with pytest.raises(Locked, match="add --force"):
        store.unlock("dev")
    rewrite_lock(store, heartbeat=long_ago)
    assert_locked(r"(?s)`deploy` of .* heartbeat was 3 hours ago.*`dunnage state unlock dev`")
    rewrite_lock(store, machine=here.model_copy(update={"pid_namespace": "a container's"}))
    assert_locked("3 hours ago")
    rewrite_lock(store, machine=here, engine_lock="/deleted/since")
    assert_locked("3 hours ago")

    assert f"process {run.pid}" in store.unlock("dev")
    with store.lock("dev", "plan"):
        pass


def test_a_holder_beats_and_once_it_has_lost_its_lock_writes_no_more(store):
    with store.lock("dev", "deploy"):
        version = store.put(KEY, b"1", expected=None)
        first = rewrite_lock(store)
        wait_until(lambda: rewrite_lock(store).heartbeat > first.heartbeat, "it has beaten")
        _, tag = store._leases().read("dev")
        assert "`deploy`" in store.unlock("dev", force=True)
        with pytest.raises(Raced):  # a heartbeat that was under way
            store._leases().write("dev", first, tag)
        with pytest.raises(LockLost, match="Someone freed it"):
            open_store(store.address).put(KEY, b"2", expected=version)
        with holding(store) as run, pytest.raises(LockLost, match=f"process {run.pid}"):
            store.delete(KEY, expected=version)
    assert store.get(KEY).data == b"1"
    assert list((host.home_folder() / "locks").iterdir()) == []


def test_a_lock_is_not_released_before_an_orphaned_engine_ends(store):
    with store.lock("dev", "deploy") as held:
        command = [*native.holding(held.engine_lock), "/bin/sh", "-c", "echo; read _"]
        engine = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        engine.stdout.readline()
    assert "an engine that is still finishing" in store.holder("dev")
    engine.communicate()
    wait_until(lambda: not held.engine_lock.exists(), "it is released")
    assert store.unlock("dev") is None
