"""Writes a fixture for each format whose version has none. It never replaces one.

pytest tests/promises/write_fixtures.py
"""

import hashlib
import json
import shutil
from datetime import UTC, datetime

import pytest

from dunnage.cluster.target import ClusterTarget
from dunnage.controller.job.approval import Pending
from dunnage.controller.job.pull import LastRun, PullSource
from dunnage.crd.package import PackageResource
from dunnage.deployment.plan_files import read_plan
from dunnage.kinds.terraform.bootstrap.location import BackendLocation, StateLocation
from dunnage.kinds.terraform.tfstate import in_flight
from dunnage.kinds.terraform.tfstate.force_unlock import Engagement
from dunnage.state.placement import lineage
from dunnage.state.pod_runs import StepPodRun
from dunnage.state.stores import kubernetes
from dunnage.state.stores.lock_holders import Holder, HolderPod, Machine
from dunnage.state.stores.locks import StoredLock
from dunnage.state.stores.open import open_store
from tests.bed.cli import package, root, write
from tests.crd.test_crd import DIGEST, EVERYTHING
from tests.promises.stage import ENGINE_VERSION, FIXTURES, TODAY, stage
from tests.state.conftest import bucket, s3_server  # noqa: F401
from tests.state.keys import new_key

ENGINE = '#!/bin/sh\nexec /srv/engine "$@"\n'
BASE = """
variable "word" { type = string }
variable "token" {
  type      = string
  sensitive = true
}
resource "terraform_data" "this" {
  input = var.word
  provisioner "local-exec" { command = "echo kept > note.txt; echo create >> /srv/log" }
  provisioner "local-exec" {
    when    = destroy
    command = "echo destroy $(cat note.txt) >> /srv/log"
  }
}
output "word" { value = var.word }
output "token" {
  value     = var.token
  sensitive = true
}
"""
GIVEN = ("--set=WORD=hello", "--set=TOKEN=not-a-real-secret")
WHEN = datetime(2026, 1, 1, tzinfo=UTC)
HOLDER = Holder(
    id="1" * 32,
    purpose="dunnage deploy",
    who="alice@example",
    since=WHEN,
    process=7,
    machine=Machine(name="example", id="2" * 32, boot="3" * 32, pid_namespace="pid:[1]"),
    process_lock=f"/srv/home/locks/{'1' * 32}",
    engine_lock=f"/srv/home/locks/{'1' * 32}.engines",
    pod=HolderPod(namespace="team", name="step", uid="4" * 32),
)


def sources(version):
    inputs = {"word": "${{ vars.WORD }}", "token": "${{ vars.TOKEN }}"}
    page = {
        "name": "page",
        "required": True,
        "layer": "app",
        "inputs": {"SAID": "${{ outputs.base.word }}"},
        "files": [{"source": "page.txt", "target": "site/page.txt"}],
        "actions": {"onRemove": {"after": [{"cmd": "echo page removed >> /srv/log"}]}},
    }
    shasum = hashlib.sha256(ENGINE.encode()).hexdigest()
    keepsake = package(
        root("base", {"keep": ["note.txt"]}, layer="infra", inputs=inputs),
        page,
        name="keepsake",
        version=version,
        engine={"name": "opentofu", "version": ENGINE_VERSION, "source": "tofu", "shasum": shasum},
        variables=[{"name": "WORD"}, {"name": "TOKEN", "sensitive": True}],
    )
    guest = page | {"inputs": {"SAID": "${{ packages.keepsake.base.word }}"}, "actions": {}}
    guest["files"] = [{"source": "page.txt", "target": "site/guest.txt"}]
    text = "It says ###ZARF_VAR_SAID###.\n"
    return {
        "keepsake/dunnage.yaml": keepsake,
        "keepsake/tofu": ENGINE,
        "keepsake/base/main.tf": BASE,
        "keepsake/page.txt": text,
        "guest/dunnage.yaml": package(guest, name="guest"),
        "guest/page.txt": text,
    }


