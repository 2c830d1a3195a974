"""`state backup`, `restore`, `move` and `unlock`."""

import hashlib
import itertools
import json
import os
import shutil
import zipfile
from datetime import UTC, datetime, timedelta

import pytest

import dunnage
from dunnage import DunnageError, host
from dunnage.state.ledger import Ledger
from dunnage.state.records import Resource
from dunnage.state.stores.base import overwrite
from dunnage.state.stores.lock_holders import Machine
from dunnage.state.stores.open import open_store
from dunnage.verbs.list import deployments
from tests.bed.cli import Cli, package, root, write
from tests.bed.offline import network_namespace
from tests.e2e.test_layers import contents, cut_after
from tests.state.servers import holding, rewrite_lock

BASE = """
variable "size" {}
resource "terraform_data" "db" { input = [var.size, path.cwd] }
output "size" { value = var.size }
"""
STATE = "deployments/demo/nodes/base/state.tfstate"


@pytest.fixture
def cli(tmp_path):
    return Cli(tmp_path)


@pytest.fixture
def source(tmp_path, programs, monkeypatch):
    monkeypatch.setenv("PATH", str(programs.bin), prepend=os.pathsep)
    app = note(tmp_path, layer="app", inputs={"VALUE": "${{ outputs.base.size }}"})
    variables = [{"name": "SIZE", "default": "small"}]
    definition = package(root("base", layer="infra"), app, variables=variables)
    files = {"dunnage.yaml": definition, "base/main.tf": BASE, "note": "###ZARF_VAR_VALUE###"}
    return write(tmp_path / "src", files)


def note(folder, **keys):
    files = [{"source": "note", "target": str(folder / "written")}]
    return {"name": "app", "required": True, "files": files, **keys}


def deploy_note(folder, text="text", **options):
    files = {"dunnage.yaml": package(note(folder)), "note": text}
    dunnage.deploy(write(folder / "src", files), confirm=True, **options)


def refusal(call, *arguments, **options):
    with pytest.raises(DunnageError) as raised:
        call(*arguments, **options)
    return str(raised.value)


def test_forgetting_destroys_nothing_and_can_be_undone(cli, tmp_path):
    deploy_note(tmp_path)
    assert "--confirm" in refusal(dunnage.forget_state, "demo")
    backup = cli.json("state", "forget", "demo", "--confirm")["backup"]
    assert (open_store().keys(), (tmp_path / "written").read_text()) == ([], "text")
    dunnage.restore_state(backup)
    assert [each.status for each in dunnage.status("demo").nodes] == ["deployed"]


@pytest.mark.slow
def test_a_backup_brings_back_every_store(source, cli, tmp_path):
    main, apart, file = open_store(), tmp_path / "apart", tmp_path / "demo.zip"
    dunnage.deploy(source, confirm=True, layer_stores={"infra": apart})
    small = open_store(apart).get(STATE).data
    made = cli.json("state", "backup", "demo", "-o", file)
    assert made["states"] == ["base"]
    assert "code and programs" in made["notHeld"][-1]
    assert file.stat().st_mode & 0o777 == 0o600
    assert dunnage.restore_state(file).differences == ()

    dunnage.deploy(source, confirm=True, variables={"SIZE": "large"})
    before = contents(main), contents(open_store(apart))
    said = cli("state", "restore", file, code=1).err
    assert all(each in said for each in ("later revisions", "state serial", "--force"))
    assert (contents(main), contents(open_store(apart))) == before
    forced = dunnage.restore_state(file, force=True)
    assert open_store(apart).get(STATE).data == small
    assert main.get(STATE) is None
    assert dunnage.plan(source, layers=["infra"]).total == {}
    [local] = (host.home_folder() / "workspaces").rglob("terraform.tfstate")
    assert local.read_bytes() == small

    # What was replaced is newer, so it comes back unforced.
    dunnage.restore_state(forced.replaced)
    assert dunnage.output("demo", "base") == {"size": "large"}

    shutil.rmtree(apart)
    dunnage.restore_state(forced.replaced)
    assert b"large" in open_store(apart).get(STATE).data

    shutil.rmtree(host.home_folder() / "store")
    assert f"--store infra={apart}" in refusal(dunnage.restore_state, file)
    assert (
        "a newer state of base" in cli("state", "restore", file, "--store=infra=apart", code=1).err
    )
    shutil.rmtree(apart)
    assert "Restored demo" in cli("state", "restore", forced.replaced, "--store=infra=apart").out
    assert not dunnage.plan(source, variables={"SIZE": "large"}).has_changes
    dunnage.rollback("demo", confirm=True)
    assert (tmp_path / "written").read_text() == "small"


