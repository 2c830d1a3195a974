"""Encrypted stores with the real engines, pods, the controller's job, and `age` itself."""

import gzip
import json
import shutil
import subprocess
from functools import partial

import pytest

import dunnage
from dunnage import host
from dunnage.cluster.connect import connect
from dunnage.deployment.stores import locate, pivot
from dunnage.deployment.stores.pod_identity import check_pod_has_key
from dunnage.state.placement import model, replica
from dunnage.state.stores.base import KEYRING
from dunnage.state.stores.open import open_store
from dunnage.verbs.state import encrypt
from tests.bed.cli import root
from tests.bed.programs import AGE, TERRAGRUNT
from tests.e2e.test_jobs import jobs, summary  # noqa: F401
from tests.e2e.test_pod_runner import GATED, site  # noqa: F401
from tests.state.keys import alice, is_encrypted, raw_values, refusal  # noqa: F401

# ruff: noqa: F811
pytestmark = pytest.mark.slow

PASSWORD = "never-at-rest-in-clear"
GIVEN = f"--set=PASSWORD={PASSWORD}"
VARIABLES = [{"name": "PASSWORD", "sensitive": True}]
DB = """
variable "password" { sensitive = true }
resource "terraform_data" "db" { input = var.password }
output "id" { value = terraform_data.db.id }
"""


def in_clear(folder):
    files = (each for each in folder.rglob("*") if each.is_file() and each.stat().st_size < 1 << 20)
    return sorted(each.name for each in files if PASSWORD.encode() in each.read_bytes())


def test_no_run_leaves_a_clear_copy_and_age_alone_recovers_the_state(
    cli, project, programs, alice, tmp_path
):
    programs.require(AGE, TERRAGRUNT)
    token = 'resource "terraform_data" "token" { input = "###ZARF_VAR_PASSWORD###" }'
    unit = {"name": "tree", "required": True, "terragrunt": {"source": "live"}}
    unit["inputs"] = {"password": "${{ vars.PASSWORD }}"}
    files = {"db/main.tf": DB + token, "live/a/main.tf": DB, "live/a/terragrunt.hcl": ""}
    source = project(root("db"), unit, files=files, variables=VARIABLES)
    archive, home = cli.json("create", source, "--skip-sbom")["path"], host.home_folder()
    cli("deploy", archive, GIVEN, "-c")
    assert {"main.tf", "terraform.tfstate", "state.tfstate"} <= set(in_clear(home))
    made = cli.json("output", "demo", "db")["id"]

    cli("state", "encrypt", "--recipient", alice.public)
    assert in_clear(home) == []
    assert not cli.json("plan", archive, GIVEN)["hasChanges"]
    cli("exec", "demo", "db", "--", "state", "rm", "terraform_data.token")
    assert cli.json("deploy", archive, GIVEN, "-c")["total"] == {"create": 1}
    assert in_clear(home) == []

    def age(key, identity):
        ciphertext = json.loads(open_store().get_raw(key).data)["age"].encode()
        command = [programs.bin / "age", "--decrypt", "--identity", identity]
        return subprocess.run(command, input=ciphertext, capture_output=True, check=True).stdout

    wrapped = json.loads(open_store().get_raw(KEYRING).data)["forAge"]
    command = [programs.bin / "age", "--decrypt", "-i", alice.file, "-o", tmp_path / "data.key"]
    subprocess.run(command, input=wrapped.encode(), check=True)
    packed = age("deployments/demo/nodes/db/state.tfstate", tmp_path / "data.key")
    state = json.loads(gzip.decompress(packed).partition(b"\n")[2])
    assert state["outputs"]["id"]["value"] == made

    # State that the store never got is not deleted.
    [workspace] = home.glob("workspaces/demo/db/_/**/db")
    state["serial"] += 1
    state["outputs"]["id"]["value"] = "unsaved"
    (workspace / "terraform.tfstate").write_text(json.dumps(state))
    cli("state", "backup", "demo", "-o", "backup.zip")
    assert in_clear(home) == ["terraform.tfstate"]
    assert "recovered the state" in cli("plan", archive, GIVEN).err
    assert in_clear(home) == []


