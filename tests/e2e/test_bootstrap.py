"""A root that makes the bucket for its own state, against moto and with the real engines."""

import json
import signal
import sys
from dataclasses import replace

import pytest

from tests.bed import warm
from tests.bed.cli import root, wait_until
from tests.bed.moto import REGION
from tests.e2e.roots import ECHO, gated, lines

pytestmark = pytest.mark.slow

BUCKET, KEY = "states", "demo/state.tfstate"
ONLY_IN_STATE = "RETEMARAP-NEDDIH"
"""The module spells it backwards, so that only a state or a plan can hold it."""
S3 = """
import os, sys, urllib.request
sys.excepthook = lambda kind, error, _: print(error)
def call(method, path, body=""):
    url = f"{os.environ['AWS_ENDPOINT_URL']}/{path}"
    headers = {"Content-Type": "application/xml"}
    urllib.request.urlopen(urllib.request.Request(url, body.encode(), headers, method=method))
verb, bucket, region, log = sys.argv[1:]
if verb == "create":
    where = f"<LocationConstraint>{region}</LocationConstraint>"
    call("PUT", bucket, f"<CreateBucketConfiguration>{where}</CreateBucketConfiguration>")
    versions = "<VersioningConfiguration><Status>Enabled</Status></VersioningConfiguration>"
    call("PUT", f"{bucket}?versioning", versions)
else:
    call("DELETE", bucket)
print(verb, bucket, file=open(log, "a"))
"""
# dunnage, which kills itself just before or after a write of an item to its store.
CUT = """
import os, signal, sys
from dunnage.cli import main
from dunnage.state.stores.local import FolderStore
when, method, item, holding = sys.argv[1:5]
real = getattr(FolderStore, method)
def cut(self, key, *data, **more):
    due = key.endswith(f"/nodes/state/{item}") and all(holding.encode() in each for each in data)
    if due and when == "before":
        os.kill(os.getpid(), signal.SIGKILL)
    result = real(self, key, *data, **more)
    if due:
        os.kill(os.getpid(), signal.SIGKILL)
    return result
setattr(FolderStore, method, cut)
sys.exit(main(sys.argv[5:]))
"""


def bucket_module(log, *, declared=False):
    script = f"{sys.executable} -S s3.py"
    return {
        "state/s3.py": S3,
        "state/main.tf": f"""
        terraform {{
          {'backend "s3" {}' * declared}
        }}
        variable "names" {{
          type    = list(string)
          default = ["{BUCKET}"]
        }}
        variable "round" {{ default = "1" }}
        variable "note" {{ default = "" }}
        resource "terraform_data" "bucket" {{
          for_each         = toset(var.names)
          input            = each.key
          triggers_replace = var.round
          provisioner "local-exec" {{ command = "{script} create ${{self.input}} {REGION} {log}" }}
          provisioner "local-exec" {{
            when    = destroy
            command = "{script} destroy ${{self.input}} {REGION} {log}"
          }}
        }}
        resource "terraform_data" "hidden" {{ input = sensitive(strrev("{ONLY_IN_STATE[::-1]}")) }}
        resource "terraform_data" "note" {{ input = var.note }}
        output "bucket" {{ value = terraform_data.bucket[var.names[0]].output }}
        output "folder" {{ value = {{ name = "demo" }} }}
        """,
    }


def in_bucket(moto, name, key, *, supplied=True, **keys):
    backend = {"config": moto.backend_config("${{ outputs.state.bucket }}", key)}
    backend |= {"type": "s3"} if supplied else {}
    return root(name, {"passEnv": ["AWS_*"], "backend": backend}, **keys)


def buckets(moto):
    return [each["Name"] for each in moto.call("s3", "list_buckets")["Buckets"]]


def versions(moto, bucket=BUCKET):
    listed = moto.call("s3", "list_object_versions", Bucket=bucket)
    found = (*listed.get("Versions", ()), *listed.get("DeleteMarkers", ()))
    return sorted((each["Key"], each["VersionId"]) for each in found)


def delete_bucket(moto, bucket):
    for key, version in versions(moto, bucket):
        moto.call("s3", "delete_object", Bucket=bucket, Key=key, VersionId=version)
    moto.call("s3", "delete_bucket", Bucket=bucket)