def test_a_restore_over_another_deployment_or_damage_needs_force(tmp_path):
    file, other = tmp_path / "demo.zip", tmp_path / "other"
    deploy_note(tmp_path)
    dunnage.backup_state("demo", file)
    assert "not an earlier backup" in refusal(dunnage.backup_state, "demo", tmp_path / "written")
    with open_store().lock("demo", "deploy"):
        assert "is locked" in refusal(dunnage.backup_state, "demo", file)

    deploy_note(tmp_path, "another", store=other)
    assert "another deployment" in refusal(dunnage.restore_state, file, store=other)
    for key in ("record.json", "nodes/app+files/record.json"):
        (other / "deployments/demo" / key).write_text("{half")
    assert "damaged records" in refusal(dunnage.restore_state, file, store=other)
    dunnage.restore_state(file, store=other, force=True)
    assert dunnage.status("demo", store=other).nodes == dunnage.status("demo").nodes


def test_a_bad_backup_changes_nothing(tmp_path):
    good, bad, target = tmp_path / "good.zip", tmp_path / "bad.zip", tmp_path / "a" / "target"
    deploy_note(tmp_path)
    dunnage.backup_state("demo", good)
    with zipfile.ZipFile(good) as archive:
        held = {name: archive.read(name) for name in archive.namelist()}
    manifest = json.loads(held.pop("dunnage-backup.json"))

    def restored(changes, *, vouched=True, **fields):
        entries = {name: data for name, data in (held | changes).items() if data is not None}
        sums = {name: hashlib.sha256(data).hexdigest() for name, data in entries.items()}
        listed = manifest | fields | ({"checksums": sums} if vouched else {})
        with zipfile.ZipFile(bad, "w") as archive:
            for name, data in {"dunnage-backup.json": json.dumps(listed), **entries}.items():
                archive.writestr(name, data)
        return refusal(dunnage.restore_state, bad, store=target, force=True)

    assert "checksum" in restored({"record.json": b"{}"}, vouched=False)
    assert "is missing" in restored({"record.json": None}, vouched=False)
    assert "no record" in restored({"record.json": None})
    assert "Upgrade" in restored({}, format=2)
    assert "not a deployment's name" in restored({}, deployment="../up")
    for name in ("../up", "/up", "nodes/../up", "nodes/a/../../up", "nodes/..\\up/a"):
        assert "not a place" in restored({name: b""})
    key = "nodes/app+files/record.json"
    climbing = json.loads(held[key]) | {"slot": "../up"}
    assert "is damaged" in restored({key: json.dumps(climbing).encode()})
    for stray in ({"slot": "up"}, {"keptIn": str(tmp_path / "a")}):
        assert "another place" in restored(
            {key: json.dumps(json.loads(held[key]) | stray).encode()}
        )
    for data in (good.read_bytes()[:-40], b"", b"text"):
        bad.write_bytes(data)
        assert "damaged" in refusal(dunnage.restore_state, bad, store=target)
    assert not (tmp_path / "a").exists()


def test_records_that_cannot_be_read_again_stay_as_they_were(tmp_path):
    deploy_note(tmp_path, store=tmp_path / "old")
    shutil.copytree(tmp_path / "old", tmp_path / "new")
    ledger, new = Ledger(open_store(tmp_path / "old"), "demo"), open_store(tmp_path / "new")
    [slot] = ledger.nodes
    overwrite(new, f"deployments/demo/nodes/{slot}/record.json", b"damaged")
    assert "damaged" in refusal(ledger.reopen, new)
    assert (ledger.store.label, list(ledger.nodes)) == (str(tmp_path / "old"), [slot])


