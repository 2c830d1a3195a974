"""Where a node runs, and what a pod that is lent its state may change. No pod is started."""

from types import SimpleNamespace

import pytest

from dunnage.cluster.access import locate
from dunnage.cluster.target import ClusterTarget
from dunnage.definition.pods import PodSettings
from dunnage.errors import DunnageError
from dunnage.kinds.steps import StepResult
from dunnage.lifecycle.runners import Runners
from dunnage.runners.errand import Answer, Mailbox
from dunnage.runners.lending import bring_home, items_of
from dunnage.state.cluster_store import ClusterStore
from dunnage.state.dispatches import Dispatch
from dunnage.state.folder import FolderStore
from dunnage.state.records import RunsOn
from dunnage.state.store import overwrite
from tests.bed.cli import Cli, package, root, write

NODE = "deployments/demo/nodes/a"


def block(**keys):
    return PodSettings.model_validate(keys)


def choose(*written, was=None, possible=True, **options):
    previous = was and SimpleNamespace(desired=SimpleNamespace(runner=was))
    runners = Runners(SimpleNamespace(options=options))
    return runners.choose(written, previous, provided=False, possible=possible)


def dispatch(target, namespace, lent):
    names = {"id": "1", "deployment": "demo", "node": "a", "slot": "a", "pod": "p"}
    where = {"cluster": target, "namespace": namespace}
    return Dispatch(**names, **where, verb="apply", wait_seconds=1, lent=lent)


def test_the_nearest_word_decides_and_the_site_has_the_last_on_settings(monkeypatch):
    assert choose(None, None) is None
    assert choose(None, "pod").in_pod
    assert not choose("local", "pod", default_runner="pod").in_pod
    assert choose("local", runner="pod").in_pod
    assert not choose("pod", runner="pod", possible=False).in_pod
    own, shared = block(deadlineSeconds=5, image="a"), block(deadlineSeconds=9, namespace="n")
    merged = choose(own, shared, default_runner=block(image="b")).settings
    assert merged == {"deadlineSeconds": 5, "namespace": "n", "image": "b"}

    by_flag = choose(runner="pod", default_runner=block(image="b"))
    assert (
        choose(was=by_flag) == by_flag == RunsOn(in_pod=True, settings={"image": "b"}, asked=True)
    )
    assert choose(was=choose("pod")) is None, "a key that the definition drops is not remembered"

    monkeypatch.setenv("DUNNAGE_GRACE_SECONDS", "630")
    assert not choose("pod").in_pod, "a package pod starts no other"


@pytest.mark.slow
def test_mistakes_are_named_with_their_lines(tmp_path):
    cli = Cli(tmp_path)
    components = root("a", runner="pods"), root("b", runner={"deadlineSecond": 5})
    write(tmp_path, {"dunnage.yaml": package(*components), "a/main.tf": "", "b/main.tf": ""})
    said = cli("lint", ".", code=1).text
    assert "'pod' or 'local'" in said
    assert "Did you mean 'deadlineSeconds'?" in said
    write(tmp_path, {"zarf-config.yaml": "log_level: info\nrunner:\n  namespace: Big\n"})
    said = cli("drift", "demo", code=1).err
    assert "zarf-config.yaml:2" in said
    assert "runner is not valid: namespace" in said


@pytest.mark.slow
def test_a_pod_whose_cluster_is_lost_holds_the_deployment_until_it_is_forced(tmp_path):
    cli, home = Cli(tmp_path, {"DUNNAGE_STORE": tmp_path / "s"}), FolderStore(tmp_path / "s")
    files = {"name": "f", "required": True, "files": [{"source": "x", "target": "y"}]}
    write(tmp_path, {"dunnage.yaml": package(files), "x": "x"})
    lost = ClusterTarget(kubeconfig=(str(tmp_path / "gone"),), context="", server="", identity="i")
    dispatch(lost, "dunnage", {}).save(home)
    assert "cannot reach the pod dunnage/p" in cli("deploy", ".", "--confirm", code=1).err
    assert not (tmp_path / "y").exists()
    assert "dunnage/p" in cli("state", "unlock", "demo", "--force", "--confirm").text
    assert home.keys() == []


@pytest.mark.slow
def test_only_what_a_pod_changed_comes_home_and_never_over_another_change(cluster, tmp_path):
    home = FolderStore(tmp_path / "store")
    for item in ("record.json", "state", "old", "same"):
        overwrite(home, f"{NODE}/{item}", b"1")
    items = items_of(home, "demo", "a")

    def at_home():
        return {item: home.get(f"{NODE}/{item}").data for item in home.children(NODE)}

    with cluster.inside():
        store = ClusterStore(locate([str(cluster.kubeconfig)], None), cluster.namespace())
        away = dispatch(store.target, store.namespace, {k: v.version for k, v in items.items()})
        mailbox, before = Mailbox(store, away.id), at_home()
        overwrite(mailbox.copy, f"{NODE}/state", b"2")
        overwrite(mailbox.copy, f"{NODE}/same", b"1")
        bring_home(away, mailbox, home)
        assert at_home() == before, "a copy that was never handed over means nothing"

        overwrite(store, "runs/1/errand.json", b"{}")
        assert bring_home(away, mailbox, home) is None
        assert at_home() == before | {"state": b"2"}, "a pod that was killed deletes nothing"

        mailbox.reply(Answer(result=StepResult(state_version="v")))
        assert bring_home(away, mailbox, home).result.state_version == "v"
        assert at_home() == {"record.json": b"1", "state": b"2", "same": b"1"}

        overwrite(home, f"{NODE}/state", b"3")
        with pytest.raises(DunnageError, match="changed both"):
            bring_home(away, mailbox, home)
        assert at_home()["state"] == b"3"
        mailbox.clear()
        assert store.keys() == []
    cluster.kubectl("delete", "namespace", store.namespace, "--wait=false")