def plaintext_copies(cli):
    files = (each for each in cli.cwd.rglob("*") if each.is_file() and not each.is_symlink())
    small = (each for each in files if each.stat().st_size < 5_000_000)  # not the engine
    return [each for each in small if ONLY_IN_STATE.encode() in each.read_bytes()]


def moves(plan, node="state"):
    [changes] = [each["changes"] for each in plan["nodes"] if each["node"] == node]
    return [each["reason"] for each in changes if each["type"] == "state"]


def cut(cli, *point):
    return replace(cli, command=(*warm.python("dunnage", cli), "-c", CUT, *point))


@pytest.fixture
def aws(offline, moto):
    (offline.cwd / "tmp").mkdir()
    return offline.with_env(**moto.env, TMPDIR=offline.cwd / "tmp")


@pytest.mark.parametrize(("engine", "declared"), [("opentofu", False), ("terraform", True)])
def test_one_deploy_moves_the_state_in_and_remove_leaves_no_bucket(
    project, ship, aws, moto, tmp_path, engine, declared
):
    log = tmp_path / "log"
    own_key = "${{ outputs.state.folder.name }}/${{ vars.FILE }}"
    source = project(
        in_bucket(moto, "state", own_key, supplied=not declared),
        in_bucket(moto, "app", "app.tfstate"),
        files=bucket_module(log, declared=declared) | {"app/main.tf": ECHO},
        engine=engine,
        variables=[{"name": "FILE", "default": "state.tfstate"}, {"name": "ROUND", "default": "1"}],
    )
    archive = ship(source)

    first = aws("deploy", archive, "--confirm")
    assert "(its state)  move: to the s3 backend" in first.text
    assert "deferred: outputs.state.bucket is not known" in first.text
    stored = moto.objects(BUCKET)
    assert stored.keys() == {KEY, "app.tfstate"}
    assert ONLY_IN_STATE in stored[KEY]
    assert plaintext_copies(aws) == []

    assert "No changes" in aws("deploy", archive).text
    assert moto.objects(BUCKET) == stored
    aws("drift", "demo")
    assert f"Its state is in the bucket {BUCKET}" in " ".join(aws("explain", archive).out.split())
    aws("exec", "demo", "state", "--", "state", "rm", "terraform_data.note")
    assert '"note"' not in moto.objects(BUCKET)[KEY]
    aws("drift", "demo", "--fix", "--confirm")
    assert '"note"' in moto.objects(BUCKET)[KEY]
    assert plaintext_copies(aws) == []

    refused = aws("deploy", archive, "--set", "ROUND=2", "--confirm", "--allow-destroy", code=1)
    assert f"would destroy or replace the bucket {BUCKET}" in refused.err

    aws("remove", "demo", "--components", "app", "--confirm")
    before = versions(moto)
    assert "back to dunnage's store" in moves(aws.json("plan", "demo", "--destroy"))[0]
    assert versions(moto) == before
    assert plaintext_copies(aws) == []

    moto.call("s3", "put_object", Bucket=BUCKET, Key=f"{KEY}.old", Body="a stranger's")
    blocked = aws("remove", "demo", "--confirm", code=1)
    assert "holds objects that dunnage does not delete" in blocked.err
    [(key, version)] = versions(moto)
    assert key == f"{KEY}.old"
    moto.call("s3", "delete_object", Bucket=BUCKET, Key=key, VersionId=version)
    aws("remove", "demo", "--confirm")
    assert buckets(moto) == []
    assert lines(log) == [f"create {BUCKET}", f"destroy {BUCKET}"]
    assert plaintext_copies(aws) == []
    assert not list(aws.cwd.glob("state/store/deployments/*"))


