import json
import os
import subprocess
import sys

import pytest

from dunnage.errors import DunnageError
from dunnage.state.deployments import deployment_names
from dunnage.state.stores.base import Forbidden, Locked
from dunnage.state.stores.lock_holders import HolderPod
from dunnage.state.stores.open import open_store
from tests.bed.cli import CHECKOUT, wait_until
from tests.state.servers import entries_of, kubeconfig, rewrite_lock

pytestmark = pytest.mark.slow
KEY = "deployments/dev/nodes/db-390/state.tfstate"
WRITE = """
import os, sys
from dunnage.state.stores.open import open_store
open_store(sys.argv[1]).put(sys.argv[2], os.urandom(5_000_000), expected=sys.argv[3] or None)
"""


@pytest.fixture
def kind():
    return "cluster"


def parts(cluster, store, part):
    selector = f"--selector=store.dunnage.dev/part={part}"
    return cluster.kubectl("get", "secrets", "-n", store.namespace, selector, "-oname").split()


def is_chunk(request):
    return b'part": "chunk"' in request.body


def test_a_writer_killed_between_chunks_leaves_the_previous_state(cluster, store, relayed):
    relay, through = relayed

    def kill_a_writer(key, expected):
        writer = subprocess.Popen([sys.executable, "-c", WRITE, through.address, key, expected])
        chunks = []

        def rule(request, forward):
            reply = forward()
            chunks.extend([request] * is_chunk(request))
            return writer.kill() if len(chunks) == 3 else reply

        relay.rule = rule
        assert writer.wait() == -9

    state = os.urandom(5_000_000)
    version = store.put(KEY, state, expected=None)
    whole = parts(cluster, store, "chunk")
    kill_a_writer(KEY, version)
    kill_a_writer("deployments/dev/new", "")
    assert len(parts(cluster, store, "chunk")) == len(whole) + 6
    assert store.get(KEY).data == state
    assert (store.get("deployments/dev/new"), store.keys()) == (None, [KEY])

    with store.lock("dev", "deploy"):
        assert (parts(cluster, store, "chunk"), parts(cluster, store, "reserved")) == (whole, [])
        assert store.get(KEY).data == state
        cluster.kubectl("delete", "-n", store.namespace, whole[2])
        with pytest.raises(DunnageError, match="is damaged"):
            store.get(KEY)
        store.delete(KEY, expected=version)
    assert parts(cluster, store, "chunk") == parts(cluster, store, "head") == []


def test_readers_writers_and_the_collector_may_overlap(cluster, store, relayed):
    relay, through = relayed
    first, second, third = (os.urandom(2_000_000) for _ in range(3))
    version = store.put(KEY, first, expected=None)

    def meanwhile(when, action):
        def rule(request, forward):
            reply = forward()
            if when(request):
                relay.rule = None
                action()
            return reply

        relay.rule = rule

    meanwhile(lambda r: r.path.endswith("-1"), lambda: store.put(KEY, second, expected=version))
    read = through.get(KEY)
    assert read.data == second

    def collect():
        with store.lock("dev", "plan"):
            pass

    meanwhile(is_chunk, collect)
    through.put(KEY, third, expected=read.version)
    assert relay.rule is None
    assert store.get(KEY).data == third
    assert len(parts(cluster, store, "chunk")) == 2


def test_reading_makes_nothing_and_listing_downloads_no_data(cluster, store, relayed):
    relay, through = relayed
    assert (through.get(KEY), through.children("deployments")) == (None, [])
    assert through.holder("dev") is None
    assert through.identity == store.identity
    assert {method for method, _ in relay.seen} == {"GET"}

    store.put(KEY, os.urandom(700_000), expected=None)
    for number in range(20):
        store.put(f"deployments/d{number}/record.json", b"{}", expected=None)
    relay.seen.clear()
    relay.bytes = 0
    assert len(deployment_names(through)) == 20
    assert through.children("deployments/dev/nodes") == ["db-390"]
    assert len(relay.seen) == 2
    assert relay.bytes < 100_000


def account(cluster, namespace, folder):
    """With the Role that the manual gives."""
    manual = (CHECKOUT / "docs" / "state.md").read_text()
    role = manual.split("```yaml\n")[1].split("```")[0]
    cluster.kubectl("create", "namespace", namespace)
    cluster.kubectl("apply", "-n", namespace, "-f-", stdin=role)
    cluster.kubectl("create", "-n", namespace, "serviceaccount", "ci")
    binding = ("ci", "--role=dunnage-store", f"--serviceaccount={namespace}:ci")
    cluster.kubectl("create", "-n", namespace, "rolebinding", *binding)
    token = cluster.kubectl("create", "-n", namespace, "token", "ci").strip()
    return kubeconfig(folder / "ci", entries_of(cluster)[0], {"token": token})


def test_a_namespaced_role_is_enough_and_forbidden_is_not_missing(cluster, store, tmp_path):
    file = account(cluster, store.namespace, tmp_path)
    version = store.put(KEY, b"1", expected=None)
    own = open_store(f"{store.label}?kubeconfig={file}")
    assert own.identity == store.identity
    with own.lock("dev", "deploy"):
        version = own.put(KEY, state := os.urandom(1_000_000), expected=version)
        assert open_store(own.address).get(KEY).data == state
        own.delete(KEY, expected=version)
    assert own.keys() == []

    other = open_store("kubernetes://kube-public", kubeconfig=file)
    for use in (other.get, other.children, other.holder):
        with pytest.raises(Forbidden, match="may not use the store kubernetes://kube-public"):
            use("dev")


def test_a_pod_keeps_a_lock_until_the_api_says_that_it_has_ended(cluster, store, monkeypatch):
    def pod(name, *command, restart="Never"):
        container = {"name": "it", "image": cluster.image, "command": command}
        spec = {"containers": [container], "restartPolicy": restart}
        spec |= {"terminationGracePeriodSeconds": 0, "serviceAccountName": "runner"}
        metadata = {"name": name, "namespace": store.namespace}
        cluster.apply({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
        found = json.loads(cluster.kubectl("get", "pod", "-n", store.namespace, name, "-ojson"))
        return HolderPod(namespace=store.namespace, name=name, uid=found["metadata"]["uid"])

    def hand_over_to(runner):
        with store.lock("dev", "deploy"):
            [me] = rewrite_lock(store).holders
            other = me.model_copy(update={"id": "runner", "machine": None, "pod": runner})
            store.locks.share("dev", other)

    store.put(KEY, b"1", expected=None)  # makes the namespace
    cluster.kubectl("create", "-n", store.namespace, "serviceaccount", "runner")
    running = pod("running", "sleep", "600")
    ended, restarting = pod("ended", "true"), pod("restarting", "sleep", "2", restart="Always")

    for name, value in running.model_dump(exclude={"cluster"}).items():
        monkeypatch.setenv(f"DUNNAGE_POD_{name.upper()}", value)
    with store.lock("dev", "deploy"):
        assert rewrite_lock(store).holders[0].pod == store.locks.placed(running) != running

    hand_over_to(store.locks.placed(running))
    with pytest.raises(Locked, match=f"pod {store.namespace}/running"), store.lock("dev", "plan"):
        pass
    cluster.kubectl("delete", "pod", "-n", store.namespace, "running")
    for runner in (restarting, ended):
        hand_over_to(store.locks.placed(runner))
        wait_until(lambda: store.holder("dev") is None, f"{runner.name} has ended")

    hand_over_to(store.locks.placed(running))  # never seen here, so it may be in another cluster
    assert "last heartbeat" in store.holder("dev")
