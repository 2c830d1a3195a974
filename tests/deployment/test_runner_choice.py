"""Where a node runs, and what a pod that is lent its state may change. No pod is started."""

from types import SimpleNamespace

import pytest

import dunnage
from dunnage.cluster.connect import locate
from dunnage.cluster.target import ClusterTarget
from dunnage.definition.pods import PodSettings
from dunnage.deployment.runner_choice import Runners
from dunnage.deployment.settings import RunSettings
from dunnage.errors import DunnageError
from dunnage.kinds.terraform.tfstate import errored
from dunnage.protocol.changes import NodePlan
from dunnage.protocol.steps import Planned, StepResult
from dunnage.runners.plan_encryption import check_unsealed, seal, unseal
from dunnage.runners.pod.exchange import PodExchange, StepResponse, copy_back, items_of
from dunnage.state.pod_runs import StepPodRun, dispatches
from dunnage.state.records import RunsOn
from dunnage.state.stores.base import overwrite
from dunnage.state.stores.kubernetes import ClusterStore
from dunnage.state.stores.local import FolderStore
from tests.bed.cli import Cli, package, root, write

NODE = "deployments/demo/nodes/a"


def block(**keys):
    return PodSettings.model_validate(keys)


def choose(*written, was=None, possible=True, **options):
    previous = was and SimpleNamespace(desired=SimpleNamespace(runner=was))
    runners = Runners(SimpleNamespace(settings=RunSettings.of(options)))
    return runners.choose(written, previous, provided=False, possible=possible)


def dispatch(target, namespace, lent):
    names = {"id": "1", "deployment": "demo", "node": "a", "slot": "a", "pod": "p"}
    where = {"cluster": target, "namespace": namespace}
    return StepPodRun(**names, **where, verb="apply", wait_seconds=1, lent=lent)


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


def test_a_sealed_plan_shows_nothing_and_opens_only_with_its_stores_key(tmp_path):
    store, other = FolderStore(tmp_path / "a"), FolderStore(tmp_path / "b")
    held = {"artifact": b"\xffhush", "products": {"f": (0o600, b"hush")}, "secrets": ("hush",)}
    planned = Planned(plan=NodePlan(node="a", kind="terraform"), **held)
    sealed = Planned.model_validate_json(seal(planned, store).model_dump_json())
    assert "hush" not in repr(sealed.model_dump())
    seal(planned, store), seal(planned, other)
    assert unseal(sealed, store) == unseal(planned, store) == planned
    for wrong in (other, FolderStore(tmp_path / "c")):
        with pytest.raises(DunnageError, match="sealed with a key"):
            unseal(sealed, wrong)
    with pytest.raises(DunnageError, match="only a pod can open it"):
        check_unsealed(sealed)


def test_state_that_a_backend_refused_here_goes_along_to_a_pod(tmp_path):
    store, file = FolderStore(tmp_path / "s"), tmp_path / "w/root/errored.tfstate"
    run = SimpleNamespace(store=store, step=SimpleNamespace(key=f"{NODE}/{{}}".format))
    write(tmp_path / "w", {"root/errored.tfstate": "1", "root/.terraform/x": "", "private/x": ""})
    private = tmp_path / "w/private"
    for _ in range(2):  # a run on this machine may come between, and fail to save it again
        errored.hand_over_errored_state(run, tmp_path / "w", private)
        assert (store.get(f"{NODE}/errored.tfstate").data, file.exists()) == (b"1", False)
        errored.fetch_errored_state(run, file, private)
        assert file.read_text() == "1"
    file.write_text("2")
    with pytest.raises(DunnageError, match="those differ"):
        errored.hand_over_errored_state(run, tmp_path / "w", private)


@pytest.mark.slow
def test_no_flag_gives_up_state_that_can_still_come_home(cluster, tmp_path, monkeypatch):
    monkeypatch.setenv("DUNNAGE_HOME", str(tmp_path / "home"))
    files = {"name": "f", "required": True, "files": [{"source": "x", "target": "y"}]}
    write(tmp_path, {"dunnage.yaml": package(files), "x": "x"})
    monkeypatch.chdir(tmp_path)
    home, where = FolderStore(tmp_path / "s"), {"store": str(tmp_path / "s")}
    dunnage.deploy(tmp_path, confirm=True, **where)
    [slot] = home.children("deployments/demo/nodes")
    commands = {
        "forced": lambda: dunnage.unlock_state("demo", force=True, confirm=True, **where),
        "saved": lambda: dunnage.backup_state("demo", "b.zip", cluster_gone=True, **where),
    }
    with cluster.inside():
        store = ClusterStore(locate([str(cluster.kubeconfig)], None), cluster.namespace())
        away = dispatch(store.target, store.namespace, {}).model_copy(update={"slot": slot})
        for item, command in commands.items():
            away.save(home)
            overwrite(store, "runs/1/errand.json", b"{}")
            overwrite(
                PodExchange(store, "1").copy, key := f"deployments/demo/nodes/{slot}/{item}", b"2"
            )
            command()
            assert (home.get(key).data, dispatches(home, "demo")) == (b"2", [])
    cluster.kubectl("delete", "namespace", store.namespace, "--wait=false")

    lost = ClusterTarget(kubeconfig=(str(tmp_path / "gone"),), context="", server="", identity="i")
    dispatch(lost, "dunnage", {}).save(home)
    commands["saved"]()
    assert len(dispatches(home, "demo")) == 1, "a backup changes nothing"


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
        mailbox, before = PodExchange(store, away.id), at_home()
        overwrite(mailbox.copy, f"{NODE}/state", b"2")
        overwrite(mailbox.copy, f"{NODE}/same", b"1")
        copy_back(away, mailbox, home)
        assert at_home() == before, "a copy that was never handed over means nothing"

        overwrite(store, "runs/1/errand.json", b"{}")
        assert copy_back(away, mailbox, home) is None
        assert at_home() == before | {"state": b"2"}, "a pod that was killed deletes nothing"

        mailbox.reply(StepResponse(result=StepResult(state_version="v")))
        assert copy_back(away, mailbox, home).result.state_version == "v"
        assert at_home() == {"record.json": b"1", "state": b"2", "same": b"1"}

        overwrite(home, f"{NODE}/state", b"3")
        with pytest.raises(DunnageError, match="changed both"):
            copy_back(away, mailbox, home)
        assert at_home()["state"] == b"3"
        mailbox.clear()
        assert store.keys() == []
    cluster.kubectl("delete", "namespace", store.namespace, "--wait=false")