@pytest.fixture
def made(tmp_path, programs):
    """The commands, once `package.tar.zst` has been created."""
    with stage(tmp_path, programs) as commands:
        write(tmp_path, sources("1.0.0"))
        (tmp_path / commands.json("create", "keepsake")["path"]).rename(
            tmp_path / "package.tar.zst"
        )
        yield commands


def keep(family, folder, *names):
    target = FIXTURES / family / TODAY[family]
    target.mkdir(parents=True)
    for name in names:
        if (folder / name).is_dir():
            shutil.copytree(folder / name, target / name, ignore=shutil.ignore_patterns("locks"))
        else:
            shutil.copyfile(folder / name, target / (folder / name).name)


def unless_kept(family):
    return pytest.mark.skipif((FIXTURES / family / TODAY[family]).exists(), reason="it has one")


@unless_kept("package")
def test_package(made, tmp_path):
    write(tmp_path, sources("1.0.1"))
    later = made.json("create", "keepsake", "--differential=package.tar.zst")["path"]
    (tmp_path / later).rename(tmp_path / "differential.tar.zst")
    keep("package", tmp_path, "package.tar.zst", "differential.tar.zst")


@unless_kept("lock-file")
def test_lock_file(made, tmp_path):
    keep("lock-file", tmp_path, "keepsake")


@unless_kept("plan")
def test_plan(made, tmp_path):
    made("plan", "package.tar.zst", *GIVEN, "--out=plan.json")
    pending = Pending(
        nonce="5" * 32, basis="6" * 64, proposal=read_plan(tmp_path / "plan.json").proposal
    )
    (tmp_path / "pending.json").write_text(pending.model_dump_json())
    keep("plan", tmp_path, "package.tar.zst", "plan.json", "pending.json")


@unless_kept("backup")
def test_backup(made, tmp_path):
    made("deploy", "package.tar.zst", *GIVEN, "-c")
    made("state", "backup", "keepsake", "-o", "backup.zip")
    keep("backup", tmp_path, "package.tar.zst", "backup.zip")


@unless_kept("encrypted")
def test_encrypted(made, tmp_path):
    key = ("--store=store", "--identity=example.key")
    made("state", "encrypt", "--recipient", new_key(tmp_path, "example").public, *key)
    made("deploy", "package.tar.zst", *GIVEN, "-c", "--layer=infra", *key)
    made("state", "backup", "keepsake", "-o", "backup.zip", *key)
    made("state", "rekey", *key)
    made("plan", "package.tar.zst", *GIVEN, "--out=plan.json", *key)
    keep(
        "encrypted", tmp_path, "package.tar.zst", "example.key", "store", "backup.zip", "plan.json"
    )


@unless_kept("record")
def test_record(made, tmp_path):
    made("deploy", "package.tar.zst", *GIVEN, "-c", "--store=first", "--store=infra=infra")
    made("state", "move", "keepsake", "--store=first", "--to=store")
    (tmp_path / made.json("create", "guest")["path"]).rename(tmp_path / "guest.tar.zst")
    made("deploy", "guest.tar.zst", "-c", "--store=store")
    made("drift", "keepsake", "--store=store")

    # Only a pod, a cluster, a bucket or a killed engine leaves these.
    backend = {"type": "s3", "config": {"bucket": "states", "key": "base"}}
    place = BackendLocation(
        backend=backend, workspace="default", address="7" * 64, marks=("8" * 64,)
    )
    creation = in_flight.Creation(
        address="null_resource.a", type="null_resource", finished=True, id="1"
    )
    cluster = ClusterTarget(
        kubeconfig=("/srv/kubeconfig",), context="it", server="https://example.com", identity="9"
    )
    step = {"deployment": "keepsake", "node": "base", "slot": "base", "verb": "apply"}
    others = {
        "bootstrap.json": StateLocation(current=place, copies=(place,)),
        "journal-run.json": in_flight.ApplyMarker(
            run="a1", engine=Engagement(holder=HOLDER, working=WHEN), earlier={"a.b": "1"}
        ),
        "journal-0.json": in_flight._Page(run="a1", creations=(creation,)),
        "lineage.json": lineage._Lineage(versions=("b" * 64,), incoming="c" * 64),
        "memory.json": LastRun(
            origins={DIGEST: PullSource(repository="example.com/keepsake", digest=DIGEST)}, done="d"
        ),
        "pod.json": StepPodRun(
            id="e1", **step, cluster=cluster, namespace="team", pod="step", wait_seconds=9, lent={}
        ),
    }
    write(tmp_path / "others", {name: each.model_dump_json() for name, each in others.items()})
    folders = ("first", "store", "infra", "others")
    keep("record", tmp_path, "package.tar.zst", "guest.tar.zst", *folders)