def test_a_move_can_be_cut_at_any_write(tmp_path):
    stores = tmp_path / "stores"
    old, new = stores / "old", stores / "new"
    deploy_note(tmp_path, store=old)
    expected = dunnage.status("demo", store=old).nodes
    shutil.copytree(stores, tmp_path / "before")
    for writes in itertools.count():
        shutil.rmtree(stores)
        shutil.copytree(tmp_path / "before", stores)
        with cut_after(writes) as cuts:
            dunnage.move_state("demo", new, store=old)
        dunnage.move_state("demo", new, store=old)
        assert dunnage.status("demo", store=new).nodes == expected
        assert open_store(old).keys() == ["deployments/demo/moved-to"]
        if not cuts:
            break
    assert writes > 5

    deploy_note(tmp_path, "through the old address", store=old)
    assert len(dunnage.history("demo", store=new)) == 2
    assert [each.store for each in deployments(store=old)] == [str(new)]
    assert [each.deployment for each in dunnage.drift(store=old)] == ["demo"]
    deploy_note(tmp_path, store=stores / "taken")
    assert "already holds" in refusal(dunnage.move_state, "demo", stores / "taken", store=new)
    dunnage.remove("demo", store=new, confirm=True)
    assert "nothing named demo" in refusal(dunnage.status, "demo", store=old)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["s3", "cluster"])
def test_a_move_through_a_server_keeps_the_workspace(source, cli, store, tmp_path):
    apart = tmp_path / "apart"
    dunnage.deploy(source, confirm=True, layer_stores={"infra": apart})
    state, origin = open_store(apart).get(STATE).data, open_store().address
    for target in (store.label, str(apart)):
        moved = dunnage.move_state("demo", target, store=origin)
        assert (moved.origin, moved.store) == (origin, target)
        assert open_store(origin).keys() == ["deployments/demo/moved-to"]
        origin = target
    assert moved.also_in == ()
    assert open_store(apart).get(STATE).data == state
    assert not dunnage.plan(source, store=apart).has_changes  # the state holds path.cwd
    dunnage.backup_state("demo", tmp_path / "moved.zip", store=apart)
    dunnage.restore_state(tmp_path / "moved.zip", store=tmp_path / "trial")
    dunnage.plan(source, store=tmp_path / "trial")
    assert len(list(host.home_folder().glob("workspaces/*"))) == 2
    assert not dunnage.plan(source, store=apart).has_changes
    home = host.home_folder() / "store"
    assert f"has moved from {apart}" in cli("state", "move", "demo", "--to", home).out
    dunnage.remove("demo", confirm=True)
    assert open_store().keys() == []