def test_a_kill_at_any_step_is_resumed(project, ship, aws, moto, tmp_path):
    log = tmp_path / "log"
    archive = ship(project(in_bucket(moto, "state", KEY), files=bucket_module(log)))
    killed = -signal.SIGKILL

    for point in [
        ("before", "put", "bootstrap.json", '"copies":[{'),  # applied, and nothing copied
        ("before", "put", "safety-copy.enc", ""),  # copied, with the store in charge
        ("after", "put", "bootstrap.json", '"current":{'),  # with the plaintext still there
        ("before", "put", "record.json", '"status":"deployed"'),
    ]:
        cut(aws, *point)("deploy", archive, "--confirm", code=killed)
    aws("deploy", archive, "--confirm")
    assert ONLY_IN_STATE in moto.objects(BUCKET)[KEY]
    assert plaintext_copies(aws) == []
    assert lines(log) == [f"create {BUCKET}"]

    for point in [
        ("before", "put", "state.tfstate", ""),  # only in the workspace
        ("before", "put", "bootstrap.json", '"current":null'),  # with the bucket in charge
        ("after", "put", "bootstrap.json", '"current":null'),  # with its object still there
        ("before", "put", "journal.jsonl", ""),  # destroyed, and not recorded
        ("after", "delete", "state.tfstate", ""),  # half forgotten
    ]:
        cut(aws, *point)("remove", "demo", "--confirm", code=killed)
    aws("remove", "demo", "--confirm")
    assert buckets(moto) == []
    assert lines(log) == [f"create {BUCKET}", f"destroy {BUCKET}"]
    assert plaintext_copies(aws) == []


def test_upgrades_move_it_and_a_vanished_bucket_is_survived(project, ship, aws, moto, tmp_path):
    log = tmp_path / "log"
    variables = [{"name": "NAMES", "default": f'["{BUCKET}"]'}]
    state = in_bucket(moto, "state", KEY, supplied=False, inputs={"names": "${{ vars.NAMES }}"})
    files = bucket_module(log, declared=True)
    archive = ship(project(state, files=files, variables=variables))
    aws("deploy", archive, "--confirm")

    both = ("--set", f'NAMES=["second", "{BUCKET}"]')
    aws("plan", archive, *both, "--out", tmp_path / "saved")
    aws("deploy", archive, "--plan", tmp_path / "saved", "--confirm")
    assert versions(moto) == []
    assert ONLY_IN_STATE in moto.objects("second")[KEY]
    assert plaintext_copies(aws) == []
    only = ("--set", 'NAMES=["second"]')
    aws("deploy", archive, *only, "--confirm")
    assert buckets(moto) == ["second"]

    resources = json.loads(moto.objects("second")[KEY])["resources"]
    delete_bucket(moto, "second")
    key_file = aws.cwd / "state/keys/safety-copy.key"
    key_file.rename(tmp_path / "key")
    assert "cannot read the safety copy" in aws("plan", archive, *only, code=1).err
    key_file.write_bytes((tmp_path / "key").read_bytes())
    assert "recovered from the safety copy" in aws("drift", "demo", code=2).out
    assert plaintext_copies(aws) == []

    # Somebody else's state is where it is to go back to.
    moto.add_bucket("second")
    aws("exec", "demo", "state", "--", "state", "list")
    theirs = json.dumps(
        {
            "version": 4,
            "lineage": "theirs",
            "serial": 1,
            "outputs": {"a": {"value": "b", "type": "string"}},
        }
    )
    moto.call("s3", "put_object", Bucket="second", Key=KEY, Body=theirs)
    assert "which holds another one" in aws("deploy", archive, *only, "--confirm", code=1).err
    assert moto.objects("second") == {KEY: theirs}
    moto.call("s3", "delete_object", Bucket="second", Key=KEY)
    aws("deploy", archive, *only, "--confirm")
    assert json.loads(moto.objects("second")[KEY])["resources"] == resources
    assert plaintext_copies(aws) == []

    pruned = ship(project(root("app"), files={"app/main.tf": ECHO}))
    aws("deploy", pruned, "--prune", "--confirm")
    assert buckets(moto) == []
    assert lines(log) == [
        f"create {BUCKET}",
        "create second",
        f"destroy {BUCKET}",
        "destroy second",
    ]