def test_records_stay_encrypted_in_their_cluster(
    cluster, cli, project, alice, tmp_path, monkeypatch
):
    inside = f"kubernetes://{cluster.namespace()}"
    for module in (model, replica, locate, pivot, encrypt):  # other tests need the usual one clear
        monkeypatch.setattr(module, "CLUSTER_STORE", inside)
    shutil.copy(cluster.kubeconfig, tmp_path / "provided")
    base = root("db", layer="infra", providesCluster={"kubeconfig": str(tmp_path / "provided")})
    files = [{"source": "note", "target": str(tmp_path / "note")}]
    app = {"name": "app", "required": True, "layer": "app", "files": files}
    source = project(base, app, files={"db/main.tf": DB, "note": "text"}, variables=VARIABLES)
    archive = tmp_path / cli.json("create", source)["path"]
    with cluster.inside():
        dunnage.encrypt_state([alice.public])
        dunnage.deploy(archive, confirm=True, variables={"PASSWORD": PASSWORD})
        stores = [open_store(e, kubeconfig=cluster.kubeconfig) for e in (inside, f"{inside}-infra")]
        assert "deployments/demo/nodes/db/state.tfstate" in raw_values(stores[1])
        assert all(map(is_encrypted, [open_store(), *stores]))
        assert in_clear(host.home_folder()) == []
        assert set(dunnage.rekey_state().other_stores) >= {each.label for each in stores}

        monkeypatch.setenv("DUNNAGE_HOME", str(tmp_path / "teammate"))
        there = {"store": inside, "kubeconfig": cluster.kubeconfig}
        dunnage.remove("demo", confirm=True, package=archive, **there)
        assert [each.keys() for each in (open_store(), *stores)] == [[KEYRING]] * 3
    cluster.kubectl("delete", "namespace", *(each.namespace for each in stores), "--wait=false")


def test_a_packages_pod_takes_the_key_from_a_secret(jobs, cli, project, alice, cluster):
    jobs.publish(cli, project(root("db"), files={"db/main.tf": DB}, variables=VARIABLES))
    jobs.spec |= {"inputs": {"password": PASSWORD}, "approval": "manual"}
    jobs.cli = jobs.cli.with_env(DUNNAGE_IDENTITY=None, DUNNAGE_GRACE_SECONDS="5")
    there = {"store": f"kubernetes://{jobs.namespace}", "kubeconfig": cluster.kubeconfig}
    waiting = jobs("deploy", "awaiting-approval")
    with cluster.inside():
        assert dunnage.encrypt_state([alice.public], **there).rewritten

    refused = jobs("deploy", "failed", waiting.plan_digest)
    assert "is encrypted, and no key was given" in summary(refused)
    assert "the Secret dunnage-identity" in refused.problems[0].remedy
    with cluster.inside():
        store = open_store(there["store"], kubeconfig=cluster.kubeconfig)
        before_handover = partial(check_pod_has_key, connect(store.target), store, None)
        assert "kubectl create secret generic dunnage-identity" in refusal(before_handover)
        jobs.put_secret("dunnage-identity", identity=alice.file.read_text())
        before_handover()
    jobs("deploy", "applied", waiting.plan_digest)
    with cluster.inside():
        assert is_encrypted(store)


def test_a_step_pod_gets_only_a_key_of_its_own(site, project, alice):
    site.kubectl("create", "secret", "generic", "cloud", "--from-literal=token=it")
    block = {"env": {"TOKEN": {"secretKeyRef": {"name": "cloud", "key": "token"}}}}
    archive = site.create(project(root("slow", block), files={"slow/main.tf": GATED}))
    cli = site.cli.with_env(DUNNAGE_STORE=site.address, DUNNAGE_IDENTITY=alice.file)
    cli("state", "encrypt", "--recipient", alice.public)

    process, pod = site.held_apply(cli, archive)
    with site.cluster.inside():
        store = open_store(site.address, kubeconfig=site.cluster.kubeconfig)
        assert is_encrypted(store)
        request = next(key for key in store.keys("runs") if key.endswith("errand.json"))
        assert "a key that the store does not have" in refusal(store.get, request)
    assert "AGE-SECRET-KEY" not in json.dumps(pod) + site.log(pod)
    process.kill()
    process.communicate()
    later = site.after_the_pod(cli, "plan", archive, "--runner=local", "--detailed-exitcode")
    site.kubectl("exec", pod["metadata"]["name"], "--", "touch", "/tmp/open")
    cli.finish(later)
    assert list(site.state()) == ["first", "second", "third"]
    site.assert_tidy()