@unless_kept("store")
def test_store(made, tmp_path, s3_server, bucket, cluster, monkeypatch):  # noqa: F811
    made("deploy", "package.tar.zst", *GIVEN, "-c", "--layer=infra", "--store=values")
    values = open_store(tmp_path / "values")
    monkeypatch.setattr(kubernetes, "CHUNK_BYTES", 1024)  # so that a small value has chunks

    def fill(store):
        for key in values.keys():  # noqa: SIM118
            store.put(key, values.get(key).data, expected=None)
        store._leases().write("keepsake", StoredLock(holders=(HOLDER,), heartbeat=WHEN), None)

    fill(open_store(f"s3://{bucket}/team"))
    namespace = cluster.namespace()
    with cluster.inside():
        fill(open_store(f"kubernetes://{namespace}", kubeconfig=cluster.kubeconfig))

    objects = []
    for key in s3_server.objects(bucket):
        found = s3_server.call("s3", "get_object", Bucket=bucket, Key=key)
        objects.append({"Key": key, "Metadata": found["Metadata"], "Body": found["Body"]})
    listed = json.loads(cluster.kubectl("get", "secrets,leases", "-n", namespace, "-o", "json"))
    cluster.kubectl("delete", "namespace", namespace, "--wait=false")
    for each in listed["items"]:
        each["metadata"] = {k: each["metadata"][k] for k in ("name", "labels", "annotations")}
    for name, data in (("s3.json", objects), ("cluster.json", listed["items"])):
        (tmp_path / name).write_text(json.dumps(data, indent=2) + "\n")
    keep("store", tmp_path, "values", "s3.json", "cluster.json")


@unless_kept("resource")
def test_resource(tmp_path):
    condition = {"type": "Ready", "status": "False", "reason": "AwaitingApproval"}
    condition |= {"message": "A plan waits.", "observedGeneration": 2, "lastTransitionTime": WHEN}
    run = {"pod": "keepsake-3", "purpose": "check", "generation": 2, "started": WHEN, "number": 3}
    status = {
        "conditions": [condition],
        "observedGeneration": 2,
        "applied": {"version": "1.0.0", "digest": DIGEST},
        "pendingPlan": {"digest": f"sha256:{'b' * 64}", "summary": "1 to create"},
        **dict.fromkeys(("usedApproval", "dependenciesDigest", "outputsDigest"), DIGEST),
        **dict.fromkeys(("lastChecked", "nextAttempt"), WHEN),
        "failures": 1,
        "run": run | {"podUid": "4" * 32, "approved": DIGEST},
        "runs": 3,
        "owed": "deploy",
        "handledRequest": "1",
        "untracked": ["base: null_resource.a"],
    }
    spec = EVERYTHING | {"source": EVERYTHING["source"] | {"url": "oci://example.com/keepsake:1"}}
    metadata = {"name": "keepsake", "namespace": "default"}
    whole = PackageResource.model_validate(
        {"metadata": metadata, "spec": spec, "status": status}
    ).written()
    (tmp_path / "package.json").write_text(
        json.dumps(whole | {"metadata": metadata}, indent=2) + "\n"
    )
    keep("resource", tmp_path, "package.json")