def test_a_bucket_that_vanishes_during_an_apply(project, ship, aws, moto, tmp_path):
    state, files = in_bucket(moto, "state", KEY), bucket_module(tmp_path / "log")
    aws("deploy", ship(project(state, files=files)), "--confirm")
    archive = ship(project(state, files=files | {"state/more.tf": gated(tmp_path)}))
    running = aws.start("deploy", archive, "--confirm")
    wait_until((tmp_path / "waiting").exists, "the apply is under way")
    delete_bucket(moto, BUCKET)
    (tmp_path / "open").touch()
    aws.finish(running, code=1)

    assert "safety copy" in moves(aws.json("plan", archive))[0]
    moto.add_bucket(BUCKET)
    aws("deploy", archive, "--confirm")
    assert '"third"' in moto.objects(BUCKET)[KEY]
    assert lines(tmp_path / "made") == ["first", "third"]
    assert plaintext_copies(aws) == []

    backup = tmp_path / "backup.tfstate"
    backup.write_text(moto.objects(BUCKET)[KEY])
    delete_bucket(moto, BUCKET)
    assert "add --force" in aws("state", "import", "demo", "state", backup, code=1).err
    aws("state", "import", "demo", "state", backup, "--force")
    [move] = moves(aws.json("plan", archive))
    assert move.startswith("from the store to the s3 backend")


def test_an_encrypted_state_in_a_workspace_with_a_lock_table(project, ship, aws, moto, tmp_path):
    encryption = """
    terraform {
      encryption {
        key_provider "pbkdf2" "it" {
          passphrase = "sixteen characters or more"
          iterations = 200000
        }
        method "aes_gcm" "it" { keys = key_provider.pbkdf2.it }
        state {
          method   = method.aes_gcm.it
          enforced = true
        }
      }
    }
    """
    moto.call(
        "dynamodb",
        "create_table",
        TableName="locks",
        KeySchema=[{"AttributeName": "LockID", "KeyType": "HASH"}],
        AttributeDefinitions=[{"AttributeName": "LockID", "AttributeType": "S"}],
        BillingMode="PAY_PER_REQUEST",
    )
    state = in_bucket(moto, "state", KEY)
    state["terraform"]["workspace"] = "prod"
    state["terraform"]["backend"]["config"]["dynamodb_table"] = "locks"
    files = bucket_module(tmp_path / "log") | {"state/encryption.tf": encryption}
    aws("deploy", ship(project(state, files=files)), "--confirm")
    [(key, text)] = moto.objects(BUCKET).items()
    assert key == f"env:/prod/{KEY}"
    assert "encrypted_data" in text
    files = (each for each in aws.cwd.glob("state/**/*.tfstate*") if each.is_file())
    assert [each.parent.name for each in files] == [".terraform"]  # the backend's settings

    aws("remove", "demo", "--confirm")
    assert buckets(moto) == []
    assert moto.call("dynamodb", "scan", TableName="locks")["Items"] == []


def test_upgrades_into_and_out_of_a_bootstrap_on_another_backend(project, ship, offline, tmp_path):
    file = tmp_path / "elsewhere.tfstate"

    def deploy(path, value):
        backend = {"backend": {"type": "local", "config": {"path": path}}} if path else {}
        module = f'{ECHO}output "path" {{ value = "{file}" }}\n'
        state = root("state", backend, inputs={"value": value})
        done = offline("deploy", ship(project(state, files={"state/main.tf": module})), "--confirm")
        return offline.json("output", "demo", "state")["id"], done.err

    made, _ = deploy(str(file), "one")
    assert deploy("${{ outputs.state.path }}", "two")[0] == made
    assert json.loads(file.read_text())["outputs"]["value"]["value"] == "two"
    kept, said = deploy(None, "three")
    assert kept == made
    assert f"an old copy of its state stays in the local backend (path {file})" in said
    stored = offline.cwd / "state/store/deployments/demo/nodes/state"
    assert "three" in (stored / "state.tfstate").read_text()
    assert not {"bootstrap.json", "safety-copy.enc"} & {each.name for each in stored.iterdir()}


def test_a_new_address_for_the_same_object_does_not_delete_it(project, ship, aws, moto, tmp_path):
    component = in_bucket(moto, "state", KEY)
    component["terraform"]["backend"]["config"]["workspace_key_prefix"] = "${{ vars.PREFIX }}"
    files = bucket_module(tmp_path / "log")
    archive = ship(project(component, files=files, variables=[{"name": "PREFIX"}]))
    for prefix in ("old", "new"):
        aws("deploy", archive, "--set", f"PREFIX={prefix}", "--confirm")
        assert ONLY_IN_STATE in moto.objects(BUCKET).get(KEY, "")