@pytest.mark.slow
def test_a_deployment_inside_its_own_cluster(source, cluster, tmp_path):
    name, file, away = cluster.namespace(), tmp_path / "saved.zip", tmp_path / "away"
    provides = {"kubeconfig": str(shutil.copy(cluster.kubeconfig, tmp_path / "provided"))}
    base = root("base", layer="infra", providesCluster=provides)
    variables = [{"name": "SIZE", "default": "small"}]
    definition = package(base, note(tmp_path, layer="app"), variables=variables, name=name)
    write(source, {"dunnage.yaml": definition, "note": "text"})
    settings = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "it"}}
    manifests = [{"name": "it", "namespace": name, "files": ["it.yaml"]}]
    web = package({"name": "web", "required": True, "manifests": manifests}, name=f"{name}-user")
    user = write(tmp_path / "user", {"dunnage.yaml": web, "it.yaml": settings})
    key = STATE.replace("demo", name)
    with cluster.inside():
        inside = open_store("kubernetes://dunnage-infra", kubeconfig=cluster.kubeconfig)
        dunnage.deploy(source, confirm=True)
        small = inside.get(key).data
        assert dunnage.backup_state(name, file).nodes == ("base", "base/api", "app/files")
        dunnage.deploy(source, confirm=True, variables={"SIZE": "large"})
        dunnage.restore_state(file, force=True)
        assert inside.get(key).data == open_store().get(key).data == small
        assert dunnage.plan(source).total == {}

        assert "not gone" in refusal(dunnage.restore_state, file, cluster_gone=True, force=True)
        survivor = shutil.copytree(host.home_folder() / "store", tmp_path / "survivor")
        with network_namespace() as prefix:
            cut_off = Cli(tmp_path, {"DUNNAGE_HOME": tmp_path / "spare"}, prefix)
            flags = ("--cluster-gone", "--store", survivor)
            rest = cut_off.json("state", "backup", name, "-o", "rest.zip", *flags)
            assert rest["nodes"] == ["base", "base/api"]
            cut_off("state", "restore", file, *flags)
            whole = cut_off.json("state", "backup", name, "-o", "rest.zip", "--store", survivor)
            assert whole["nodes"] == ["base", "base/api", "app/files"]

        alone = "cannot be its only store"
        assert alone in refusal(dunnage.move_state, name, f"kubernetes://{name}")
        elsewhere = {"store": f"kubernetes://{name}", "kubeconfig": cluster.kubeconfig}
        assert alone in refusal(dunnage.restore_state, file, **elsewhere)
        dunnage.move_state(name, away)
        assert (inside.get(key), open_store(away).get(key).data) == (None, small)
        moved = dunnage.move_state(name, "kubernetes://dunnage", store=away)
        assert str(away) in moved.also_in
        assert inside.get(key).data == open_store(away).get(key).data == small
        assert dunnage.plan(source).total == {}

        dunnage.deploy(
            user, confirm=True, connected=True, store=away, kubeconfig=cluster.kubeconfig
        )
        said = refusal(dunnage.remove, name, confirm=True)
        assert f"while web in the deployment {name}-user uses it" in said
        dunnage.remove(f"{name}-user", confirm=True, store=away)
        dunnage.remove(name, confirm=True)
    cluster.kubectl("delete", "namespace", name, "--ignore-not-found", "--wait=false")


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["s3"])
def test_no_move_into_the_bucket_that_it_made(store, bucket, tmp_path):
    deploy_note(tmp_path)
    ledger = Ledger(open_store(), "demo")
    made = Resource(address="aws_s3_bucket.state", type="aws_s3_bucket", id=bucket)
    ledger.save_node(ledger.in_order()[0].model_copy(update={"resources": (made,)}))
    assert f"made the bucket {bucket}" in refusal(dunnage.move_state, "demo", store.address)
    assert store.keys() == []


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["s3"])
def test_unlock_asks_and_respects_a_heartbeat(store, cli):
    options = {"store": store.address}
    assert "nothing named dev" in refusal(dunnage.unlock_state, "dev", **options)
    with holding(store) as run:
        rewrite_lock(store, machine=Machine(name="elsewhere"), id="theirs")
        said = cli("state", "unlock", "dev", "--store", store.address, code=1).err
        assert f"process {run.pid}" in said
        assert "--confirm" in said
        assert "--force" in refusal(dunnage.unlock_state, "dev", confirm=True, **options)
        rewrite_lock(store, heartbeat=datetime.now(UTC) - timedelta(hours=3))
        assert "not freed" in refusal(
            dunnage.unlock_state, "dev", approve=lambda _: False, **options
        )
        [whose] = dunnage.unlock_state("dev", approve=lambda _: True, **options)
        assert "3 hours" in whose
    with holding(store) as run:
        [whose] = dunnage.unlock_state("dev", confirm=True, force=True, **options)
        assert f"process {run.pid}" in whose
        assert store.holder("dev") is None
    with open_store().lock("dev", "deploy"):
        assert "end that process" in refusal(dunnage.unlock_state, "dev", force=True)
